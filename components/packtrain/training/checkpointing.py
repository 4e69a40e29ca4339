"""When to take a checkpoint: every so many steps, before ten minutes pass, at the end, and on a signal or an error."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic

from packtrain.distributed import collectives
from packtrain.errors import CredentialsExpired, first_line
from packtrain.progress import say
from packtrain.training.hooks import CheckpointStore, Hooks
from packtrain.training.state import TrainState

MAX_UNSAVED_SECONDS = 600


@contextmanager
def checkpointing(state: TrainState, steps: int, hooks: Hooks) -> Iterator[Callable[[], None]]:
    """Resume `state` from the newest checkpoint. Call what this yields at the end of each step."""
    if hooks.checkpoints is None:
        yield lambda: None
        return
    state.restore(hooks.checkpoints)
    if state.steps:
        say(f"  Resuming after step {state.steps:,} of {steps:,}")
    saver = _Saver(state, hooks.checkpoints, hooks.checkpoint_every)
    signals = _SignalHandler(state)

    def step_done() -> None:
        signals.step_done()
        saver.step_done()

    with signals.installed():
        try:
            yield step_done
            saver.finish()  # so that a kill while the result is measured or stored loses no training
        except BaseException:  # also when another rank has died
            if signals.between_steps and not state.is_sharded:  # gathering would need every rank, and take too long
                with suppress(RuntimeError):  # of a device that has failed
                    saver.finish()
            raise
        finally:
            saver.wait()


class _Saver:
    """Saves asynchronously: training waits only for a copy in memory, which a thread writes and uploads."""

    def __init__(self, state: TrainState, checkpoints: CheckpointStore, every: int) -> None:
        self._state, self._checkpoints, self._every = state, checkpoints, every
        self._thread = ThreadPoolExecutor(1)
        self._upload = Future[None]()
        self._upload.set_result(None)
        self._saved_step = self._uploaded_step = state.steps
        self._saved_at = self._step_began = monotonic()

    def step_done(self) -> None:
        now = monotonic()
        next_step_end = now + (now - self._step_began)
        self._step_began = now
        if self._upload.done():
            self.wait()  # raises what stops the step
        by_count = self._state.steps // self._every > self._saved_step // self._every
        if self._agreed((by_count or next_step_end - self._saved_at >= MAX_UNSAVED_SECONDS) and self._upload.done()):
            self._save()

    def finish(self) -> None:
        self.wait()
        if self._agreed(self._uploaded_step < self._state.steps):
            self._save()
            self.wait()

    def wait(self) -> None:
        self._upload.result()

    def _agreed(self, due: bool) -> bool:
        """Rank 0 stores the state. It needs the others only if they hold shards of it."""
        return collectives.broadcast_from_rank0(due) if self._state.is_sharded else due and collectives.is_rank0()

    def _save(self) -> None:
        step = self._state.steps
        write = self._state.snapshot()

        def store() -> None:
            try:
                self._checkpoints.add(step, write)
                self._uploaded_step = step
            except CredentialsExpired:  # nothing that is trained from here on could be stored
                raise
            except Exception as error:  # the store may be back by the next one
                say(f"  Warning: the checkpoint after step {step:,} was not stored ({first_line(error)}).")

        if collectives.is_rank0():
            self._upload = self._thread.submit(store)
            self._saved_step, self._saved_at = step, monotonic()


class _SignalHandler:
    """Handles SIGTERM and Ctrl-C. The grace period is short, so a step is dropped unless it has changed weights."""

    def __init__(self, state: TrainState) -> None:
        self._state = state
        self._updates_at_step_end = state.updates
        self._signal: int | None = None

    @property
    def between_steps(self) -> bool:
        return self._state.updates == self._updates_at_step_end

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # no other may set a handler
                for number in (signal.SIGTERM, signal.SIGINT):
                    handlers.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    def step_done(self) -> None:
        self._updates_at_step_end = self._state.updates
        self._exit_if_signalled()

    def _handle(self, number: int, _frame: object) -> None:
        if not self._signal:  # a second signal must not cut the checkpoint short
            self._signal = number
            if self.between_steps:
                self._exit_if_signalled()

    def _exit_if_signalled(self) -> None:
        if self._signal:
            raise KeyboardInterrupt if self._signal == signal.SIGINT else SystemExit(128 + self._signal)
