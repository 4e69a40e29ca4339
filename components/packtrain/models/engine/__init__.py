"""The forward pass over packed sequences, and the self-check of its fast paths."""
