"""Read the sources, split their questions between the stages, and tokenize them."""

from pathlib import Path

from packtrain import process
from packtrain.config.sections import LoraSettings
from packtrain.data.tokenize.chat_template import Template, load_tokenizer
from packtrain.data.tokenize.prepare import prepare
from packtrain.errors import BadInput
from packtrain.json_files import read_config
from packtrain.models.hf.families import OTHER, family_of, lora_targets
from packtrain.plan.data import check_unchanged, mixture_of, tell_findings
from packtrain.plan.validate import check_splits
from packtrain.runtime.context import Workspace
from packtrain.steps.base import as_native, base_model
from packtrain.steps.baseline import fair_prompts
from packtrain.store.documents import Metrics
from packtrain.store.location import Location
from packtrain.types import ask, under


def run(work: Workspace) -> Metrics:
    model = base_model(work, weights=False)
    _check_unknown_family(model, work.recipe.lora)
    template = Template.load(model, work.recipe.template)
    _check_later_steps(work, template)
    mixture = mixture_of(work.plan)
    tally = mixture.gathering.tally
    sizes, shortened = prepare(mixture, template, work.recipe.max_length, work.output, process.cores())
    check_unchanged(work.plan, mixture)
    tell_findings(mixture)
    check_splits(work.plan, sizes, tally.dropped)
    if "evaluate" in work.plan.fingerprints:
        fair_prompts(work, work.output)
    return {
        **mixture.gathering.counts,
        "dropped": tally.dropped,
        "places": dict(tally.places),
        "shortened": shortened,
        "shares": mixture.shares,
        "splits": sizes,
        "files": sorted(Location.of(file.uri).name for file in work.plan.data),
    }


def _check_unknown_family(folder: Path, lora: LoraSettings) -> None:
    """What `plan`, which has no transformers, cannot tell. No GPU has been asked for yet."""
    if family_of(read_config(folder / "config.json")) is OTHER:
        from packtrain.models.hf.loading import layer_names, outline  # seconds, which other models need not spend

        lora_targets(OTHER, layer_names(outline(folder)), lora.targets)


def _check_later_steps(work: Workspace, template: Template) -> None:
    """What they would find only after some training."""
    template.with_system(work.recipe.system)
    if "evaluate" in work.plan.stages:
        template.fit(under(work.recipe.system, ask("?")), work.recipe.max_prompt_tokens)
    for classifier in filter(None, (work.plan.classifier, work.plan.reward_model)):
        load_tokenizer(work.model(classifier, weights=False))
    if work.plan.teacher:
        teachers = load_tokenizer(as_native(work, work.model(work.plan.teacher, weights=False), weights=False))
        if template.tokenizer.get_vocab().items() - teachers.get_vocab().items():
            raise BadInput("The teacher's tokens are not the student's: choose two models with one tokenizer.")
