"""The `--cluster` file: where the steps run."""

from packtrain_pipelines.cluster.config import DEFAULT_IMAGE, SCRATCH, STEP_POOLS, Cluster, Pool, load_cluster

__all__ = ["DEFAULT_IMAGE", "SCRATCH", "STEP_POOLS", "Cluster", "Pool", "load_cluster"]
