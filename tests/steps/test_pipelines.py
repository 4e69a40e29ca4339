"""The pipelines other than the plain StackLLaMA one, from their plan to their last step."""

import json
import shutil
import sys
import weakref
from collections import defaultdict
from pathlib import Path

import pytest

from packtrain.models.backbone import Backbone
from packtrain.models.classifier import Classifier
from tests import plain, runs, tiny

BRIEF = ("ppo={max_steps: 2, batch_size: 4}", "evaluate.prompts=6")
WARMTH = """from examples.demo_data import WARM

def score(prompts, answers):
    return [sum(phrase in answer for phrases in WARM for phrase in phrases) for answer in answers]
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Shared, so that the SFT model and the judge are trained once."""
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def run(tiny_recipe, store, request):
    name = f"name={request.node.originalname[:60]}"
    return lambda *settings, **options: runs.run(tiny_recipe, store, name, *settings, **options)


class Loads:
    """Notes, for each step, the models that are in memory as one more is loaded, and the classifiers' precisions."""

    def __init__(self, monkeypatch):
        self.held, self.precisions, self._alive = defaultdict(list), set(), weakref.WeakKeyDictionary()
        for kind in (Backbone, Classifier):
            monkeypatch.setattr(kind, "__init__", self._noting(kind, kind.__init__))

    def start(self, step):
        self._step = step
        self._alive.clear()

    def _noting(self, kind, load):
        def noted(model, *arguments):
            self._alive[model] = kind
            self.held[self._step].append(list(self._alive.values()))
            self.precisions.update(arguments[2:] if kind is Classifier else ())
            load(model, *arguments)

        return noted


@pytest.fixture
def reward_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        sys.modules.pop("my_reward", None)
        (tmp_path / "my_reward.py").write_text(text)

    return write


def test_dpo_learns_and_is_promoted(run):
    summary = run(
        "pipeline=dpo", "dpo={max_steps: 30, batch_size: 16, learning_rate: 1e-3}", "evaluate.max_new_tokens=24"
    )
    assert " ".join(summary["steps"]) == "plan prepare sft merge-sft judge dpo merge-dpo evaluate promote"
    assert runs.decision(summary)["promoted"] and summary["steps"]["dpo"]["metrics"]["accuracy"] > 0.9
    assert (
        json.loads((Path(runs.decision(summary)["uri"]) / "generation_config.json").read_text())["max_new_tokens"] == 24
    )
    assert "DPO loss" in Path(summary["report"]).read_text()


def as_thumbs(demo_data, file, keep=lambda up: True):
    """One answer to each prompt, so that no two make a pair. A third of the thumbs are down."""
    pairs = map(json.loads, (demo_data / "pairs.jsonl").read_text().splitlines())
    rows = [
        {"prompt": pair["prompt"], "completion": pair["chosen" if n % 3 else "rejected"], "label": n % 3 > 0}
        for n, pair in enumerate(pairs)
    ]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows if keep(row["label"])))
    return f"data=[{{uri: {demo_data}/replies.jsonl, use: [sft]}}, {{uri: {file}, use: [kto]}}]"


def test_kto_and_its_judge_learn_from_thumbs_and_it_is_promoted(run, demo_data, tmp_path):
    data = as_thumbs(demo_data, tmp_path / "thumbs.jsonl")
    summary = run(
        "pipeline=kto", data, "kto={max_steps: 60, batch_size: 16, learning_rate: 1e-3}", "evaluate.max_new_tokens=24"
    )
    assert " ".join(summary["steps"]) == "plan prepare sft merge-sft judge kto merge-kto evaluate promote"
    assert runs.decision(summary)["promoted"]
    assert all(summary["steps"][step]["metrics"]["accuracy"] > 0.9 for step in ("kto", "judge"))
    report = Path(summary["report"]).read_text()
    assert "KTO loss" in report and "kto, thumbs" in report
    assert all(f"<td>{summary['steps'][step]['metrics']['thumbs']} thumbs</td>" in report for step in ("kto", "judge"))


def test_thumbs_of_one_kind_are_refused_and_pipelines_that_need_pairs_name_kto(run, demo_data, tmp_path):
    short = "evaluate.max_new_tokens=24"
    only_up = run("pipeline=kto", short, as_thumbs(demo_data, tmp_path / "up.jsonl", keep=bool))
    assert "`kto` is left with no thumbs down to train on" in only_up["error"]
    assert "set `pipeline: kto`" in run("pipeline=dpo", short, as_thumbs(demo_data, tmp_path / "thumbs.jsonl"))["error"]


@pytest.mark.parametrize("advantage", ["gae", "group"])
def test_a_function_takes_the_reward_models_place(run, reward_module, advantage):
    reward_module(f"import torch; torch.set_grad_enabled(False)\n{WARMTH}" if advantage == "gae" else WARMTH)
    summary = run("reward.function=my_reward:score", f"ppo.advantage={advantage}", f"name={advantage}", "ppo.kl=0.05")
    ppo = summary["steps"]["ppo"]["metrics"]
    assert runs.decision(summary)["promoted"] and "reward" not in summary["steps"]
    assert ppo["reward_after"] > ppo["reward_before"] and ppo["episodes"] == 12 * 32 * (
        4 if advantage == "group" else 1
    )


def test_a_changed_function_trains_again(run, reward_module):
    settings = ("reward.function=my_reward:score", "promote=manual", *BRIEF)
    reward_module(WARMTH)
    assert "ppo" in runs.worked(run(*settings)) and "ppo" not in runs.worked(run(*settings))
    reward_module(WARMTH.replace("[sum", "[2 * sum"))
    assert runs.worked(run(*settings)) == ["ppo", "merge-ppo", "evaluate"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cannot be called with prompts and answers"),
        ("def score(prompts, answers): return [1]", "did not return a finite number for each of 4"),
        ("def score(prompts, answers): return 1 / 0", "raised ZeroDivisionError"),
    ],
)
def test_a_faulty_function_is_named(run, reward_module, text, message):
    reward_module(text)
    assert message in run("reward.function=my_reward:score", *BRIEF)["error"]


def test_a_classifier_rewards_the_base_model_with_no_sft_and_no_pairs(run, demo_data, tmp_path, monkeypatch):
    reward, judge = tiny.save_classifier(tmp_path / "reward"), tiny.save_classifier(tmp_path / "judge", ("no", "yes"))
    settings = (
        f"data={demo_data / 'replies.jsonl'}",
        "sft.skip=true",
        f"reward={{model: {reward}, label: good}}",
        *BRIEF,
    )
    assert "choose another judge" in run(*settings, f"judge={{model: {reward}, label: good}}")["error"]
    loads = Loads(monkeypatch)
    settings += (f"judge={{model: {judge}, label: 'yes'}}", "evaluate.best_of=2", "precision=float32")
    summary = run(*settings, before=loads.start)
    assert loads.held["ppo"] == [[Classifier], [Classifier, Backbone]] and loads.precisions == {"float32"}
    assert {len(models) for models in loads.held["evaluate"]} == {1}
    assert runs.checksums(judge).items() <= runs.checksums(summary["steps"]["judge"]["uri"]).items()
    assert " ".join(summary["steps"]) == "plan prepare merge-sft judge ppo merge-ppo evaluate promote"
    assert "Baseline: the base model" in Path(summary["report"]).read_text()


def test_best_of_four_beats_one_sample_in_the_report_and_in_generate(run, store, packtrain, tmp_path):
    summary = run("evaluate.best_of=4", "name=desk")
    assert summary["steps"]["evaluate"]["metrics"]["best_of_win_rate"] > 0.65
    assert "Against the best of 4" in Path(summary["report"]).read_text()

    prompts = [f"My {thing} runs slowly." for thing in ("phone", "laptop", "watch", "router")] * 8
    (tmp_path / "prompts.txt").write_bytes("\r\n\r\n".join(prompts).encode("utf-8-sig"))
    sft = shutil.move(summary["steps"]["merge-sft"]["uri"], tmp_path / "sft")  # as if it had been pruned

    def warmth(*flags):
        asked = ("generate", sft, "--prompts=prompts.txt", "--batch-size=500", f"--store={store}", "--json", *flags)
        asked += ("--max-new-tokens=24",)
        rows, scope = json.loads(packtrain(*asked).stdout)["answers"], {}
        assert [row["prompt"] for row in rows] == prompts
        exec(WARMTH, scope)
        return sum(scope["score"](prompts, [row["text"] for row in rows]))

    assert warmth("--best-of=4", f"--run={summary['run']}") > 1.3 * warmth()
    assert packtrain("generate", "desk", "Why?", "--best-of=2", "--with-prompt", f"--store={store}").stdout.startswith(
        "Why?\n"
    )
    assert "give --run" in packtrain("generate", sft, "Why?", "--best-of=2", f"--store={store}", status=2).stderr


@pytest.mark.parametrize("settings", ["layers: 1", "layers: [1], full: false, teacher_quantization: nf4"])
def test_a_student_is_cut_from_its_teacher_and_closes_the_gap(run, settings):
    name = f"name=student-{len(settings)}"  # with no current version
    summary = run(
        "pipeline=distill", name, "template=plain", f"distill={{{settings}, max_steps: 40, learning_rate: 3e-3}}"
    )
    assert " ".join(summary["steps"]) == "plan prepare distill merge-distill evaluate promote"
    assert summary["steps"]["evaluate"]["metrics"]["checks"]["Held-out loss"]  # against the student before training
    metrics = summary["steps"]["distill"]["metrics"]
    gaps = [metrics[loss] - metrics["teacher_loss"] for loss in ("loss_before", "loss_after")]
    assert gaps[1] < gaps[0] / 2 and gaps[0] > 0.1
    assert plain.load(summary["steps"]["merge-distill"]["uri"]).config.num_hidden_layers == 1


def test_a_teacher_must_be_another_model_with_the_students_tokens(run, tmp_path):
    for layers in ("null", "2", "[0, 1]"):
        assert "its own teacher" in run("pipeline=distill", f"distill.layers={layers}")["error"]
    tiny.piece_tokenizer().save_pretrained(tiny.save_model("llama", tmp_path))
    assert "one tokenizer" in run("pipeline=distill", f"distill.teacher={tmp_path}")["error"]
