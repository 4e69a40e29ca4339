"""Settings for a whole process, made before the large libraries are imported."""

import ctypes
import os
import platform
import signal
import sys

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def quiet_libraries() -> None:
    """Their bars and notices would bury our progress and our one-sentence errors."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and the next one then pays a fault for every page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # so that what one thread frees, another can use


def unwind_on_sigterm() -> None:
    """So that scratch folders are removed, and a child process is not left running."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
