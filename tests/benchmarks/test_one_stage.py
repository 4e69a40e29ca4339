"""That packtrain's side of `make bench` runs, and counts its work as TRL's side must."""

import json

import pytest

from tests import plain
from tests.benchmarks import one_stage, workloads
from tests.benchmarks.workloads import JOBS, work_of

ROWS = [{"prompt": "Why" + "?" * (n // 2), "chosen": " Yes.", "rejected": " No" + "!" * n} for n in range(8)]


@pytest.mark.parametrize("name", ["sft", "reward", "dpo", "ppo", "group"])
def test_a_job_counts_its_timed_work_and_adapts_every_linear_layer(name, llama, tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "ANSWER_TOKENS", 3)
    (data := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    job, model = JOBS[name]._replace(batch=4, steps=2), plain.load(llama)
    tokenizer = one_stage.Template.load(llama, "plain").tokenizer
    timed, sides = ROWS[4:], ["chosen"] if name == "sft" else ["chosen", "rejected"]
    texts = {"ppo": [row["prompt"] for row in ROWS[::2]], "group": ["Why?"] * 4}.get(name) or [
        row["prompt"] + row[side] + tokenizer.eos_token for row in timed for side in sides
    ]
    matrices = [weight for weight in model.model.layers.parameters() if weight.ndim == 2]
    adapter, head = sum(16 * sum(weight.shape) for weight in matrices), model.config.hidden_size
    each_step = {"reward": adapter + head, "ppo": 2 * (2 * adapter + head), "group": 2 * adapter}.get(name, adapter)
    assert work_of(job, one_stage.measure(job, data, "float32", str(llama))) == {
        "examples": 4,
        "tokens": sum(len(tokenizer.encode(text)) for text in texts),
        "generated": 12 if name in ("ppo", "group") else 0,
        "weight_updates": 2 * each_step,
    }
