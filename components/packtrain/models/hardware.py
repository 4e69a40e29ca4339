"""What the machine decides: the device, the number format, and how much is computed at once."""

import torch
from accelerate import PartialState

from packtrain.settings.steps import Precision


def device() -> torch.device:
    return torch.device(PartialState().device)


def number_format(precision: Precision) -> torch.dtype:
    if precision == "auto":
        precision = "bfloat16" if _has_bfloat16() else "float32"
    return torch.bfloat16 if precision == "bfloat16" else torch.float32


def token_budget() -> int:
    """Tokens in a micro-batch. On a CPU, a longer row takes more memory and is no faster."""
    return 384 if device().type == "cpu" else 4096


def _has_bfloat16() -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device().type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device().type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
