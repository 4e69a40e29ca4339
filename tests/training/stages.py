"""Short runs of each training stage, as functions that other processes can be sent."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

from packtrain.config.sections import FitConfig, LoraConfig, SamplingConfig
from packtrain.config.specs.distill import DistillConfig
from packtrain.config.specs.dpo import DpoConfig
from packtrain.config.specs.kto import KtoConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.data.dataset import Examples, Prompts, ShardWriter, prompt_item
from packtrain.data.tokenize.chat_template import Template
from packtrain.distributed import collectives, hardware
from packtrain.distributed.fsdp import full_tensor, local_shard
from packtrain.models.backbone import Backbone
from packtrain.models.engine import engine
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.generation.generate import generate
from packtrain.models.heads import FullFinetunePolicy, Policy, Scorer
from packtrain.models.ops import kernels
from packtrain.models.untrained_tokens import Candidates
from packtrain.training.hooks import NO_HOOKS
from packtrain.training.methods import sft
from packtrain.training.methods.distill import train_student
from packtrain.training.methods.dpo import train_dpo
from packtrain.training.methods.kto import train_kto
from packtrain.training.methods.ppo import train_ppo
from packtrain.training.methods.reward_model import train_reward
from packtrain.training.methods.rollouts import PpoModels
from packtrain.types import Example, ask
from tests import tiny

LORA, STEPS = LoraConfig(rank=2), 7


@dataclass
class CheckpointStore:
    """Keeps every checkpoint, and resumes from the one that it is told to."""

    folder: Path
    resume_from: int | None = None
    before_adding: object = None
    steps: list = field(default_factory=list)

    def restore(self, read):
        if self.resume_from:
            read(self.folder / str(self.resume_from))

    def add(self, step, write):
        if self.before_adding:
            self.before_adding()
        (self.folder / str(step)).mkdir(exist_ok=True)
        write(self.folder / str(step))
        self.steps.append(step)


def prepare(stage, model, folder):
    """Two answers or pairs to validate on, and seven in batches of three: the last has work for only one rank."""
    pairs = [(0, 1)] * (stage in ("reward", "dpo", "full-dpo"))
    answers = [[[7, n + 8, *range(3 * n)], [9 + n]][: 1 + len(pairs)] for n in range(7)]
    labels = [(n % 3 > 0,) if stage == "kto" else () for n in range(7)]
    examples = [Example([5 + n, 6], answers[n], pairs, labels=labels[n]) for n in range(7)]
    # They contradict the others, so that the best step is not the last.
    aside = [replace(it, answers=it.answers[::-1], labels=tuple(not up for up in it.labels)) for it in examples[:2]]
    tiny.write_examples(folder / "data", [*aside, *examples])
    if stage in ("ppo", "group"):
        tiny.disturb(with_rows(Scorer.new(Backbone(model, "float32"), LORA, 0))).save(folder)
        stored_prompts(folder / "prompts", [ask("Why " * n + "so?") for n in range(8)])


def stored_prompts(folder, prompts):
    with ExitStack() as files:
        ShardWriter(folder, files).add(map(prompt_item, prompts))
    return Prompts(folder)


def with_rows(role, seed=None):
    """On a model from `tiny.forget`, it trains those tokens too."""
    everything = list(range(10))
    role.backbone.adapters.add_untrained(role.adapter, Candidates(everything, everything), seed)
    return role


def train(stage, model, folder, hooks=NO_HOOKS, budget=None):
    """The trained weights, and the metrics and history that are not timings. The data runs out on the way."""
    backbone, data = (
        Backbone(model, "float32", frozen=stage not in ("full", "full-dpo", "distill")),
        Examples(folder / "data"),
    )
    backbone.token_budget.micro_batch = budget or backbone.token_budget.micro_batch
    fit = {"max_steps": STEPS, "batch_size": 3, "learning_rate": 1e-3, "validation": 2}
    if stage in ("ppo", "group"):
        models = PpoModels.on(backbone, Template.load(model), folder, LORA, 0, has_critic=stage == "ppo")
        with_rows(models.policy)
        advantage = "gae" if stage == "ppo" else "group"
        settings = PpoConfig(**fit | {"batch_size": 5}, max_new_tokens=5, kl_target=0.01, advantage=advantage)
        metrics, history = train_ppo(models, Prompts(folder / "prompts"), settings, 0, hooks)
        roles = [role for role in (models.policy, models.value) if role]
    elif stage == "distill":
        roles, teacher = (
            [FullFinetunePolicy(backbone)],
            Policy.new(Backbone(model, "float32", may_shard=False), LORA, 0),
        )
        metrics, history = train_student(*roles, tiny.disturb(teacher), data, data, DistillConfig(**fit), 0, hooks)
    elif stage == "full-dpo":
        roles = [FullFinetunePolicy(backbone, frozen_copy=Backbone(model, "float32"))]
        metrics, history = train_dpo(*roles, data, data, DpoConfig(**fit, full=True), 0, hooks)
    else:
        kind, teach, config = {
            "reward": (Scorer, train_reward, FitConfig),
            "dpo": (Policy, train_dpo, DpoConfig),
            "kto": (Policy, train_kto, KtoConfig),
        }.get(stage, (Policy, sft.train_sft, FitConfig))
        roles = [FullFinetunePolicy(backbone) if stage == "full" else with_rows(kind.new(backbone, LORA, 0), 0)]
        metrics, history = teach(*roles, data, data, config(**fit), 0, hooks)
    weights = [weight for role in roles for weight in role.parameters()]
    figures = [{key: value for key, value in each.items() if "second" not in key} for each in (metrics, *history.steps)]
    return [full_tensor(weight).tolist() for weight in weights], figures


def gradients(model, examples, precision="float32", frozen=True, recompute=False):
    backbone = Backbone(model, precision, frozen=frozen)
    backbone.token_budget.micro_batch, backbone.token_budget.activations = (
        30,
        0 if recompute else backbone.token_budget.activations,
    )
    policy = tiny.disturb(Policy.new(backbone, LORA, 0)) if frozen else FullFinetunePolicy(backbone)
    sft.backward(policy, examples)
    return [full_tensor(weight.grad).tolist() for weight in policy.parameters()]


def answers(model, prompts):
    policy = tiny.disturb(Policy.new(Backbone(model, "float32"), LORA, 0))
    return [sample.ids for sample in generate(policy, prompts, SamplingConfig(max_new_tokens=20), range(60), [0])]


def paths_if_only_rank0_compiles(model):
    def compile_or_fail(function):
        return function if collectives.is_rank0() else mock.Mock(side_effect=RuntimeError("Failed to find C compiler"))

    with (
        mock.patch.object(Engine, "device_paths", [FastPath.LAYERS, FastPath.COMPILED, FastPath.BLOCKS]),
        mock.patch.object(kernels, "_compile", compile_or_fail),
        mock.patch.object(engine, "compiled", kernels.compiled.__wrapped__),
    ):
        backbone = Backbone(model, "float32")
    return {path.name for path in backbone.engine.paths}, sft.held_out_loss(Policy(backbone), tiny.random_examples(3))


def paths_if_rank1_gets_a_wrong_result(model):
    with mock.patch.object(kernels, "swap_halves", kernels.swap_halves if collectives.is_rank0() else lambda x: x):
        backbone = Backbone(model, "float32")
    return {path.name for path in backbone.engine.paths}


def share_held(model, memory, frozen=True):
    """Of the model's weights, after a pass, on a device of that many bytes."""
    with mock.patch.object(hardware, "memory", lambda: memory):
        backbone = Backbone(model, "float32", frozen=frozen)
    sft.held_out_loss(Policy(backbone), tiny.random_examples(3))
    weights = list(backbone.model.parameters())
    held = {storage.data_ptr(): storage.nbytes() for storage in (local_shard(w).untyped_storage() for w in weights)}
    return sum(held.values()) / sum(weight.nbytes for weight in weights)
