"""RWKV-4's time mixing and channel mixing, in the place of transformers' own, with the same weights and results.

Its own mix up the sequences of a batch when they decode, and take a step of Python for every token when they train.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# transformers' state is five tensors of [batch, hidden_size, layers]. Of its numerator and denominator, ours needs one.
_CHANNEL_INPUT, _TIME_INPUT, _MEAN, _LOG_WEIGHT = 0, 1, 2, 4
_LOG_ZERO = -1e30  # the logarithm of the weight of no tokens

State = list[Tensor] | None


def patch_layers(model: Any) -> None:
    for block in model.base_model.blocks:
        block.attention.forward = partial(_time_mixing, block.attention)
        block.feed_forward.forward = partial(_channel_mixing, block.feed_forward)


def _time_mixing(layer: Any, hidden: Tensor, state: State = None, use_cache: bool = False) -> tuple[Tensor, State]:
    before = _token_shift(hidden, state, _TIME_INPUT, layer.layer_id)
    key = layer.key(before.lerp(hidden, layer.time_mix_key)).float()
    value = layer.value(before.lerp(hidden, layer.time_mix_value)).float()
    gate = layer.receptance(before.lerp(hidden, layer.time_mix_receptance)).sigmoid()
    if state is None:
        past = torch.zeros_like(key[:, 0]), torch.full_like(key[:, 0], _LOG_ZERO)
    else:
        past = state[_MEAN][..., layer.layer_id], state[_LOG_WEIGHT][..., layer.layer_id]
    # Recomputed, since each of the scan's rounds would keep its own tensors.
    means, weights = checkpoint(_running_means, value, key, -layer.time_decay.float().exp(), past, use_reentrant=False)
    wkv, _ = _combine(means[:, :-1], weights[:, :-1], value, key + layer.time_first)
    if state is not None:
        past[0][:], past[1][:] = means[:, -1], weights[:, -1]
    return layer.output(gate * wkv.to(gate.dtype)), state


def _channel_mixing(layer: Any, hidden: Tensor, state: State = None) -> tuple[Tensor, State]:
    before = _token_shift(hidden, state, _CHANNEL_INPUT, layer.layer_id)
    value = layer.value(layer.key(before.lerp(hidden, layer.time_mix_key)).relu().square())
    return layer.receptance(before.lerp(hidden, layer.time_mix_receptance)).sigmoid() * value, state


def _token_shift(hidden: Tensor, state: State, part: int, layer: int) -> Tensor:
    """Return each token's predecessor: [batch, tokens, hidden_size]. The last token goes into the state."""
    last = torch.zeros_like(hidden[:, 0]) if state is None else state[part][..., layer]
    before = torch.cat([last[:, None], hidden[:, :-1]], dim=1)
    last.copy_(hidden[:, -1].detach())
    return before


def _running_means(value: Tensor, key: Tensor, decay: Tensor, past: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Compute WKV: the values' mean before each token and after the last, weighted by exp(key + age * decay).

    It is a parallel scan, whose rounds each double a position's reach. It also gives the log of the total weight.
    """
    means, weights = (torch.cat([first[:, None], rest], dim=1) for first, rest in zip(past, (value, key), strict=True))
    reach = 1
    while reach < means.shape[1]:
        later = _combine(means[:, :-reach], weights[:, :-reach] + reach * decay, means[:, reach:], weights[:, reach:])
        means, weights = torch.cat([means[:, :reach], later[0]], 1), torch.cat([weights[:, :reach], later[1]], 1)
        reach *= 2
    return means, weights


def _combine(mean: Tensor, weight: Tensor, other_mean: Tensor, other_weight: Tensor) -> tuple[Tensor, Tensor]:
    return mean.lerp(other_mean, (other_weight - weight).sigmoid()), weight.logaddexp(other_weight)
