"""Refusing to train on the CPU in a pod that was given GPUs."""

import warnings

import torch

from packtrain.errors import BadInput, first_line


def require_gpus(count: int) -> None:
    """Raise BadInput with the cause, unless torch can use `count` GPUs."""
    with warnings.catch_warnings(action="ignore"):  # torch warns of the cause, which the error gives
        fault = _fault(count)
    if fault:
        raise BadInput(f"This pod was given {count} GPU{'s' if count > 1 else ''}, but {fault}.")


def _fault(count: int) -> str | None:
    if torch.accelerator.current_accelerator() is None:
        return f"torch {torch.__version__} is built for CPUs alone: use the CUDA image, or set `gpus: 0`"
    if not torch.accelerator.is_available():
        return f"torch {torch.__version__} cannot use it ({_why_unavailable()}): fix the node, or set `gpus: 0`"
    if (found := torch.accelerator.device_count()) < count:
        return f"torch finds {found}: check the node's device plugin, and CUDA_VISIBLE_DEVICES"
    if torch.version.cuda and (needed := _oldest_supported()) > torch.cuda.get_device_capability():
        card = torch.cuda.get_device_name()
        return (
            f"torch {torch.__version__} has no kernels for the {card}: use compute capability {needed[0]}.{needed[1]}"
        )
    return None


def _why_unavailable() -> str:
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return first_line(error).partition(". Please")[0]
    return "it finds no device"


def _oldest_supported() -> tuple[int, int]:
    numbers = [int(arch.partition("_")[2].rstrip("af")) for arch in torch.cuda.get_arch_list()]  # as in sm_90a
    return divmod(min(numbers, default=0), 10)
