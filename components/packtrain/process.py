"""Process-wide settings and limits: logging, malloc, threads and signals. Most precede the import of torch."""

import ctypes
import gc
import io
import logging
import math
import os
import pkgutil
import platform
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NoReturn

from packtrain.errors import BadInput

SCRATCH_VARIABLE = "PACKTRAIN_SCRATCH"
SHARD_VARIABLE = "PACKTRAIN_SHARD"
SHARD_CHOICES = ("auto", "always", "never")
# torch and oneDNN each keep the kernels of 1,024 shapes, in half a GB. Rows differ in length, so few are used again.
KERNEL_CACHES = {"LRU_CACHE_CAPACITY": "128", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128"}
CGROUP_ROOT = Path("/sys/fs/cgroup")

_EXIT_SECONDS = 10
_PR_SET_PDEATHSIG = 1  # from prctl.h
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # from glibc's malloc.h


def init_step_process() -> None:
    """Set up the process of a step or a rank."""
    quiet_libraries()
    forbid_downloaded_code()
    tune_memory()
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # or each rank starts up to 32 workers, for ten kernels
    unwind_on_sigterm()
    end_with_parent()


def quiet_libraries() -> None:
    """Silence the libraries' progress bars and notices, which would bury our progress and errors."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)


def forbid_downloaded_code() -> None:
    """Block the `kernels` package, through which transformers and bitsandbytes download and run code unasked."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    sys.modules.setdefault("kernels", None)  # type: ignore[arg-type]


def escape_unencodable_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def tune_memory() -> None:
    """Make malloc keep freed memory. glibc would unmap each large tensor, and the next would page-fault."""
    gc.set_threshold(50_000)  # a pass makes thousands of objects, and each full collection walks all the libraries'
    for name, value in KERNEL_CACHES.items():
        os.environ.setdefault(name, value)
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # so that what one thread frees, another can use


def import_step(name: str) -> Any:
    """Import a step's function, and hide the libraries' objects from the garbage collector.

    They live as long as the process, and walking them takes seconds: during the import, and several times at exit.
    """
    if "transformers" in sys.modules or not gc.isenabled():  # a model that was frozen could never be freed
        return pkgutil.resolve_name(name)
    gc.disable()
    try:
        return pkgutil.resolve_name(name)
    finally:
        if "transformers" in sys.modules:
            gc.freeze()  # not at exit, or a file that a reward function has left open would never be flushed
        gc.enable()


def return_large_blocks() -> None:
    """Make malloc unmap large blocks again. FSDP's gathered layers would fragment the heap to several models."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 1 << 16)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 18)


def return_freed_memory() -> None:
    """Trim the heap. One small object in the gap that a huge weight has left would keep the next from reusing it."""
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _cpu_limit(root: Path) -> float | None:
    """Return the container's limit in cores, under cgroup v2 or v1."""
    limit = _read_ints(root / "cpu.max") or _read_ints(root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us")
    return limit[0] / limit[1] if limit and limit[0] > 0 else None  # v1 writes no limit as -1


def memory_limit(root: Path) -> int | None:
    """Return the container's limit in bytes. For no limit, cgroup v2 gives None and v1 a huge number."""
    limit = _read_ints(root / "memory.max") or _read_ints(root / "memory/memory.limit_in_bytes")
    return limit[0] if limit else None


def _read_ints(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # the other version's file, or `max`
        return []


def fit_threads_to_cpu_limit(cgroup: Path = CGROUP_ROOT) -> None:
    """Cap the thread pools. torch would start a thread for each of the node's cores, and the pod be throttled."""
    if limit := _cpu_limit(cgroup):
        for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):
            os.environ.setdefault(name, str(math.ceil(limit)))


def cores() -> int:
    """Count the usable cores: in a pod, the limit that `fit_threads_to_cpu_limit` found."""
    limit = os.environ.get("RAYON_NUM_THREADS", "")
    return int(limit) if limit.isdigit() else len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def use_scratch_volume() -> None:
    """Point TMPDIR at the scratch volume. The pod spec cannot, since `kfp.local` sets its env but mounts nothing."""
    scratch = os.environ.get(SCRATCH_VARIABLE, "")
    if not scratch or not Path(scratch).is_dir():
        return
    if not os.access(scratch, os.W_OK):
        raise BadInput(f"The volume at {scratch} is not writable: give pods an fsGroup, or unset `storage_class`.")
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    os.environ.setdefault("HF_HOME", f"{scratch}/huggingface")


def end_with_parent() -> None:
    """Get SIGTERM when the parent dies, so that an orphaned step does not hold the GPU."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def exit_promptly(status: int) -> NoReturn:
    """Exit within a timeout. Python would wait forever for a thread that a reward function left running."""
    sys.stdout.flush()
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
    sys.exit(status)


def unwind_on_sigterm() -> None:
    """Turn SIGTERM into `SystemExit`, so that scratch folders are removed and child processes stopped."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
