"""`merge-X`: fold step X's adapter into the model that it was trained on. If X was skipped, only copy that."""

from packtrain.config.sections import SamplingSettings
from packtrain.data.tokenize.chat_template import Template
from packtrain.models.export.merge_lora import merge, write_prompting
from packtrain.runtime.context import Workspace
from packtrain.steps.student import starting_model
from packtrain.store.documents import Metrics
from packtrain.types import ask

PROBE_TOKENS = 32


def run(work: Workspace) -> Metrics:
    trained = work.step.removeprefix("merge-")
    if "merge-sft" in work.inputs:
        base, sampling = work.fetch("merge-sft"), work.recipe.sampling
    else:  # evaluation's settings stay out of it, so that changing one does not train all later steps again
        base, sampling = starting_model(work), SamplingSettings()
    template = Template.load(base, work.recipe.template)
    probe = template.prompt_ids(ask("What is a good answer?")) + template.answer_ids("One that helps.")
    error = merge(base, work.fetch(trained) if trained in work.inputs else None, work.output, probe[-PROBE_TOKENS:])
    chat_template = template.with_system(work.recipe.system)
    write_prompting(work.output, chat_template, template.tokenizer.eos_token, template.end_ids, sampling)
    return {"max_logit_error": error}
