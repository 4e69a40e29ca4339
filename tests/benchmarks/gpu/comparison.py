"""One size of model: each stage on both sides, timed."""

import gc
import math
import time
import traceback
from statistics import median

import torch

from packtrain.distributed import hardware
from packtrain.errors import first_line, is_out_of_memory
from packtrain.models.backbone import Backbone
from tests.benchmarks.gpu import fast, plain, results
from tests.benchmarks.gpu.work import SHAPES, Work, random_model

DEVICE, DTYPE = hardware.device(), hardware.resolve_dtype("auto")
ON_GPU = DEVICE.type == "cuda"
SHRINK = 32  # the tiny size's lengths, and a rehearsal's, are this many times shorter


def clock():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def free_memory():
    gc.collect()  # the last model, which would count as memory in use
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def timed(step, steps, enough_seconds):
    """The median, after one step that warms up. The loss is that first step's: in SFT, both sides' should agree."""
    free_memory()
    loss, seconds = step(), []
    if loss is not None and not math.isfinite(loss):
        raise ArithmeticError("the loss is not finite")
    while not seconds or (len(seconds) < steps and sum(seconds) < enough_seconds):
        started = clock()
        step()
        seconds.append(clock() - started)
    return {
        "seconds": median(seconds),
        "step_seconds": seconds,
        "loss": None if loss is None else float(loss),
        "peak_gib": torch.cuda.max_memory_reserved() / 2**30 if ON_GPU else None,
    }


def copy_bandwidth(size):
    """Bytes a second, read and written."""
    source = torch.ones(2**24 if size == "tiny" else 2**31, dtype=torch.uint8, device=DEVICE)
    target = torch.empty_like(source)

    def copy():
        target.copy_(source)

    return 2 * len(source) / timed(copy, 10, math.inf)["seconds"]


def decoded_bytes(dims, work):
    """Each step must read the weights, and each sequence's cache."""
    weights = dims.num_layers * dims.layer_params + dims.hidden_size * dims.vocab_size
    steps = work.sampling.max_new_tokens
    cached = sum(len(prompt) + steps / 2 for prompt in work.decoding)
    return DTYPE.itemsize * steps * (weights + cached * dims.num_layers * dims.kv_size)


def set_up_ours(stage, folder, work):
    backbone = Backbone(folder, "auto", frozen=stage != "full")
    return backbone, getattr(fast, stage)(backbone, folder, work)


def time_ours(stage, folder, work, limits):
    backbone, step = set_up_ours(stage, folder, work)
    timing = timed(step, *limits)
    return timing | {
        "flops": backbone.flop_counter.flops / (1 + len(timing["step_seconds"])),
        "bytes": decoded_bytes(backbone.dims, work) if stage == "decoding" else None,
        "fast_paths": sorted(path.name.lower() for path in backbone.engine.paths),
    }


def time_plain(stage, folder, work, limits):
    """With the largest micro-batch that fits."""
    model = plain.Model(folder, DEVICE, DTYPE, stage)
    step = getattr(plain, stage)(model, work)
    while True:
        try:
            return timed(step, *limits) | {"micro_batch": model.micro_batch, "checkpointing": model.checkpointing}
        except torch.OutOfMemoryError:
            if not model.use_less_memory():
                raise


def attempt(measure, *arguments):
    free_memory()
    try:
        return measure(*arguments)
    except Exception as error:  # the other stages are still worth their time
        traceback.print_exc()
        cause = f"{type(error).__name__}: {first_line(error)}"
        return {"error": results.OUT_OF_MEMORY if is_out_of_memory(error) else cause}


def rates(seconds, tokens, needed, bandwidth):
    """Both sides are credited with the FLOPs and bytes that the result needs, as our side counted them."""
    flops, moved, peak = needed.get("flops"), needed.get("bytes"), hardware.peak_teraflops()
    return {
        "tokens_per_second": tokens / seconds,
        "mfu": flops / seconds / 1e12 / peak if flops and peak else None,
        "bandwidth_share": moved / seconds / bandwidth if moved else None,
    }


def compare(size, stage, folder, work, limits, bandwidth, file):
    found = []
    for side, measure in zip(results.SIDES, (time_ours, time_plain), strict=True):
        result = {"size": size, "stage": stage, "side": side} | attempt(measure, stage, folder, work, limits)
        found.append(result)
        if "seconds" in result:
            result |= rates(result["seconds"], work.tokens(stage), found[0], bandwidth)
        results.append(file, result)
    print(*results.table_rows(found), flush=True)
    return not any(map(results.has_failed, found))


def compare_size(size, stages, steps, enough_seconds, file):
    """Tell whether every stage ran."""
    bandwidth, work = copy_bandwidth(size), Work(SHAPES[size], shrink=SHRINK if size == "tiny" else 1)
    device = torch.cuda.get_device_name() if ON_GPU else "CPU"
    print(f"{size} on {device}, {DTYPE}; a copy moves {bandwidth / 1e9:,.0f} GB/s\n\n{results.HEADER}", flush=True)
    with random_model(SHAPES[size], DEVICE) as folder:
        ran = [compare(size, stage, folder, work, (steps, enough_seconds), bandwidth, file) for stage in stages]
    return all(ran)


def rehearse(size, stages):
    """Have our kernels compiled, on two layers of this width. That takes a CPU's time, and little of the GPU's."""
    shape = SHAPES[size]._replace(num_hidden_layers=2)
    work = Work(shape, SHRINK)
    with random_model(shape, DEVICE) as folder:
        for stage in ("sft", "full", "decoding"):
            if stage in stages:
                attempt(lambda name: set_up_ours(name, folder, work)[1](), stage)
    free_memory()
