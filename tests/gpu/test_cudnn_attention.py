"""cuDNN's attention against plain attention: on a CPU with stand-ins, and on a GPU that it suits."""

import random
import threading
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from packtrain.distributed import hardware
from packtrain.models.backbone import Backbone
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.engine.token_budget import TokenBudget
from packtrain.models.ops import attention_cudnn
from packtrain.models.ops.attention import SdpaAttention, Segments
from packtrain.models.ops.attention_cudnn import CudnnAttention, padded_length, suits_cudnn
from packtrain.types import Example
from tests import tiny
from tests.gpu import cudnn_stand_in, stand_ins

CPU, GPU, META = map(torch.device, ("cpu", "cuda", "meta"))
FORWARD, BACKWARD = "_scaled_dot_product_cudnn_attention", "_scaled_dot_product_cudnn_attention_backward"
FLASH = "_flash_attention_forward"
needs_hopper = pytest.mark.skipif(
    not (torch.cuda.is_available() and suits_cudnn(GPU, torch.bfloat16, 64)), reason="there is no H100 or newer"
)


@pytest.fixture(autouse=True)
def plans():
    with stand_ins.flash_attention(), cudnn_stand_in.cudnn_attention() as built:
        yield built


@pytest.fixture(params=[CPU, pytest.param(GPU, marks=needs_hopper)], ids=["simulated", "cuda"])
def device(request):
    return request.param


class Calls(TorchDispatchMode):
    """Notes the name and the arguments of each operator that is not a view."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        if not operator.is_view:
            self.seen.append((operator.overloadpacket.__name__, arguments))
        return operator(*arguments, **options or {})

    def to(self, name):
        return [arguments for called, arguments in self.seen if called == name]


def segments_of(lengths, device):
    """A tuple is a prompt and its answers."""
    parts = [each if isinstance(each, tuple) else (each,) for each in lengths]
    return Segments([Example([0] * prompt, [[0] * n for n in answers]) for prompt, *answers in parts], device)


def at_any_length(segments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention_cudnn, "MIN_LENGTH", 1)
        patch.setattr(attention_cudnn, "COPY_COST", -1e9)
        return CudnnAttention(segments)


def projections(segments, heads=(4, 2, 2), head_dim=64):
    """Slices of one tensor, as the fused forward has them."""
    joined = torch.randn(sum(segments.query_lens), sum(heads), head_dim, generator=torch.Generator().manual_seed(0))
    return joined.to(segments.device, torch.bfloat16).requires_grad_().split(heads, dim=1)


def results(attention, qkv, window=None, arrange=torch.clone):
    output = attention(0, *qkv, 0.2, window)
    gradient = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(output)
    return output, *torch.autograd.grad(output, qkv, arrange(gradient))


def assert_plain(found, lengths, qkv, window=None):
    """Token by token, so that a few wrong ones at a segment's edge cannot hide."""
    exact = [part.detach().cpu().float().requires_grad_() for part in qkv]
    for ours, plain in zip(found, results(SdpaAttention(segments_of(lengths, CPU)), exact, window), strict=True):
        error, size = (part.flatten(1).norm(dim=1) for part in (ours.cpu().float() - plain, plain))
        assert (error <= 0.03 * (size + size.mean())).all()


@pytest.mark.parametrize(
    ("lengths", "window", "cudnn_calls", "flash_calls"),
    [
        ([7], None, 1, 0),
        ([256], None, 1, 0),
        ([256, 256], None, 1, 0),
        ([256, 1, 300], None, 3, 0),
        ([5, (200, 3, 90), (4, 2, 2)], None, 3, 2),
        ([(20, 30, 9)], 20, 1, 1),  # the window holds the prompt, but not its answers
        ([20, 21], 20, 0, 1),
    ],
)
def test_it_equals_plain_attention(device, lengths, window, cudnn_calls, flash_calls):
    segments = segments_of(lengths, device)
    qkv = projections(segments)
    with Calls() as calls:
        found = results(at_any_length(segments), qkv, window)
    assert [len(calls.to(name)) for name in (FORWARD, BACKWARD, FLASH)] == [cudnn_calls, cudnn_calls, flash_calls]
    assert_plain(found, lengths, qkv, window)


@pytest.mark.parametrize(("lengths", "heads"), [([2048], (2, 1, 1)), ([3, 9, 2300, 40], (1, 1, 1))])
def test_long_segments_reach_it_unasked(device, lengths, heads):
    segments = segments_of(lengths, device)
    qkv = projections(segments, heads, head_dim=128)
    with Calls() as calls:
        found = results(CudnnAttention(segments), qkv)
    assert len(calls.to(FORWARD)) == 1
    assert_plain(found, lengths, qkv)


def heads_first(tensor):
    return tensor.transpose(0, 1).contiguous().transpose(0, 1)


def misaligned(tensor):
    return torch.nn.functional.pad(tensor.flatten(1), (1, 0))[:, 1:].view_as(tensor)


@pytest.mark.parametrize("lengths", [[256], [100]])
def test_layouts_of_inputs_and_gradients_may_change_between_calls(device, lengths):
    segments = segments_of(lengths, device)
    for inputs, gradient in [(torch.clone, torch.clone), (heads_first, heads_first), (misaligned, torch.clone)]:
        qkv = [inputs(part) for part in projections(segments)]
        assert_plain(results(at_any_length(segments), qkv, arrange=gradient), lengths, qkv)


def test_it_can_be_recomputed(device):
    segments = segments_of([9, (5, 2, 3)], device)
    qkv = projections(segments)
    attention = partial(checkpoint, at_any_length(segments), use_reentrant=False)
    assert_plain(results(attention, qkv), [9, (5, 2, 3)], qkv)


def calls_without_values(lengths):
    """Forward and backward at Llama 3 8B's sizes, through torch's own rules for the operators' shapes."""
    segments = segments_of(lengths, META)
    joined = torch.empty(sum(segments.query_lens), 48, 128, dtype=torch.bfloat16, device=META, requires_grad=True)
    qkv, attention = joined.split([32, 8, 8], dim=1), CudnnAttention(segments)
    gradient = torch.empty_like(qkv[0])
    with Calls() as calls:
        torch.autograd.grad(attention(0, *qkv, 0.1, None), qkv, gradient)
    return calls


@pytest.mark.parametrize("lengths", [[4096], [4096] * 3])
def test_whole_lengths_are_never_copied(lengths):
    assert [name for name, _ in calls_without_values(lengths).seen] == [FORWARD, BACKWARD]


@pytest.mark.parametrize("lengths", [[2047], [2049], [4096, *[100] * 100], [(10, 4096, 4096)]])
def test_flash_attention_keeps_what_would_gain_nothing(lengths):
    calls = calls_without_values(lengths)
    assert (len(calls.to(FORWARD)), len(calls.to(FLASH))) == (0, 1)


def test_random_batches_need_few_plans():
    rng = random.Random(0)
    batches = [[rng.randint(1500, 4096) for _ in range(rng.randint(1, 4))] for _ in range(100)]
    calls = [arguments[:3] for lengths in batches for arguments in calls_without_values(lengths).to(FORWARD)]
    assert len(calls) > 100
    assert len({tuple((part.shape, part.stride()) for part in qkv) for qkv in calls}) <= 9


def test_padding_is_whole_tiles_and_at_most_an_eighth():
    padded = {length: padded_length(length) for length in range(2048, 32769)}
    assert all(length <= size <= length * 9 / 8 and size % 256 == 0 for length, size in padded.items())
    assert len(set(padded.values())) == 1 + 4 * 8


@pytest.mark.parametrize("stage", ["forward", "backward"])
@pytest.mark.parametrize(("error", "goes_on"), [(RuntimeError("no plan"), False), (torch.OutOfMemoryError(), True)])
def test_work_on_which_cudnn_fails_is_done_again_without_it_and_reported(monkeypatch, stage, error, goes_on):
    right, errors, reported = getattr(cudnn_stand_in, stage), [error], []

    def fail_once(*arguments, **options):
        if errors:
            raise errors.pop()
        return right(*arguments, **options)

    def attempt():
        calls.seen.clear()
        return results(at_any_length(segments), qkv)

    monkeypatch.setattr(attention_cudnn, "_failed", threading.Event())
    monkeypatch.setattr(attention_cudnn, "report_slowdowns", reported.extend)
    monkeypatch.setattr(cudnn_stand_in, stage, fail_once)
    segments = segments_of([4], CPU)
    qkv = projections(segments)
    with Calls() as calls:
        found = TokenBudget(100, 100, 100).retry_on_oom(attempt)
    assert_plain(found, [4], qkv)
    assert not errors and bool(calls.to(FORWARD)) == goes_on
    assert [each.path for each in reported] == ([] if goes_on else ["cudnn"])


def test_the_devices_and_models_that_it_suits(monkeypatch):
    def suits(capability, dtype=torch.bfloat16, head_dim=128, hip=None, device=GPU):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _device: capability)
        monkeypatch.setattr(torch.version, "hip", hip)
        return suits_cudnn(device, dtype, head_dim)

    assert suits((9, 0)) and suits((10, 0), head_dim=64)
    assert not any([suits((8, 0)), suits((12, 0)), suits((9, 4), hip="7.0"), suits((9, 0), device=CPU)])
    assert not any([suits((9, 0), dtype=torch.float32), suits((9, 0), head_dim=80)])


@pytest.mark.parametrize("fault", [None, "forward", "backward"])
def test_the_self_check_reaches_it_and_turns_it_off_if_it_is_wrong(tmp_path, monkeypatch, capsys, plans, fault):
    monkeypatch.setattr(hardware, "device", lambda: CPU)
    monkeypatch.setattr(Engine, "device_paths", [FastPath.FLASH, FastPath.CUDNN])
    monkeypatch.setattr(attention_cudnn, "MIN_LENGTH", 256)
    monkeypatch.setattr(attention_cudnn, "COPY_COST", 0)
    if fault:
        right = getattr(attention_cudnn._Causal, fault)
        doubled = {
            "forward": lambda *given: 2 * right(*given),
            "backward": lambda ctx, gradient: right(ctx, 2 * gradient),
        }
        monkeypatch.setattr(attention_cudnn._Causal, fault, doubled[fault])
    engine = Backbone(tiny.save_model("llama", tmp_path, torch.bfloat16, head_dim=64), "bfloat16").engine
    assert plans and FastPath.FLASH in engine.paths
    assert isinstance(engine.attention(segments_of([256], CPU)), CudnnAttention) == (not fault)
    assert ("self-check of cuDNN attention failed (its" in capsys.readouterr().err) == bool(fault)
