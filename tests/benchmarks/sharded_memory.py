"""The most memory of its own that a rank holds while it loads a model and takes a training step."""

import tempfile
import threading
import time
from pathlib import Path

import psutil
import torch

from packtrain import process
from packtrain.config.sections import LoraConfig
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.training.methods import sft
from tests import tiny
from tests.rank_group import RankGroup

SIZES = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 24, "head_dim": 192}


def peak_gain(folder):
    """Mapped files are left out: all ranks share their pages, and the kernel takes them back at will."""

    def private():
        memory = psutil.Process().memory_info()
        return memory.rss - memory.shared

    def watch():
        while True:
            seen.append(private())
            time.sleep(0.005)

    process.tune_memory()
    seen = [private()]
    threading.Thread(target=watch, daemon=True).start()
    sft.backward(Policy.new(Backbone(folder, "float32"), LoraConfig(), 0), tiny.random_examples(4))
    return max(seen) - seen[0]


def main():
    process.quiet_libraries()
    process.forbid_downloaded_code()
    with tempfile.TemporaryDirectory() as scratch:
        folder = tiny.save_model("llama", Path(scratch), torch.bfloat16, initializer_range=0.02, **SIZES)
        weights = 2 * (folder / "model.safetensors").stat().st_size
        print(f"The weights take {weights / 1e9:.2f} GB in float32.")
        for count, shard in ((2, "never"), (2, "always"), (4, "always")):
            with RankGroup(count) as group:
                peak = max(group.run(peak_gain, folder, shard=shard, seconds=1200))
            print(f"{count} ranks, shard {shard}: {peak / 1e9:.2f} GB each, {peak / weights:.0%} of the weights")


if __name__ == "__main__":
    main()
