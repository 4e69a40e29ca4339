"""How many tokens are computed at once: estimated from the device's memory, and halved on running out of it."""

import gc
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from packtrain.errors import Failure, KernelFailed, is_out_of_memory
from packtrain.models.engine.cpu_threads import THREADS
from packtrain.models.hf.dims import ModelDims
from packtrain.models.ops.logprobs import GPU_CHUNK_TOKENS
from packtrain.progress import say
from packtrain.types import Example

CPU_MICRO_BATCH = {2: 640, 4: 320}  # by the dtype's bytes; twice the length takes twice the memory, and is 4% faster
GPU_MICRO_BATCH = 2048, 16384  # under the first, a GPU waits for kernel launches; over the second, it gains nothing
# Checkpointing adds a forward pass, half of LoRA's time. Shorter micro-batches than these lose more to reading weights.
CPU_MIN_UNCHECKPOINTED = 128
GPU_MIN_UNCHECKPOINTED = 512
MIN_MICRO_BATCH = 32
MEMORY_UTILIZATION = 0.7  # of the free memory; the rest is for temporaries, other adapters and fragmentation
LOGIT_BYTES = 10  # a logit, its float32 copy and its probability
ADAPTER_BYTES_PER_OUTPUT = 2 * 16 * 26  # two matrices of rank 16, each weight with its moments, gradients and casts

T = TypeVar("T")


def gpu_overhead(dims: ModelDims) -> int:
    """Count the bytes that a training step takes however short it is. On a small card they are much of what is free."""
    adapter = ADAPTER_BYTES_PER_OUTPUT * dims.num_layers * dims.layer_outputs
    return adapter + LOGIT_BYTES * GPU_CHUNK_TOKENS * dims.vocab_size


@dataclass
class TokenBudget:
    micro_batch: int  # a micro-batch is filled up to this
    activations: int  # a longer micro-batch gets activation checkpointing
    kv_cache: int
    kv_share: float = 0  # what a token's key and value are of its activations
    may_retry: bool = True  # not under FSDP, where the other ranks are waiting in the same pass

    @classmethod
    def of(cls, dims: ModelDims, itemsize: int, free_bytes: int, on_cpu: bool) -> "TokenBudget":
        def tokens_in(size: int, overhead: int = 0) -> int:
            return int(MEMORY_UTILIZATION * max(0, free_bytes - overhead)) // (itemsize * dims.num_layers * size)

        token_size, kv_size = dims.activation_size, dims.kv_size
        if on_cpu:  # nothing warns before the OOM killer strikes, and each thread holds a micro-batch
            activations, kv_cache = tokens_in(token_size) // (2 * THREADS), tokens_in(kv_size) // 2
            micro_batch, shortest = CPU_MICRO_BATCH[itemsize], CPU_MIN_UNCHECKPOINTED
        else:
            activations, kv_cache = tokens_in(token_size, gpu_overhead(dims)), tokens_in(kv_size)
            least, most = GPU_MICRO_BATCH  # half, because an example with many answers may be twice the budget
            micro_batch, shortest = min(max(activations // 2, least), most), GPU_MIN_UNCHECKPOINTED
        if shortest <= activations < micro_batch:
            micro_batch = activations
        return cls(micro_batch, activations, kv_cache, kv_size / token_size)

    def room_for(self, example: Example, packs: bool) -> int:
        """Count an example's tokens, or more if its prompt's copies could push a micro-batch into checkpointing."""
        if len(example.answers) <= 1 or self.micro_batch > self.activations:
            return example.tokens
        copies = len(example.prompt) * len(example.answers) * (self.kv_share if packs else 1)
        return max(example.tokens, math.ceil((example.tokens + copies) * self.micro_batch / self.activations))

    def fits_activations(self, tokens: int, keys: int) -> bool:
        """A micro-batch has more keys than tokens if answers share a prompt."""
        return tokens + (keys - tokens) * self.kv_share <= self.activations

    def retry_on_oom(self, attempt: Callable[[], T], shrink: Callable[[], None] | None = None) -> T:
        """Try until it fits. So `attempt` must batch its work anew each time, and change nothing unless it ends."""
        while True:
            try:
                return attempt()
            except KernelFailed:
                if self.may_retry:
                    continue
                raise
            except RuntimeError as error:  # its traceback holds the attempt's tensors until this clause is left
                if not is_out_of_memory(error):
                    raise
            if not self.may_retry:
                raise Failure("The sharded model ran out of memory: use more GPUs, or lower `max_length`.")
            (shrink or self.halve_micro_batch)()
            gc.collect()
            torch.cuda.empty_cache()

    def halve_micro_batch(self) -> None:
        if self.micro_batch <= MIN_MICRO_BATCH and not self.activations:
            raise Failure(
                "One example alone does not fit in the device's memory: lower `max_length`, "
                "or choose a smaller model or a larger device."
            )
        self.micro_batch = tokens = max(self.micro_batch // 2, 1)
        self.activations = self.activations // 2 if tokens > MIN_MICRO_BATCH else 0
        say(f"  The device ran out of memory. Retrying with micro-batches of {tokens:,} tokens.", every_rank=True)

    def halve_kv_cache(self, tokens: int, length: int) -> None:
        """Halve the cache that was tried, which may be far less than the budget. `length` is the longest sequence's."""
        slots = tokens // length
        if slots == 1:
            self.halve_micro_batch()
            return
        self.kv_cache = slots // 2 * length
        say(f"  The device ran out of memory. Retrying with a KV cache of {self.kv_cache:,} tokens.", every_rank=True)
