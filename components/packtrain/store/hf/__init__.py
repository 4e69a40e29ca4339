"""Hugging Face models and PEFT adapters as inputs: finding, checking and pinning their files."""
