"""A candidate against its baseline: the metrics, the gate and the report."""
