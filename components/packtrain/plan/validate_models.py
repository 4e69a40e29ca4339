"""What a plan asks of its models that they cannot do, as far as their configs tell."""

from collections.abc import Callable

from packtrain.data.formats import get_format
from packtrain.errors import BadInput
from packtrain.models.hf.families import OTHER, context_length, family_of, kept_layers, lora_targets, num_layers_of
from packtrain.plan.schema import Plan
from packtrain.store.hf.peft_config import MERGE_IT
from packtrain.store.hf.pinned_model import PinnedModel


def check_models(plan: Plan) -> None:
    _check_model(plan)
    for step in plan.steps:
        if step.name in _BEFORE:
            _BEFORE[step.name](plan)


def _check_model(plan: Plan) -> None:
    config, recipe = plan.model.config(), plan.recipe
    family, limit = family_of(config), context_length(config)
    if family is not OTHER:
        lora_targets(family, family.layers, recipe.lora.targets)
    text = next((file for file in plan.data if not get_format(file.format).has_prompts), None)
    if text and config.get("is_encoder_decoder"):
        raise BadInput(f"{text.uri} has no prompts for the model's encoder: leave it out, or choose a causal model.")
    if recipe.max_length > limit:
        raise BadInput(f"`max_length` is {recipe.max_length}, past the model's window of {limit} tokens: lower it.")
    if "ppo" in plan.stages:
        _check_ppo(plan, limit)
    if "evaluate" in plan.stages:
        _check_window("evaluate", recipe.max_prompt_tokens, recipe.sampling.max_new_tokens, limit)


def _check_ppo(plan: Plan, limit: int) -> None:
    recipe, reward = plan.recipe, plan.recipe.reward
    if recipe.ppo.kl_target and not recipe.ppo.kl:
        raise BadInput(
            "`ppo.kl_target` steers by multiplying `ppo.kl`, which is 0: raise that, or set the target null."
        )
    _check_window("ppo", recipe.max_prompt_tokens, recipe.ppo.max_new_tokens, limit)
    if reward.model and reward.function:
        raise BadInput("`reward.model` and `reward.function` are both set: keep one.")
    _check_classifier("reward", plan.reward_model, reward.label)
    if plan.reward_model and plan.classifier and plan.reward_model.identity == plan.classifier.identity:
        raise BadInput("`judge.model` is also `reward.model`, and would pass whatever fools it: choose another judge.")


def _check_window(step: str, prompt: int, answer: int, limit: int) -> None:
    if prompt + answer > limit:
        prompts = "`ppo.max_prompt_tokens`" if step == "ppo" else "The longest prompt"
        raise BadInput(
            f"{prompts} ({prompt}) and `{step}.max_new_tokens` ({answer}) together pass the "
            f"model's window of {limit} tokens: lower one of them."
        )


def _check_classifier(step: str, classifier: PinnedModel | None, label: str | None) -> None:
    if classifier is None:
        if label:
            raise BadInput(f"`{step}.label` is set without `{step}.model`: name the classifier, or remove the label.")
        return
    if classifier.base:
        raise BadInput(f"`{step}.model` {classifier.source} is an adapter, not a whole classifier: {MERGE_IT}.")
    config = classifier.config()
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ()):
        raise BadInput(f"`{step}.model` {classifier.source} is not a text classifier: name one that is.")
    labels = list(config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).values())
    if len(labels) > 1 and label not in labels:
        raise BadInput(f"`{step}.label` must name the classifier's good label: choose from {', '.join(labels)}.")


def _check_evaluation(plan: Plan) -> None:
    if plan.recipe.evaluate.best_of and "ppo" not in plan.stages:
        raise BadInput("`evaluate.best_of` needs a reward model, which DPO does not have: remove it.")


def _check_distillation(plan: Plan) -> None:
    settings, student = plan.recipe.distill, plan.model.config()
    is_cut = settings.layers is not None and len(kept_layers(student, settings.layers)) < num_layers_of(student)
    if not is_cut and (plan.teacher or plan.model).identity == plan.model.identity:
        raise BadInput(
            "The student would be its own teacher: keep fewer `distill.layers`, or name another `distill.teacher`."
        )
    teacher = (plan.teacher or plan.model).config()
    if plan.recipe.max_length > (limit := context_length(teacher)):
        raise BadInput(f"`max_length` is {plan.recipe.max_length}, past the teacher's window of {limit}: lower it.")


_BEFORE: dict[str, Callable[[Plan], None]] = {
    "judge": lambda plan: _check_classifier("judge", plan.classifier, plan.recipe.judge.label),
    "evaluate": _check_evaluation,
    "distill": _check_distillation,
}
