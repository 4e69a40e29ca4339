"""Artifacts, runs and the model registry, all through fsspec."""
