"""What a CPU needs to take the GPU's paths: flash attention and CUDA graphs, each by its documented behaviour."""

from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _runs(query, key, value, query_bounds, key_bounds, max_q, max_k, causal, scale, used=None, **sliding):
    """Each run's queries and keys, as slices, and its weights: [key heads, group, queries, keys]."""
    assert query_bounds.dtype == key_bounds.dtype == torch.int32 and (used is None or used.dtype == torch.int32)
    assert query.shape[2] % 8 == 0 and all(part.stride(2) == 1 for part in (query, key, value))
    assert (query_bounds[-1], key_bounds[-1]) == (len(query), len(key))
    for run, (queries, keys) in enumerate(zip(pairwise(query_bounds), pairwise(key_bounds), strict=True)):
        queries, keys = slice(*queries), slice(keys[0], keys[1] if used is None else keys[0] + used[run])
        q, k = _grouped(query, key)[queries], key[keys].float()
        assert 0 < len(q) <= max_q and 0 < len(k) <= max_k
        hidden = torch.ones(len(q), len(k), dtype=torch.bool).triu(len(k) - len(q) + 1) & causal
        if (left := sliding.get("window_size_left")) is not None:
            assert sliding["window_size_right"] == 0
            hidden |= torch.ones_like(hidden).tril(len(k) - len(q) - left - 1)
        yield queries, keys, (scale * torch.einsum("qhgd,khd->hgqk", q, k)).masked_fill(hidden, -torch.inf).softmax(3)


def _grouped(heads, key):
    return heads.float().unflatten(1, (key.shape[1], -1))


def _forward(query, key, value, *arguments, scale, seqused_k=None, **sliding):
    *lengths, _dropout, causal, _debug = arguments
    runs = _runs(query, key, value, *lengths, causal, scale, seqused_k, **sliding)
    output = torch.cat([torch.einsum("hgqk,khd->qhgd", weights, value[keys].float()) for _, keys, weights in runs])
    return output.flatten(1, 2).to(query.dtype), *(torch.empty(0) for _ in range(4))


def _backward(gradient, query, key, value, _output, _sums, *arguments, scale, **sliding):
    *lengths, _dropout, causal, _random, _unused = arguments
    shares = []
    for queries, keys, weights in _runs(query, key, value, *lengths, causal, scale, **sliding):
        arriving = _grouped(gradient, key)[queries]
        to_weights = torch.einsum("qhgd,khd->hgqk", arriving, value[keys].float())
        to_scores = scale * weights * (to_weights - (weights * to_weights).sum(dim=3, keepdim=True))
        to_query = torch.einsum("hgqk,khd->qhgd", to_scores, key[keys].float()).flatten(1, 2)
        to_key = torch.einsum("hgqk,qhgd->khd", to_scores, _grouped(query, key)[queries])
        shares.append((to_query, to_key, torch.einsum("hgqk,qhgd->khd", weights, arriving)))
    return tuple(torch.cat(parts).to(query.dtype) for parts in zip(*shares, strict=True))


@contextmanager
def flash_attention():
    """As CPU kernels of torch's own operators, so that their real signatures and derivative are used."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", _forward, "CPU")
        library.impl("_flash_attention_backward", _backward, "CPU")
        yield


class Recording(TorchDispatchMode):
    """Notes each operator with its tensors, and refuses those for which a host would wait for its GPU."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        masks = [item for item in tree_leaves(arguments[1:2]) if getattr(item, "dtype", None) == torch.bool]
        by_value = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        assert not (masks if operator.__name__.startswith("index") else by_value), f"{operator} waits for the GPU"
        result = operator(*arguments, **options or {})
        self.calls.append((operator, arguments, options or {}, result))
        return result


@contextmanager
def no_host_sync():
    with Recording() as recording, mock.patch.object(torch.Tensor, "tolist", side_effect=AssertionError("tolist")):
        yield recording


def run_without_sync(step):
    with no_host_sync():
        step()


def capture(step):
    """Like a graph, it repeats the operators on the same memory, and no Python. Its first run is made early."""
    with no_host_sync() as recording:
        step()
    runs = []

    def replay():
        for operator, arguments, options, result in recording.calls if runs else ():
            for old, new in zip(tree_leaves(result), tree_leaves(operator(*arguments, **options)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)
        runs.append(True)

    return replay
