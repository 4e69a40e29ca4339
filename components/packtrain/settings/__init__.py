"""The recipe: what to train."""
