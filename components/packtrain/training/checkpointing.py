"""When to take a checkpoint: every so many steps, before ten minutes pass, at the end, and on having to stop."""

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
    """Brings `state` up to the newest checkpoint. Call what this gives at the end of each step."""
    if hooks.checkpoints is None:
        yield lambda: None
        return
    state.restore(hooks.checkpoints)
    if state.steps:
        say(f"  Resuming after step {state.steps:,} of {steps:,}")
    saver, stop = _Saver(state, hooks.checkpoints, hooks.checkpoint_every), _Stop(state)

    def step_done() -> None:
        stop.step_done()
        saver.step_done()

    with stop.listening():
        try:
            yield step_done
            saver.finish()  # so that a kill while the result is measured or stored loses no training
        except BaseException:  # also when another rank has died
            if stop.between_steps and not state.is_sharded:  # gathering would need every rank, and take too long
                with suppress(RuntimeError):  # of a device that has failed
                    saver.finish()
            raise
        finally:
            saver.wait()


class _Saver:
    """Training waits only for a copy of the state in memory. A thread writes and stores that."""

    def __init__(self, state: TrainState, checkpoints: CheckpointStore, every: int) -> None:
        self._state, self._checkpoints, self._every = state, checkpoints, every
        self._thread, self._storing = ThreadPoolExecutor(1), Future[None]()
        self._storing.set_result(None)
        self._taken = self._stored = state.steps
        self._taken_at = self._step_began = monotonic()

    def step_done(self) -> None:
        now = monotonic()
        next_chance = now + (now - self._step_began)
        self._step_began = now
        if self._storing.done():
            self.wait()  # raises what stops the step
        by_count = self._state.steps // self._every > self._taken // self._every
        if self._agreed((by_count or next_chance - self._taken_at >= MAX_UNSAVED_SECONDS) and self._storing.done()):
            self._take()

    def finish(self) -> None:
        self.wait()
        if self._agreed(self._stored < self._state.steps):
            self._take()
            self.wait()

    def wait(self) -> None:
        self._storing.result()

    def _agreed(self, due: bool) -> bool:
        """The first rank stores the state. It needs the others only if they hold parts of it."""
        return collectives.broadcast_from_rank0(due) if self._state.is_sharded else due and collectives.is_rank0()

    def _take(self) -> None:
        step, write = self._state.steps, self._state.snapshot()

        def store() -> None:
            try:
                self._checkpoints.add(step, write)
                self._stored = step
            except CredentialsExpired:  # nothing that is trained from here on could be stored
                raise
            except Exception as error:  # the store may be back by the next one
                say(f"  Warning: the checkpoint after step {step:,} was not stored ({first_line(error)}).")

        if collectives.is_rank0():
            self._storing, self._taken, self._taken_at = self._thread.submit(store), step, monotonic()


class _Stop:
    """SIGTERM or Ctrl-C. The grace period is short, so a step is given up unless it has begun to change weights."""

    def __init__(self, state: TrainState) -> None:
        self._state, self._updates_at_step_end = state, state.updates
        self._number: int | None = None

    @property
    def between_steps(self) -> bool:
        return self._state.updates == self._updates_at_step_end

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():  # no other may set a handler
                for number in (signal.SIGTERM, signal.SIGINT):
                    handlers.callback(signal.signal, number, signal.signal(number, self._hear))
            yield

    def step_done(self) -> None:
        self._updates_at_step_end = self._state.updates
        self._leave_if_told()

    def _hear(self, number: int, _frame: object) -> None:
        if not self._number:  # a second signal must not cut the checkpoint short
            self._number = number
            if self.between_steps:
                self._leave_if_told()

    def _leave_if_told(self) -> None:
        if self._number:
            raise KeyboardInterrupt if self._number == signal.SIGINT else SystemExit(128 + self._number)
