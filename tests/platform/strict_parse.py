"""Parses KFP packages as a server does, refusing unknown fields, under whichever schemas are first on the path."""

import sys
from importlib import import_module
from pathlib import Path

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
    # Only the generated modules are wanted, and not the SDK around them.
    sys.path[:0] = [f"{folder}/kfp/pipeline_spec", f"{folder}/kfp/kubernetes"]
    schemas = import_module("pipeline_spec_pb2"), import_module("kubernetes_executor_config_pb2")
    for file in files:
        parse(Path(file).read_text(), *schemas)
