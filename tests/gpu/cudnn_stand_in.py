"""cuDNN's dense attention on a CPU, with the layouts, limits and plan cache that torch's source gives it."""

from contextlib import contextmanager

import torch


def _weights(query, key, causal, scale):
    """Return [batch, key heads, group, queries, keys]. The causal mask is aligned at the top left."""
    scores = scale * _grouped(query, key) @ key.float()[:, :, None].mT
    return scores.masked_fill(torch.ones(scores.shape[3:], dtype=torch.bool).triu(1) & causal, -torch.inf).softmax(4)


def _grouped(heads, key):
    return heads.float().unflatten(1, (key.shape[1], -1))


def _plan(*qkv):
    for part in qkv:
        assert part.dim() == 4 and part.shape[3] % 8 == 0 and part.shape[2] % 128 == 0 and part.stride(3) == 1
        assert all(step % 8 == 0 for step in (part.storage_offset(), *part.stride()[:3]))
    return tuple((part.shape, part.stride()) for part in qkv)


def forward(query, key, value, bias, with_logsumexp, dropout=0.0, causal=False, _debug=False, *, scale):
    assert bias is None and with_logsumexp and not dropout
    output = (_weights(query, key, causal, scale) @ value.float()[:, :, None]).flatten(1, 2)
    logsumexp = torch.zeros(*query.shape[:3], 1)
    seed, offset = (torch.zeros((), dtype=torch.long) for _ in range(2))
    lengths = query.shape[2], key.shape[2]
    return torch.empty_like(query).copy_(output), logsumexp, None, None, *lengths, seed, offset, None


def backward(gradient, query, key, value, output, logsumexp, _seed, _offset, *arguments, scale):
    *unused, max_q, max_k, dropout, causal = arguments
    assert unused == [None] * 3 and not dropout and (max_q, max_k) == (query.shape[2], key.shape[2])
    assert gradient.shape == output.shape == query.shape and logsumexp.shape == (*query.shape[:3], 1)
    weights, arriving = _weights(query, key, causal, scale), _grouped(gradient, key)
    to_weights = arriving @ value.float()[:, :, None].mT
    to_scores = scale * weights * (to_weights - (arriving * _grouped(output, key)).sum(4, keepdim=True))
    to_query = (to_scores @ key.float()[:, :, None]).flatten(1, 2)
    shares = to_query, (to_scores.mT @ _grouped(query, key)).sum(2), (weights.mT @ arriving).sum(2)
    return tuple(torch.empty_like(part).copy_(share) for part, share in zip((query, key, value), shares, strict=True))


@contextmanager
def cudnn_attention():
    """As CPU kernels of torch's own operators. Gives the plans so far, each with its gradient's strides."""
    plans = {}

    def planned_forward(*arguments, scale):
        plans.setdefault(_plan(*arguments[:3]), None)
        return forward(*arguments, scale=scale)

    def planned_backward(gradient, *arguments, scale):
        plan = _plan(*arguments[:3])
        plans[plan] = plans[plan] or gradient.stride()
        assert gradient.stride() == plans[plan], "the cached plan would read this gradient by another's strides"
        return backward(gradient, *arguments, scale=scale)

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_scaled_dot_product_cudnn_attention", planned_forward, "CPU")
        library.impl("_scaled_dot_product_cudnn_attention_backward", planned_backward, "CPU")
        yield plans
