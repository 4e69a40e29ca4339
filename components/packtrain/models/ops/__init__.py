"""Attention, logprobs, fused LoRA, quantization and other kernels."""
