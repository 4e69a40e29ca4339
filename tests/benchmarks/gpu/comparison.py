"""One size of model: each stage on both sides, timed."""

import gc
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

from packtrain.distributed import hardware
from packtrain.models.backbone import Backbone
from tests.benchmarks.gpu import fast, plain
from tests.benchmarks.gpu.work import SHAPES, Work, save_model

STAGES = ("sft", "reward", "decoding", "ppo")
DEVICE, DTYPE = hardware.device(), hardware.resolve_dtype("auto")
ON_GPU = DEVICE.type == "cuda"


class Timing(NamedTuple):
    seconds: float
    peak_gib: float | None


def clock():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def timed(step, steps):
    """The median, after one step that warms up."""
    gc.collect()
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    seconds = []
    for _ in range(1 + steps):
        started = clock()
        step()
        seconds.append(clock() - started)
    return Timing(median(seconds[1:]), torch.cuda.max_memory_reserved() / 2**30 if ON_GPU else None)


def copy_bandwidth():
    """Bytes a second, read and written."""
    source = torch.ones(2**31 if ON_GPU else 2**24, dtype=torch.uint8, device=DEVICE)
    target = torch.empty_like(source)
    return 2 * len(source) / timed(lambda: target.copy_(source), 10).seconds


def decoded_bytes(sizes, work):
    """Each step must read the weights, and each sequence's cache."""
    weights = sizes.num_layers * sizes.layer_params + sizes.hidden_size * sizes.vocab_size
    steps = work.sampling.max_new_tokens
    cached = sum(len(prompt) + steps / 2 for prompt in work.decoding)
    return DTYPE.itemsize * steps * (weights + cached * 2 * sizes.num_layers * sizes.num_kv_heads * sizes.head_dim)


def time_ours(stage, folder, work, steps):
    backbone = Backbone(folder, "auto")
    timing = timed(getattr(fast, stage)(backbone, folder, work), steps)
    return timing, backbone.flop_counter.flops / (1 + steps), backbone.dims


def time_plain(stage, folder, work, steps):
    try:
        return timed(getattr(plain, stage)(plain.Model(folder, DEVICE, DTYPE), work), steps)
    except torch.OutOfMemoryError:
        return None


def compare(stage, folder, work, steps, bandwidth):
    gc.collect()  # the last stage's model, which would count as memory in use
    ours, operations, sizes = time_ours(stage, folder, work, steps)
    gc.collect()
    theirs, peak = time_plain(stage, folder, work, steps), hardware.peak_teraflops()

    def describe(timing):
        teraflops = operations / timing.seconds / 1e12
        use = f"MFU {teraflops / peak:.1%}" if peak else f"{teraflops:.3g} TFLOP/s"
        if stage == "decoding":
            use += f", {decoded_bytes(sizes, work) / timing.seconds / bandwidth:.0%} of the bandwidth"
        memory = f", {timing.peak_gib:.1f} GiB" if timing.peak_gib else ""
        return f"{work.tokens(stage) / timing.seconds:,.0f} tokens/s, {use}{memory}"

    against = f"{describe(theirs)};  {theirs.seconds / ours.seconds:.2f}x" if theirs else "out of memory"
    print(f"  {stage:<9}{describe(ours)};  plain: {against}", flush=True)


def compare_size(size, stages, steps):
    bandwidth, work = copy_bandwidth(), Work(SHAPES[size], shrink=16 if size == "tiny" else 1)
    device = torch.cuda.get_device_name() if ON_GPU else "CPU"
    print(f"{size} on {device}, {DTYPE}; a copy moves {bandwidth / 1e9:,.0f} GB/s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        save_model(SHAPES[size], folder, DEVICE)
        for stage in stages:
            compare(stage, Path(folder), work, steps, bandwidth)
