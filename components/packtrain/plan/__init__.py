"""A run's graph, stored plan, fingerprints and validation. Nothing here imports torch."""
