"""Parses KFP packages as a server does, refusing unknown fields, under the schemas in a given folder."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import yaml
from google.protobuf.json_format import ParseDict


def parse(text, pipeline_spec, kubernetes):
    pipeline, *platforms = yaml.safe_load_all(text)
    ParseDict(pipeline, pipeline_spec.PipelineSpec())
    ParseDict(pipeline["deploymentSpec"], pipeline_spec.PipelineDeploymentConfig())  # the message above leaves it open
    for platform in platforms:
        ParseDict(platform, pipeline_spec.PlatformSpec())
        for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
            ParseDict(executor, kubernetes.KubernetesExecutorConfig())


if __name__ == "__main__":
    folder, *files = sys.argv[1:]
    for package in ("kfp", "kfp.pipeline_spec", "kfp.kubernetes"):  # empty, so that the SDK around them is not loaded
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(Path(folder, *package.split(".")))]
    schemas = [
        import_module("kfp.pipeline_spec.pipeline_spec_pb2"),
        import_module("kfp.kubernetes.kubernetes_executor_config_pb2"),
    ]
    for file in files:
        parse(Path(file).read_text(), *schemas)
