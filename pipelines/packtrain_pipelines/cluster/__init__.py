"""The `--cluster` file: where the steps run."""

from packtrain_pipelines.cluster.config import DEFAULT_IMAGE, SCRATCH, SHARED_MEMORY, USER, Cluster, load_cluster
from packtrain_pipelines.cluster.pools import STEP_POOLS, Pool

__all__ = ["DEFAULT_IMAGE", "SCRATCH", "SHARED_MEMORY", "STEP_POOLS", "USER", "Cluster", "Pool", "load_cluster"]
