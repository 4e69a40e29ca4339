"""Why a fast path failed its self-check, and what to do about it.

An error's own message goes only to the log: it may hold a path of the host or a password, and the rest is sent on.
"""

import re
from typing import NamedTuple

from packtrain.errors import first_line, is_out_of_memory

OTHER_RANK = "it failed on another rank"
_SEE_ITS_LOG = "See that rank's warning in the log."

_USE_THE_IMAGE = "Use packtrain's CUDA image, or install `gcc` and the headers of libc and Python."
_REPORT_IT = "Use the versions of torch and transformers in packtrain's image, or report it with the step's log."

# torch.compile wraps errors, and gets some from other processes, so only their text tells them apart.
_KNOWN = {
    OTHER_RANK: (OTHER_RANK, _SEE_ITS_LOG),
    r"Failed to find C compiler|No such file.*(cc|clang)[-\d]*'": ("there is no C compiler", _USE_THE_IMAGE),
    r"'-shared', '-fPIC'.* returned non-zero": ("the C compiler could not build Triton's module", _USE_THE_IMAGE),
    r"libcuda\.so cannot found": (
        "Triton does not find the driver's `libcuda.so.1`",
        "Set `TRITON_LIBCUDA_PATH` to its folder.",
    ),
    r"Cannot find a working triton": ("Triton is missing or too old", "Install the `triton` that torch asks for."),
    r"too old to be supported by the triton|only supports Ampere": ("the GPU is too old for it", "Use a newer GPU."),
    r"Read-only file system|Permission denied|No space left on device|failed to map segment": (
        "a file could not be written or run",
        "Point `HOME` and `TMPDIR` at a writable folder with room, on a volume without `noexec`.",
    ),
}


class Fault(NamedTuple):
    cause: str
    advice: str = _REPORT_IT
    message: str = ""  # the error's own

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        error = getattr(error, "inner_exception", error)  # of torch.compile's wrappers
        message = first_line(error)
        if is_out_of_memory(error):
            return cls("it ran out of memory", "Free the device of other processes, or use a larger one.", message)
        for pattern, (cause, advice) in _KNOWN.items():
            if re.search(pattern, str(error)):
                return cls(cause, advice, message)
        return cls(f"it raised `{type(error).__name__}`, whose message is in the log", message=message)


OF_ANOTHER_RANK = Fault(OTHER_RANK, _SEE_ITS_LOG)
