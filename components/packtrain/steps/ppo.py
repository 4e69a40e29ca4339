"""Train a policy adapter on the SFT model, against the run's reward."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from packtrain.config.specs import PPO, REWARD
from packtrain.data.dataset import Prompts
from packtrain.data.tokenize.chat_template import Template
from packtrain.evaluation.answer_checks import Standards, check_answers
from packtrain.evaluation.metrics import Answer, Side
from packtrain.models.backbone import Backbone
from packtrain.models.generation.sampling import Completion
from packtrain.runtime.context import StepContext
from packtrain.steps.inputs.continued import for_its_data, start_adapter
from packtrain.steps.inputs.models import starting_model
from packtrain.steps.inputs.rewards import external_reward
from packtrain.training.methods.ppo import train_ppo
from packtrain.training.methods.rollouts import PpoModels
from packtrain.types import Metrics


def run(ctx: StepContext) -> Metrics:
    recipe = ctx.recipe
    new_tokens = ctx.sampling.max_new_tokens
    config = for_its_data(ctx, recipe[PPO])
    config = replace(config, max_new_tokens=new_tokens, max_prompt_tokens=ctx.plan.max_prompt_tokens(new_tokens))
    model = starting_model(ctx)
    # The reward first, so that the policy's token budget is sized by the memory that both leave. They take turns in it.
    reward = external_reward(ctx) or ctx.fetch(REWARD)
    backbone = Backbone(model, recipe.precision, recipe.quantization)
    template = Template.load(model, variables=recipe.template_variables)
    models = PpoModels.on(backbone, template, reward, recipe.lora, recipe.seed, config.advantage == "gae")
    tokens = start_adapter(ctx, models.policy, model)
    check = partial(has_collapsed, template, bool(recipe[REWARD].function))
    metrics, history = train_ppo(models, Prompts(ctx.splits()[0]), config, recipe.seed, ctx.hooks, check)
    models.policy.save(ctx.output)
    history.save(ctx.output)
    return metrics | tokens


def has_collapsed(
    template: Template, may_be_alike: bool, new: Sequence[Completion], reference: Sequence[Completion]
) -> bool:
    """Make the gate's checks of the answers. A function may well reward a few fixed ones, such as labels or numbers."""
    ours, theirs = (
        Side([Answer(template.decode(each.ids), len(each.ids), each.finished) for each in side], [0.0] * len(side))
        for side in (new, reference)
    )
    return not all(check.passed for check in check_answers(ours, Standards(theirs), is_verified=may_be_alike))
