"""Checkpoints that need remote code, converted to transformers' own architectures."""
