"""`merge-X`: fold step X's adapter into the model that it was trained on. If X was skipped, only copy that."""

from packtrain.config.sections import SamplingConfig
from packtrain.data.tokenize.chat_template import Template
from packtrain.models.export.merge_lora import merge, write_inference_config
from packtrain.runtime.context import StepContext
from packtrain.steps.student import starting_model
from packtrain.types import Metrics, ask

PROBE_TOKENS = 32


def run(ctx: StepContext) -> Metrics:
    trained = ctx.step.removeprefix("merge-")
    if "merge-sft" in ctx.inputs:
        base, sampling = ctx.fetch("merge-sft"), ctx.recipe.sampling
    else:  # evaluation's settings stay out of it, so that changing one does not train all later steps again
        base, sampling = starting_model(ctx), SamplingConfig()
    template = Template.load(base, ctx.recipe.template)
    probe = template.prompt_ids(ask("What is a good answer?")) + template.answer_ids("One that helps.")
    error = merge(base, ctx.fetch(trained) if trained in ctx.inputs else None, ctx.output, probe[-PROBE_TOKENS:])
    chat_template = template.with_system(ctx.recipe.system)
    write_inference_config(ctx.output, chat_template, template.tokenizer.eos_token, template.end_ids, sampling)
    return {"max_logit_error": error}
