"""How much is computed at once: worked out from the device, and halved whenever that proves too much."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from packtrain.errors import Failure, is_out_of_memory
from packtrain.models.engine.cpu_threads import LANES
from packtrain.models.hf.dims import ModelDims
from packtrain.progress import say

CPU_BUDGETS = {2: 640, 4: 320}  # by a number's bytes; twice the length takes twice the memory, and is 4% faster
GPU_BUDGETS = 2048, 16384  # under the first, a GPU waits for its kernels' launch; over the second, it gains nothing
MIN_BUDGET = 32
USABLE_SHARE = 0.7  # of the spare memory; the rest is for the head's logits, the optimizers and fragments

Result = TypeVar("Result")


@dataclass
class TokenBudget:
    """In tokens."""

    micro_batch: int  # a micro-batch is filled up to this
    activations: int  # the longest row whose activations are kept; those of a longer one are recomputed
    kv_cache: int  # in the decoding cache
    key_share: float = 0  # what a token's key and value are of its activations
    may_retry: bool = True  # not on a sharded model, where the other ranks are waiting in the same pass

    @classmethod
    def of(cls, sizes: ModelDims, number_bytes: int, spare_bytes: int, on_cpu: bool) -> "TokenBudget":
        each_layer = int(USABLE_SHARE * max(0, spare_bytes)) // (number_bytes * sizes.layers)
        activations, keys = sizes.layer_outputs + 4 * sizes.width, 2 * sizes.key_heads * sizes.head_size
        kept, cached = each_layer // activations, each_layer // keys
        if on_cpu:  # nothing warns before the kernel kills, and each lane holds a row
            return cls(CPU_BUDGETS[number_bytes], kept // (2 * LANES), cached // 2, keys / activations)
        # Half, because a question with many answers may be twice the budget.
        return cls(min(max(kept // 2, GPU_BUDGETS[0]), GPU_BUDGETS[1]), kept, cached, keys / activations)

    def keeps(self, tokens: int, keys: int) -> bool:
        """A row has more keys than tokens if it shares a prompt."""
        return tokens + (keys - tokens) * self.key_share <= self.activations

    def fitting(self, attempt: Callable[[], Result], shrink: Callable[[], None] | None = None) -> Result:
        """Try until it fits. So `attempt` must cut its work anew each time, and change nothing unless it ends."""
        while True:
            try:
                return attempt()
            except RuntimeError as error:  # its traceback holds the attempt's tensors until this clause is left
                if not is_out_of_memory(error):
                    raise
            if not self.may_retry:
                raise Failure("The sharded model ran out of memory: use more GPUs, or lower `max_length`.")
            (shrink or self.halve_rows)()
            gc.collect()
            torch.cuda.empty_cache()

    def halve_rows(self) -> None:
        if self.micro_batch <= MIN_BUDGET and not self.activations:
            raise Failure(
                "One example alone does not fit in the device's memory: lower `max_length`, "
                "or choose a smaller model or a larger device."
            )
        self.micro_batch = max(self.micro_batch // 2, 1)
        self.activations = self.activations // 2 if self.micro_batch > MIN_BUDGET else 0
        say(f"  The device ran out of memory. Going on with {self.micro_batch:,} tokens at a time.", every_rank=True)

    def halve_cache(self, slots: int, length: int) -> None:
        """From the cache that was tried, which may be far less than was allowed."""
        if slots == 1:
            self.halve_rows()
            return
        self.kv_cache = slots // 2 * length
        say(f"  The device ran out of memory. Going on with {slots // 2:,} answers at a time.", every_rank=True)
