"""Running one step: its context, reuse, torchrun and status."""
