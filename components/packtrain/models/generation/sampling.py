"""Drawing one token for each sequence."""

from typing import NamedTuple

import torch
from torch import Tensor

from packtrain.distributed import hardware


class Completion(NamedTuple):
    ids: list[int]  # with the end token, if it finished
    logprobs: list[float]
    finished: bool


def sample(scores: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """By inverse CDF. scores: [rows, vocabulary]; draws: [rows] in [0, 1). Returns tokens, log-probabilities."""
    probabilities = scores.softmax(dim=1)
    cumulative = probabilities.cumsum(dim=1)
    total = cumulative[:, -1:]
    tokens = torch.searchsorted(cumulative, draws[:, None] * total, right=True)
    tokens.clamp_(max=scores.shape[1] - 1)
    if not hardware.on_cpu(scores):  # a parallel sum's rounding can give an impossible token a sliver
        tokens = tokens.where(probabilities.gather(1, tokens) > 0, scores.argmax(dim=1, keepdim=True))
    # Divided by the total again: softmax's own sum drops the smallest terms, which would show up as KL.
    return tokens.squeeze(1), (probabilities.gather(1, tokens) / total).log().squeeze(1)
