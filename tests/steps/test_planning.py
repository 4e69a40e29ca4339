import json
import shutil

import pytest

from packtrain.errors import BadInput
from packtrain.steps.graph import PIPELINES, steps_of
from packtrain.steps.planning import make_plan
from packtrain.store.files import Location
from packtrain_pipelines.recipe_files import load_recipe
from tests import tiny

ALL = [step.name for step in PIPELINES["stackllama"]][:-1]  # `promote` is new in every run
FROM_PPO = ["ppo", "merge-ppo", "evaluate"]


@pytest.fixture
def plan(tiny_recipe, tmp_path):
    def plan(*assignments, until=None, **flags):
        recipe = load_recipe(str(tiny_recipe), assignments=assignments, **flags)
        return make_plan(recipe, Location.of(tmp_path / "store"), until)

    return plan


def changed(before, after):
    return [name for name in ALL if before.fingerprints[name] != after.fingerprints[name]]


def test_until_takes_a_step_and_what_it_needs():
    assert [step.name for step in steps_of("stackllama", "judge")] == ["prepare", "judge"]
    assert [step.name for step in steps_of("stackllama", "ppo")] == [
        "prepare",
        "sft",
        "merge-sft",
        "reward",
        "ppo",
    ]
    assert steps_of("stackllama", "plan") == []


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("checkpoint_every=7", []),
        ("ppo.max_prompt_tokens=32", []),  # what it was by default
        ("name=other", ["evaluate"]),
        ("evaluate.prompts=9", ["evaluate"]),
        ("judge.max_steps=3", ["judge", "evaluate"]),
        ("ppo.kl=0", FROM_PPO),
        ("ppo.temperature=1", FROM_PPO),
        ("reward.batch_size=3", ["reward", "judge", *FROM_PPO]),
        ("sft.epochs=3", ["sft", "merge-sft", "reward", *FROM_PPO]),
        ("seed=1", ALL[1:]),
        ("lora.rank=2", ALL[1:]),
        ("precision=bfloat16", ALL[1:]),
        ("template=plain", ALL),
        ("max_length=63", ALL),
    ],
)
def test_a_setting_changes_the_steps_that_read_it_and_those_after(plan, assignment, expected):
    assert changed(plan(), plan(assignment)) == expected


def test_data_counts_by_content_and_not_by_path(plan, demo_data, tmp_path):
    copy = shutil.copy(demo_data / "pairs.jsonl", tmp_path / "copy.jsonl")
    before = plan(data=[str(demo_data / "pairs.jsonl")])
    assert changed(before, plan(data=[str(copy)])) == []
    with copy.open("a") as lines:
        lines.write(json.dumps({"prompt": "New?", "chosen": "Yes", "rejected": "No"}))
    assert changed(before, plan(data=[str(copy)])) == ALL


def test_keys_of_steps_that_the_pipeline_lacks_are_ignored(plan):
    assert list(plan("pipeline=sft", "ppo.max_new_tokens=9999", "judge.model=no/such").fingerprints) == ALL[:3]


def test_a_ready_judge_must_be_a_classifier_with_that_label(plan, llama, tmp_path):
    with pytest.raises(BadInput, match="not a text classifier"):
        plan(f"judge.model={llama}")
    with pytest.raises(BadInput, match="choose from bad, good"):
        plan(f"judge.model={tiny.save_classifier(tmp_path / 'judge')}", "judge.label=POSITIVE")


def test_a_sliding_window_limits_the_length(plan, tmp_path):
    with pytest.raises(BadInput, match="window of 16"):
        plan(model=str(tiny.save_model("mistral", tmp_path / "model", sliding_window=16)))


def test_data_need_only_feed_the_steps_that_will_run(plan, demo_data):
    replies = [str(demo_data / "replies.jsonl")]
    assert list(plan(data=replies, until="sft").fingerprints) == ["prepare", "sft"]
    with pytest.raises(BadInput, match="No source feeds `reward`"):
        plan(data=replies)


def test_the_order_of_files_does_not_count(plan, demo_data):
    files = [str(demo_data / name) for name in ("pairs.jsonl", "replies.jsonl")]
    assert changed(plan(data=files), plan(data=files[::-1])) == []
