"""How much is computed at once: worked out from the device, and halved whenever that proves too much."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from packtrain.errors import Failure
from packtrain.models.lanes import LANES
from packtrain.models.sizes import Sizes
from packtrain.progress import say

CPU_BUDGETS = {2: 640, 4: 320}  # by a number's bytes; twice the length takes twice the memory, and is 4% faster
GPU_BUDGETS = 2048, 16384  # under the first, a GPU waits for its kernels' launch; over the second, it gains nothing
MIN_BUDGET = 32
LARGE_MODEL_BYTES = 2**26
USABLE_SHARE = 0.7  # of the spare memory; the rest is for the head's logits, the optimizers and fragments

Result = TypeVar("Result")


@dataclass
class Allowance:
    """All in tokens."""

    budget: int  # a micro-batch is filled up to this
    kept: int  # the longest row whose activations are kept; those of a longer one are recomputed
    cached: int  # in the decoding cache

    @classmethod
    def of(cls, sizes: Sizes, number_bytes: int, spare_bytes: int, on_cpu: bool) -> "Allowance":
        numbers = int(USABLE_SHARE * max(0, spare_bytes)) // number_bytes
        kept = numbers // (sizes.layers * (sizes.layer_outputs + 4 * sizes.width))
        cached = numbers // (sizes.layers * 2 * sizes.key_heads * sizes.head_size)
        if on_cpu:  # nothing warns before the kernel kills, and each lane holds a row
            return cls(CPU_BUDGETS[number_bytes], kept // (2 * LANES), cached // 2)
        # Half, because a question with many answers may be twice the budget.
        return cls(min(max(kept // 2, GPU_BUDGETS[0]), GPU_BUDGETS[1]), kept, cached)

    def fitting(self, attempt: Callable[[], Result]) -> Result:
        """Try until it fits. So `attempt` must cut its work anew each time, and change nothing unless it ends."""
        while True:
            try:
                return attempt()
            except torch.OutOfMemoryError:
                pass  # its traceback holds the attempt's tensors until this clause is left
            self._halve()

    def _halve(self) -> None:
        if self.budget <= MIN_BUDGET and not self.kept:
            raise Failure(
                "One example alone does not fit in the device's memory: lower `max_length`, "
                "or choose a smaller model or a larger device."
            )
        self.budget, self.kept, self.cached = max(self.budget // 2, 1), self.kept // 2, self.cached // 2
        if self.budget <= MIN_BUDGET:
            self.kept = self.cached = 0
        say(f"  The device ran out of memory. Going on with {self.budget:,} tokens at a time.")
        gc.collect()
        torch.cuda.empty_cache()


@contextmanager
def room_for_a_model(folder: Path) -> Iterator[None]:
    if sum(file.stat().st_size for file in folder.glob("*.safetensors")) > LARGE_MODEL_BYTES:
        gc.collect()  # a model's modules refer to each other, so only this frees one that is done with
    try:
        yield
    except torch.OutOfMemoryError:
        raise Failure(f"The model in {folder} does not fit in the device's memory: choose a larger device.") from None
