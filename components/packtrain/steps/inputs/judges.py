"""A run's judge, and the one that passed its baseline."""

import json
from functools import partial
from pathlib import Path

from packtrain.config.endpoints import origin_of
from packtrain.config.sections import Precision
from packtrain.config.specs import JUDGE
from packtrain.config.specs.reward import JudgeConfig, function_file
from packtrain.data.tokenize.chat_template import Template
from packtrain.evaluation.intervals import Interval, held_out_accuracy
from packtrain.evaluation.judges import Judge, by_scores
from packtrain.lifecycle.repair import fetch_copy
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Scorer
from packtrain.rewards import rubric, validate_source
from packtrain.rewards.fitted_classifier import FittedClassifier
from packtrain.rewards.function import FunctionRef, RewardFunction
from packtrain.rewards.function_files import FunctionCopy
from packtrain.rewards.llm import cache
from packtrain.rewards.llm.comparing import Comparer, asked_by_all_ranks, asked_by_rank0
from packtrain.rewards.scoring import over_ranks, with_prompts_cut
from packtrain.rewards.source import RewardRef
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.models import as_native
from packtrain.store.hf.pinned_model import PinnedModel
from packtrain.store.judge_record import FunctionRecord, JudgeRecord, LlmRecord
from packtrain.store.location import Location
from packtrain.training.methods.reward_model import TrainedReward

FUNCTION_FILE = "function.json"
COPY_FILE = "function-copy.json"


def load_judge(ctx: StepContext, judge: JudgeRecord) -> Judge:
    if judge.llm and judge.llm.endpoint:
        return served_judge(judge.llm, ctx.recipe[JUDGE], cache.in_store(ctx.plan.store))
    files = ctx.fetch_artifact(judge.files)
    if judge.llm:
        return loaded_judge(judge.llm, files, judge.title)
    if judge.function:
        copy = FunctionCopy.read(Location.of(files / COPY_FILE)) if COPY_FILE in judge.files.files else None
        function = FunctionRef(JUDGE.name, judge.function.name, ctx.recipe[JUDGE].timeout, copy)
        return function_judge(function, ctx.plan.folder)
    if judge.base is None:
        return by_scores(over_ranks(FittedClassifier(files, judge.label, ctx.recipe.precision)))
    base = as_native(ctx, ctx.group.once_per_node(partial(fetch_copy, judge.base, ctx.plan.artifacts, ctx.scratch)))
    backbone = Backbone(base, ctx.recipe.precision, judge.quantization)
    template = Template.load(base, judge.template, judge.template_variables)
    limit = ctx.plan.max_prompt_tokens(ctx.sampling.max_new_tokens)
    return by_scores(with_prompts_cut(TrainedReward(Scorer.load(backbone, files), template), limit))


def function_judge(function: FunctionRef, error_folder: Location) -> Judge:
    return by_scores(over_ranks(RewardFunction(function, error_folder)))


def save_function(function: FunctionRef, folder: Path) -> None:
    """Write a judge's files, whose checksum then tells it from any other function."""
    identity = {"function": function.name.rpartition(":")[2], "checksum": function.checksum()}
    (folder / FUNCTION_FILE).write_text(json.dumps(identity))
    if function.copy:
        (folder / COPY_FILE).write_bytes(function.copy.encode())


def load_ready_judge(
    config: JudgeConfig, scratch: Path, error_folder: Path = Path(), precision: Precision = "auto"
) -> tuple[str, Judge]:
    """Load a judge that needs no training, outside any run. Give its title too."""
    if config.function:
        return _title(config, None), function_judge(FunctionRef.of(JUDGE.name, config), Location.of(error_folder))
    assert config.model
    llm = LlmRecord.of(config)
    if llm and llm.endpoint:
        rubric.probe(JUDGE.name, llm, config)
        return _title(config, None), served_judge(llm, config, cache.in_home())
    pinned = PinnedModel.pin(config.model)
    validate_source(RewardRef(JUDGE.name, config, pinned, None))
    return _title(config, pinned), _model_judge(config, pinned, pinned.fetch(scratch), precision)


def load_pinned_judge(ctx: StepContext) -> tuple[str, Judge]:
    """Load a judge that needs no training, as a plan with no `judge` step has pinned it. Give its title too."""
    ref = ctx.plan.reward_ref(JUDGE)
    title = _title(ref.config, ref.model)
    if ref.config.function:
        return title, function_judge(FunctionRef.of_run(ref, ctx.plan.folder), ctx.plan.folder)
    if ref.model:
        return title, _model_judge(ref.config, ref.model, ctx.model(ref.model), ctx.recipe.precision)
    llm = LlmRecord.of(ref.config)
    assert llm
    return title, served_judge(llm, ref.config, cache.in_store(ctx.plan.store))


def _model_judge(config: JudgeConfig, pinned: PinnedModel, files: Path, precision: Precision) -> Judge:
    if llm := LlmRecord.of(config):
        return loaded_judge(llm, files, _title(config, pinned))
    return by_scores(over_ranks(FittedClassifier(files, config.label, precision)))


def served_judge(llm: LlmRecord, config: JudgeConfig, verdicts: Location) -> Judge:
    """`config` is today's, which `llm` need not be."""
    return Comparer(asked_by_rank0(rubric.served(JUDGE.name, llm, config, verdicts)), llm.rubric)


def loaded_judge(llm: LlmRecord, files: Path, title: str) -> Judge:
    return Comparer(asked_by_all_ranks(rubric.loaded(files, title)), llm.rubric)


def _title(config: JudgeConfig, model: PinnedModel | None) -> str:
    if config.function:
        file = function_file(config.function)
        name = f"{Location.of(file).name}:{config.function.rpartition(':')[2]}" if file else config.function
        return f"the function {name}"
    if config.endpoint:
        return f"{config.model} at {origin_of(config.endpoint)[1]}, with a rubric"
    if not model:
        return "trained on data that no other step saw"
    return f"{model.title}, with a rubric" if config.rubric else model.title


def own_judge(ctx: StepContext) -> JudgeRecord:
    config = ctx.recipe[JUDGE]
    return JudgeRecord(
        title=_title(config, ctx.plan.reward_ref(JUDGE).model),
        files=ctx.inputs[JUDGE.name],
        base=ctx.plan.model if config.is_trained else None,
        label=config.label,
        template=ctx.recipe.template,
        template_variables=ctx.recipe.template_variables,
        quantization=ctx.recipe.quantization if config.is_trained else None,
        llm=LlmRecord.of(config),
        function=_function_record(ctx) if config.function else None,
    )


def _function_record(ctx: StepContext) -> FunctionRecord:
    function = FunctionRef.of_run(ctx.plan.reward_ref(JUDGE), ctx.plan.folder)
    return FunctionRecord(name=function.name, reads_fields=bool(function.columns()))


def judge_accuracy(ctx: StepContext) -> Interval | None:
    return held_out_accuracy(ctx.inputs[JUDGE.name].metrics) if ctx.recipe[JUDGE].is_trained else None
