"""The cost of a step that samples answers and learns from their rewards."""

from statistics import fmean

from packtrain.config import schedule
from packtrain.config.specs import PPO, REWARD
from packtrain.config.specs.ppo import PpoConfig
from packtrain.config.step_spec import Step
from packtrain.data.splits import Split
from packtrain.estimate.context import Context, Cost
from packtrain.estimate.load import Load
from packtrain.estimate.roofline import Memory
from packtrain.estimate.scoring import Scoring
from packtrain.plan.selection import for_selection


def rollout_cost(ctx: Context, step: Step) -> Cost:
    assert step.data
    config = for_selection(ctx.section(step, PpoConfig), step, ctx.sample.metrics)
    split = Split(step.data)
    size = ctx.sample.size(split)
    rollouts = schedule.rollouts(size, config)
    count = schedule.rollout_size(size, config)
    copies = config.answers_per_prompt
    limit = config.max_new_tokens or ctx.plan.sampling(PPO, ctx.sample.metrics).max_new_tokens
    prompts = ctx.sample.prompt_lengths(split, ctx.plan.max_prompt_tokens(limit))
    answers = ctx.answer_lengths(limit, config.min_new_tokens)
    one = Load.sampled(prompts, answers, copies)
    minibatches = min(config.minibatches, count)
    minibatch = one * (count / minibatches)
    has_critic = config.advantage == "gae"
    reward = Scoring.of(ctx, REWARD)
    model = ctx.trained(step, beside=reward.own_bytes)

    def experience(asked: int, copies: int) -> float:
        """Time sampling, scoring and the reference's logprobs."""
        load = Load.sampled(prompts, answers, copies) * asked
        return (
            model.decode_seconds(asked, prompts, answers, copies) + reward.seconds(load) + model.forward_seconds(load)
        )

    def of_both(policy: float, critic: float) -> float:
        return policy + critic if has_critic else policy

    updates = config.epochs * minibatches
    update = of_both(model.update_seconds(minibatch), model.update_seconds(minibatch, has_logits=False))
    # The first update's own forward pass gives its old logprobs and values.
    old = of_both(model.forward_seconds(minibatch), model.forward_seconds(minibatch, has_logits=False))
    seconds = rollouts * (experience(count, copies) + updates * update + (minibatches - 1) * old)
    if validated := schedule.validation_size(size, config):  # also before training, and with the reference
        seconds += (2 + len(schedule.validation_steps(rollouts))) * experience(validated, 1)
    seconds += model.loading_seconds + (0 if reward.is_trained else reward.loading_seconds)

    longest = max(prompts) + limit
    training = model.training_memory(minibatch, longest, adapters=2 if has_critic else 1)
    memory = Memory.most_of(training, model.decoding_memory(count * copies, prompts, limit))
    if reward.own_bytes:
        memory = Memory.most_of(memory, reward.memory(longest, beside=model.weight_bytes))
    notes = [f"Its answers' lengths are a guess from the data's: {fmean(answers):,.0f} tokens, of at most {limit:,}."]
    return Cost(seconds, memory, rollouts * count * one.tokens, rollouts * updates, rollouts, notes + reward.notes)
