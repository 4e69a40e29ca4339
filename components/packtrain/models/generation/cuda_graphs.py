"""Captures a decode step as a CUDA graph, so that its kernels cost the host one launch."""

from collections.abc import Callable

import torch

Step = Callable[[], None]


class CudaGraphRunner:
    """The first call warms up the kernels, the second checks for host syncs, and the third is captured for replay."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls = 0

    def __call__(self) -> None:
        self._calls += 1
        if self._calls == 2:
            run_without_sync(self._step)
            return
        if self._calls == 3:
            self._step = capture(self._step)
        self._step()


def run_without_sync(step: Step) -> None:
    """A step that syncs with the host fails here, cleanly. A capture that fails halfway may leave CUDA unusable."""
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    finally:
        torch.cuda.set_sync_debug_mode(before)


def capture(step: Step) -> Step:
    """Capturing does not run the step."""
    graph = torch.cuda.CUDAGraph()
    # The outer one puts the stream back, which the inner one does not do after an error.
    with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        step()
    return graph.replay
