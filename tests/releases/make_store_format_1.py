"""How `store-format-1.tar.xz` and `store-format-1.json` were made: by the first release, through its command line.

    mkdir /tmp/checkout && git archive 4b56965 | tar -x -C /tmp/checkout
    python tests/releases/make_store_format_1.py /tmp/checkout

They stand for what users have, so a test that fails on them is never mended by making them again.
"""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import torch
import transformers as hf
import yaml

HERE = Path(__file__).resolve().parent
HOME = Path("/tmp/release-1")  # a store holds the paths that it was made with
FIT = {"batch_size": 16, "learning_rate": 5e-3, "held_out": 64}
RECIPE = {
    "name": "help-desk",
    "model": "base",
    "max_length": 64,
    "precision": "float32",
    "checkpoint_every": 2,
    "data": [{"uri": "replies.jsonl", "use": ["sft"]}, {"uri": "pairs.jsonl", "use": ["reward", "ppo"]}],
    "lora": {"rank": 4, "alpha": 16},
    "sft": FIT | {"max_steps": 10, "learning_rate": 1e-3},
    "reward": FIT | {"max_steps": 30},
    "ppo": {"max_steps": 5, "batch_size": 32, "learning_rate": 2e-3, "max_new_tokens": 24, "kl": 0.2},
    "evaluate": {"prompts": 150},
}
FLIPPED = "data=[{uri: replies.jsonl, use: [sft]}, {uri: flipped.jsonl, use: [reward, ppo]}]"
PACKTRAIN = [sys.executable, "-P", "-c", "from packtrain_pipelines.cli import app; app()"]


def use_release(checkout):
    """Here, and in the processes of the command and its steps."""
    sys.path[:0] = [str(checkout / part) for part in ("components", "pipelines", ".")]
    os.environ.update(PYTHONPATH=os.pathsep.join(sys.path[:2]), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    where = "import packtrain, packtrain_pipelines as p; print(packtrain.__file__); print(p.__file__)"
    for file in subprocess.check_output([sys.executable, "-P", "-c", where], text=True).splitlines():
        assert Path(file).is_relative_to(checkout), file


def rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def write_inputs():
    from examples.demo_data import write_demo_data
    from tests import tiny

    write_demo_data(Path(), replies=500, pairs=1600)
    flipped = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in rows("pairs.jsonl")]
    Path("flipped.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in flipped))
    Path("help-desk.yaml").write_text(yaml.safe_dump(RECIPE))

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "head_dim": 8}
    config = tiny.config("llama", initializer_range=0.05, tie_word_embeddings=True, **sizes)
    model, tokenizer, rng = hf.AutoModelForCausalLM.from_config(config), tiny.byte_tokenizer(), random.Random(0)
    texts = [f"Question: {row['prompt']}\n\nAnswer: {row['completion']}{tiny.END}" for row in rows("replies.jsonl")]
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for name, steps in {"production": 450, "base": 50}.items():
        for _ in range(steps):
            batch = tokenizer(rng.sample(texts, 16), padding=True, return_tensors="pt")
            model(**batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)


def packtrain(*arguments):
    return json.loads(subprocess.check_output([*PACKTRAIN, *map(str, arguments), "--json"]))


def run(verdict, *settings):
    summary = packtrain("run", "help-desk.yaml", *(f"--set={setting}" for setting in settings))
    assert summary["steps"]["promote"]["metrics"]["verdict"] == verdict, summary["steps"]["promote"]
    return summary


def killed_run():
    """All its processes at once, as when a machine is lost, so that it has no summary."""
    command = [*PACKTRAIN, "run", "help-desk.yaml", "--set=ppo.max_steps=1000", "--set=checkpoint_every=20"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not any(Path("packtrain-store").glob("artifacts/ppo/*/checkpoints/**/*.*")):
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(0.3)
        os.killpg(process.pid, 9)
    return max(folder.name for folder in Path("packtrain-store/runs").iterdir())


def checksums(folder):
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(Path(folder).iterdir())}


def sure_answers(folder, count=3):
    """Where each token leads the next best so far that neither rounding nor the sampler's seed can change it."""
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)

    def least_lead(prompt):
        ids = tokenizer(f"Question: {prompt}\n\nAnswer:", return_tensors="pt")
        made = model.generate(
            **ids, do_sample=False, max_new_tokens=24, output_logits=True, return_dict_in_generate=True
        )
        best, second = torch.cat(made.logits).topk(2).values.T
        return (best - second).min().item()

    leads = {row["prompt"]: least_lead(row["prompt"]) for row in rows("pairs.jsonl")[:150]}
    prompts = sorted(leads, key=leads.get)[-count:]
    assert leads[prompts[0]] > 0.15, leads[prompts[0]]  # 15 nats at this temperature
    flags = ["--temperature=0.01", "--max-new-tokens=24", "--precision=float32"]
    return {row["prompt"]: row["text"] for row in packtrain("generate", folder, *prompts, *flags)["answers"]}


def fill_store():
    packtrain("models", "import", "help-desk", "./production")
    run("promoted")
    run("promoted", "seed=1", "ppo.max_steps=16")
    packtrain("models", "rollback", "help-desk")
    unfinished = killed_run()
    refused = run("refused", FLIPPED)
    return {"unfinished": unfinished, "refused": refused["run"]}, refused["steps"]["merge-ppo"]["uri"]


def record(runs, refused_model):
    (listed,) = packtrain("models", "list")["models"]
    folders = {number: packtrain("models", "pull", "help-desk", number)["path"] for number in ("1", "2", "3")}
    models = {
        name: {"files": checksums(folder), "answers": sure_answers(folder)}
        for name, folder in (folders | {"refused": refused_model}).items()
    }
    expected = {"store": str(HOME / "packtrain-store"), "runs": runs, "list": listed, "models": models}
    (HERE / "store-format-1.json").write_text(json.dumps(expected, indent=2) + "\n")


def pack():
    def ownerless(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(HERE / "store-format-1.tar.xz", "w:xz", preset=9) as archive:
        for name in ("packtrain-store", "base", "help-desk.yaml", "replies.jsonl", "pairs.jsonl", "flipped.jsonl"):
            archive.add(name, filter=ownerless)


if __name__ == "__main__":
    use_release(Path(sys.argv[1]).resolve())
    HOME.mkdir()
    os.chdir(HOME)
    write_inputs()
    record(*fill_store())
    pack()
    shutil.rmtree(HOME)
