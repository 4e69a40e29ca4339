"""Settings for a whole process, made before the large libraries are imported."""

import ctypes
import gc
import io
import logging
import math
import os
import platform
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import NoReturn

from packtrain import cgroups
from packtrain.errors import BadInput

SCRATCH_VARIABLE = "PACKTRAIN_SCRATCH"
SHARD_VARIABLE, SHARD_CHOICES = "PACKTRAIN_SHARD", ("auto", "always", "never")
# torch and oneDNN each keep the kernels of 1,024 shapes, in half a GB. Rows differ in length, so few are used again.
KERNEL_CACHES = {"LRU_CACHE_CAPACITY": "128", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128"}

_EXIT_SECONDS = 10
_PR_SET_PDEATHSIG = 1  # from prctl.h
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from glibc's malloc.h


def settle_as_step() -> None:
    """For a step or a rank that another process has started."""
    quiet_libraries()
    forbid_downloaded_code()
    tune_memory()
    unwind_on_sigterm()
    end_with_parent()


def quiet_libraries() -> None:
    """Their bars and notices would bury our progress and our one-sentence errors."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)


def forbid_downloaded_code() -> None:
    """Through this package, transformers and bitsandbytes fetch kernels from a hub unasked, and run them."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    sys.modules.setdefault("kernels", None)  # type: ignore[arg-type]


def escape_what_stdout_cannot_show() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def tune_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one then pays a fault for every page."""
    gc.set_threshold(50_000)  # a pass makes thousands of objects, and each full collection walks all the libraries'
    for name, value in KERNEL_CACHES.items():
        os.environ.setdefault(name, value)
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # so that what one thread frees, another can use


def return_large_blocks() -> None:
    """From now on. Layers that are gathered and freed in turn would leave gaps of several times the model."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 1 << 16)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 18)


def return_freed_memory() -> None:
    """One small object in the gap that a huge weight has left would make the next go beside it."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def fit_threads_to_cpu_limit(cgroup: Path = cgroups.ROOT) -> None:
    """torch starts a thread for each of the node's cores, and a pod with a smaller limit is then throttled."""
    if limit := cgroups.cpu_limit(cgroup):
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
            os.environ.setdefault(name, str(math.ceil(limit)))


def cores() -> int:
    """In a pod, as `fit_threads_to_cpu_limit` has found them."""
    limit = os.environ.get("RAYON_NUM_THREADS", "")
    return int(limit) if limit.isdigit() else len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def use_scratch_volume() -> None:
    """The pod does not set TMPDIR itself, since `kfp.local` gives a task its environment without its volumes."""
    scratch = os.environ.get(SCRATCH_VARIABLE, "")
    if not scratch or not Path(scratch).is_dir():
        return
    if not os.access(scratch, os.W_OK):
        raise BadInput(f"The volume at {scratch} is not writable: give pods an fsGroup, or unset `storage_class`.")
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    os.environ.setdefault("HF_HOME", f"{scratch}/huggingface")


def end_with_parent() -> None:
    """Or a step whose runner is killed would hold the GPU that the next run needs."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def exit_promptly(status: int) -> NoReturn:
    """Python would wait without end for a thread that a reward function has left running."""
    sys.stdout.flush()
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
    sys.exit(status)


def unwind_on_sigterm() -> None:
    """So that scratch folders are removed, and a child process is not left running."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
