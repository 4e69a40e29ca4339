"""A merge's peak resident memory, mapped files included, for a random model and one with ten times its layers.

Each is measured in a fresh process, beside peft's `merge_and_unload` on the model in its own number format.
"""

# ruff: noqa: E402
import argparse
import multiprocessing
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from packtrain import process

process.forbid_downloaded_code()
process.quiet_libraries()

import torch
import transformers as hf
from peft import LoraConfig, PeftModel, get_peft_model

from packtrain.models import full_finetune
from packtrain.models.export.merge_lora import merge

DEEPER, MOST_GROWTH = 10, 1.2
PROBE = list(range(32))
WIDTHS = {  # a layer is about 90 MB in bfloat16
    "llama": {"intermediate_size": 5632},
    # Every token takes every expert, or rounding could change a router's choice, and the merge would be refused.
    "mixtral": {"intermediate_size": 1408, "num_local_experts": 4, "num_experts_per_tok": 4},
}


def make(folder, layers, options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 2048, "num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": options.vocabulary}
    config = hf.AutoConfig.for_model(options.family, num_hidden_layers=layers, **sizes, **WIDTHS[options.family])
    model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if options.bin:
        config.save_pretrained(folder / "base")
        torch.save(model.state_dict(), folder / "base/pytorch_model.bin")
    else:
        model.save_pretrained(folder / "base")
    size = sum(weight.nbytes for weight in model.parameters())
    if options.full:
        (folder / "trained").mkdir()
        for weight in model.float().parameters():
            weight.data *= 1.001
        full_finetune.save_weights(model, folder / "trained")
    else:
        lora = LoraConfig(r=16, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
        get_peft_model(model, lora).save_pretrained(folder / "trained")
    return size


def ours(folder):
    merge(folder / "base", folder / "trained", folder / "merged", PROBE)


def peft(folder):
    model = hf.AutoModelForCausalLM.from_pretrained(folder / "base", dtype="auto")
    PeftModel.from_pretrained(model, folder / "trained").merge_and_unload().save_pretrained(folder / "merged")


def resident(figure):
    """Not `getrusage`, whose peak a process inherits from its parent."""
    return 1024 * int(re.search(rf"{figure}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(side, folder):
    process.tune_memory()
    idle, started = resident("VmRSS"), time.perf_counter()
    side(folder)
    seconds = time.perf_counter() - started
    shutil.rmtree(folder / "merged")
    return idle, resident("VmHWM"), seconds


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peaks_at(layers, options):
    peaks = {}
    with tempfile.TemporaryDirectory(prefix="packtrain-") as scratch:
        size = in_fresh_process(make, Path(scratch), layers, options)
        for side in (ours,) if options.full else (ours, peft):
            idle, peaks[side], seconds = in_fresh_process(measure, side, Path(scratch))
            print(
                f"{side.__name__}: {layers} layers, {size / 1e9:.2f} GB of weights: "
                f"peak {peaks[side] / 1e9:.2f} GB ({idle / 1e9:.2f} before it starts), {seconds:.0f} s",
                flush=True,
            )
    return peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4, help="of the smaller model")
    parser.add_argument("--vocabulary", type=int, default=32_000)
    parser.add_argument("--family", choices=WIDTHS, default="llama")
    parser.add_argument("--bin", action="store_true", help="store the base as pytorch_model.bin")
    parser.add_argument("--full", action="store_true", help="merge a full fine-tuning, for which peft has no part")
    options = parser.parse_args()
    shallow, deep = (peaks_at(layers, options) for layers in (options.layers, DEEPER * options.layers))
    for side in shallow:
        print(f"{side.__name__}: {deep[side] / shallow[side]:.2f} times the memory for {DEEPER} times the layers")
    if peft in deep:
        print(f"ours takes {deep[ours] / deep[peft]:.2f} of peft's memory for the deeper model")
    return int(deep[ours] > MOST_GROWTH * shallow[ours])


if __name__ == "__main__":
    sys.exit(main())
