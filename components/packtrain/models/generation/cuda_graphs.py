"""A step that is recorded once as a CUDA graph, so that its kernels cost the host one launch."""

from collections.abc import Callable

import torch

Step = Callable[[], None]


class Replay:
    """The first call loads and compiles kernels, the second is a rehearsal, and the third is recorded for the rest."""

    def __init__(self, step: Step) -> None:
        self._step, self._calls = step, 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls == 2:
            rehearse(self._step)
            return
        if self._calls == 3:
            self._step = record(self._step)
        self._step()


def rehearse(step: Step) -> None:
    """A step that waits for the GPU fails here, cleanly. A recording that fails halfway may leave CUDA unusable."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode(before)


def record(step: Step) -> Step:
    """Recording does not run it."""
    graph = torch.cuda.CUDAGraph()
    # The outer one puts the stream back, which the inner one does not do after an error.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        step()
    return graph.replay
