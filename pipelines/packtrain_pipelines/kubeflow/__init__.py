"""packtrain for the kfp SDK: its components, the ready pipeline, and `configure` for pipelines of your own."""

from packtrain_pipelines.kubeflow import components
from packtrain_pipelines.kubeflow.compiler import general_pipeline
from packtrain_pipelines.kubeflow.placement import configure

stackllama = general_pipeline("stackllama")

__all__ = ["components", "configure", "stackllama"]
