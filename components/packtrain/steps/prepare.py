"""Read the sources, split their questions between the stages, and tokenize them."""

from pathlib import Path

from packtrain import process
from packtrain.config.sections import LoraConfig
from packtrain.data.tokenize.chat_template import Template, load_tokenizer
from packtrain.data.tokenize.prepare import prepare
from packtrain.errors import BadInput
from packtrain.json_files import read_config
from packtrain.models.hf.families import OTHER, family_of, lora_targets
from packtrain.plan.data import check_unchanged, mixture_of, tell_findings
from packtrain.plan.validate import check_splits
from packtrain.runtime.context import StepContext
from packtrain.steps.base import as_native, base_model
from packtrain.steps.baseline import fair_prompts
from packtrain.store.location import Location
from packtrain.types import Metrics, ask, under


def run(ctx: StepContext) -> Metrics:
    model = base_model(ctx, weights=False)
    _check_unknown_family(model, ctx.recipe.lora)
    template = Template.load(model, ctx.recipe.template)
    _check_later_steps(ctx, template)
    mixture = mixture_of(ctx.plan)
    stats = mixture.dedup.drop_stats
    sizes, shortened = prepare(mixture, template, ctx.recipe.max_length, ctx.output, process.cores())
    check_unchanged(ctx.plan, mixture)
    tell_findings(mixture)
    check_splits(ctx.plan, sizes, stats.dropped)
    if "evaluate" in ctx.plan.fingerprints:
        fair_prompts(ctx, ctx.output)
    return {
        **mixture.dedup.counts,
        "dropped": stats.dropped,
        "places": dict(stats.places),
        "shortened": shortened,
        "shares": mixture.shares,
        "splits": sizes,
        "files": sorted(Location.of(file.uri).name for file in ctx.plan.data),
    }


def _check_unknown_family(folder: Path, lora: LoraConfig) -> None:
    """What `plan`, which has no transformers, cannot tell. No GPU has been asked for yet."""
    if family_of(read_config(folder / "config.json")) is OTHER:
        from packtrain.models.hf.loading import layer_names, load_meta_model  # takes seconds to import

        lora_targets(OTHER, layer_names(load_meta_model(folder)), lora.targets)


def _check_later_steps(ctx: StepContext, template: Template) -> None:
    """What they would find only after some training."""
    template.with_system(ctx.recipe.system)
    if "evaluate" in ctx.plan.stages:
        template.fit(under(ctx.recipe.system, ask("?")), ctx.recipe.max_prompt_tokens)
    for classifier in filter(None, (ctx.plan.classifier, ctx.plan.reward_model)):
        load_tokenizer(ctx.model(classifier, weights=False))
    if ctx.plan.teacher:
        teachers = load_tokenizer(as_native(ctx, ctx.model(ctx.plan.teacher, weights=False), weights=False))
        if template.tokenizer.get_vocab().items() - teachers.get_vocab().items():
            raise BadInput("The teacher's tokens are not the student's: choose two models with one tokenizer.")
