"""The self-check's decoding: a few tokens through the KV cache, and through a CUDA graph if that is enabled."""

import torch
from torch import Tensor

from packtrain.models.engine.engine import Engine
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.generation.kv_cache import new_kv_cache
from packtrain.models.generation.scheduler import CacheSize
from packtrain.models.ops.attention import Attention, ModelInput, Window

DECODE_STEPS = 4  # so that a CUDA graph is captured, and then replayed on other values
KV_CACHE_TOKENS = 1024  # flash attention has another kernel for a long cache


def cap_window(attention: Attention, cap: Window) -> Attention:
    def capped(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: Window) -> Tensor:
        return attention(layer, query, key, value, scale, window and (cap or window))

    return capped


@torch.no_grad()
def decode_a_few(engine: Engine, prompts: PackedBatch, window: Window) -> Tensor:
    """Prefill the prompts, and then feed each its own last token over and over, while the cache's slots move."""
    sizes = [example.tokens for example in prompts.examples]
    lengths = torch.tensor(sizes, device=engine.device)
    ends = lengths.cumsum(0) - 1
    forward = engine.forward_with(None)
    cache = new_kv_cache(engine, CacheSize(len(sizes), KV_CACHE_TOKENS, max(sizes), KV_CACHE_TOKENS))
    cache.reserve(sizes, keep=False)
    prefill = cache.prefill(engine.attention(prompts.segments), torch.repeat_interleave(lengths), prompts.positions)
    output = forward(ModelInput(prompts.input_ids, prompts.positions, cap_window(prefill, window), ends))

    def decode() -> None:
        attention = cap_window(cache.decode(lengths), window)
        output.copy_(forward(ModelInput(prompts.input_ids[ends], lengths, attention)))
        lengths.add_(1)

    step = engine.maybe_cuda_graph(decode)
    for steps in range(1, DECODE_STEPS + 1):
        cache.reserve([size + steps for size in sizes], keep=True)
        step()
    return output
