"""Sampling: the KV cache, prefill, decode and continuous batching."""
