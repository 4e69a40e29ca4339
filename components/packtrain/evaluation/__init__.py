"""A candidate against its baseline: the figures, the gate and the report."""
