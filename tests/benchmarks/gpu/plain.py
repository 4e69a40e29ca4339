"""The same steps in plain transformers and peft: padded micro-batches of like lengths, autocast, and `generate`."""

from functools import partial

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import logsigmoid
from transformers import AutoModelForCausalLM

from packtrain.training import losses
from tests.benchmarks.gpu.work import BETA, LEARNING_RATE, LORA

MICRO_BATCH = 8  # sequences, unless they do not fit
MAY_USE_CUDNN = torch.backends.cuda.cudnn_sdp_enabled()  # torch's own choice, before our side changes it
SCORERS = {"reward": ["reward"], "ppo": ["reward", "value"], "group": ["reward"]}


class Model:
    def __init__(self, folder, device, dtype, stage):
        # cuDNN plans anew for each length, so it gains only where all are alike.
        torch.backends.cuda.enable_cudnn_sdp(MAY_USE_CUDNN and stage == "long")
        stored = torch.float32 if stage == "full" else dtype
        self.base = self.peft = AutoModelForCausalLM.from_pretrained(folder, dtype=stored, device_map=device)
        weights = list(self.base.parameters())
        if stage != "full":
            config = LoraConfig(r=LORA.rank, lora_alpha=LORA.alpha, target_modules="all-linear")
            self.peft = get_peft_model(self.base, config, "policy")
            for name in SCORERS.get(stage, ()):
                self.peft.add_adapter(name, self.peft.peft_config["policy"])
            weights = [weight for name, weight in self.peft.named_parameters() if "lora_" in name]
        self.peft.eval()
        self.head = torch.nn.Linear(self.base.config.hidden_size, 1, device=device)
        self.optimizer = torch.optim.AdamW([*weights, *self.head.parameters()], LEARNING_RATE, fused=True)
        self.autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)
        self.micro_batch, self.checkpointing = MICRO_BATCH, False
        self._least = 2 if stage in ("reward", "dpo") else 1  # a pair stays whole

    def use_less_memory(self):
        """Halve the micro-batch, or at last checkpoint the activations. False if nothing is left to try."""
        self.optimizer.zero_grad()
        if self.micro_batch > self._least:
            self.micro_batch //= 2
            return True
        was_on, self.checkpointing = self.checkpointing, True
        self.base.gradient_checkpointing_enable({"use_reentrant": False})  # 5.17 has only this name
        return not was_on

    def parts(self, count):
        return [slice(start, start + self.micro_batch) for start in range(0, count, self.micro_batch)]

    def pad(self, sequences):
        """On the left, so that every sequence ends in the last column."""
        width = max(map(len, sequences))
        ids = torch.tensor([[-1] * (width - len(ids)) + ids for ids in sequences], device=self.base.device)
        return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}

    def numbers(self, sequences):
        with self.autocast():
            states = self.base.model(**self.pad(sequences), use_cache=False).last_hidden_state
        return self.head(states.float())[..., 0]

    def logprobs(self, sequences, last):
        inputs = self.pad(sequences)
        with self.autocast():
            logits = self.peft(**inputs, use_cache=False, logits_to_keep=last + 1).logits[:, :-1]
        return logits.float().log_softmax(dim=2).gather(2, inputs["input_ids"][:, -last:, None])[..., 0]

    def answer_logprobs(self, sides):
        """Sum over the answer of each (prompt, answer)."""
        lengths = [len(answer) for _, answer in sides]
        rows = self.logprobs([prompt + answer for prompt, answer in sides], max(lengths))
        return torch.stack([row[-length:].sum() for row, length in zip(rows, lengths, strict=True)])

    def sample(self, prompts, settings):
        options = {"max_new_tokens": settings.max_new_tokens, "temperature": settings.temperature}
        ids = self.peft.generate(
            **self.pad(prompts), **options, do_sample=True, top_k=0, eos_token_id=None, pad_token_id=0
        )
        return ids[:, -settings.max_new_tokens :].tolist()

    @torch.no_grad()
    def gather(self, count, compute):
        return torch.cat([compute(part) for part in self.parts(count)])

    def descend(self, count, loss):
        """Make one update, and return the sum of the micro-batches' losses."""
        self.peft.train(self.checkpointing)  # only then does transformers checkpoint. There is no dropout.
        total = 0
        for part in self.parts(count):
            share = loss(part)
            share.backward()
            total += share.detach()
        torch.nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.peft.eval()
        return total


def imitating(model, examples):
    """The longest go first, so that a micro-batch that is too large fails at once."""
    sides = [(item.prompt, item.answers[0]) for item in sorted(examples, key=lambda item: -item.tokens)]
    targets = sum(item.targets for item in examples)
    return partial(model.descend, len(sides), lambda part: -model.answer_logprobs(sides[part]).sum() / targets)


def sft(model, work):
    return imitating(model, work.sft)


def long(model, work):
    return imitating(model, work.long)


full = sft


def ranking(model, sides, score):
    def loss(part):
        better, worse = score(sides[part]).view(-1, 2).unbind(dim=1)
        return -logsigmoid(better - worse).sum() / (len(sides) // 2)

    return partial(model.descend, len(sides), loss)


def reward(model, work):
    model.peft.set_adapter("reward")
    return ranking(model, work.sides(), lambda sides: model.numbers([ids + answer for ids, answer in sides])[:, -1])


def dpo(model, work):
    def implicit_rewards(sides):
        with torch.no_grad(), model.peft.disable_adapter():
            reference = model.answer_logprobs(sides)
        return BETA * (model.answer_logprobs(sides) - reference)

    return ranking(model, work.sides(), implicit_rewards)


def decoding(model, work):
    def step():
        model.sample(work.decoding, work.sampling)

    return step


def value_advantages(model, whole, rewards, lengths, settings):
    """Train the value model, and return the advantages by its values before that."""

    def values(part):
        return model.numbers(whole[part])[:, -settings.max_new_tokens - 1 : -1]

    model.peft.set_adapter("value")
    earlier = model.gather(len(whole), values)
    gains = losses.estimate_advantages(rewards, earlier.flatten(), lengths).view_as(earlier)
    for _ in range(settings.epochs):
        model.descend(len(whole), lambda at: losses.value_loss(values(at), earlier[at], (earlier + gains)[at]).mean())
    return gains


def reinforcing(model, prompts, settings):
    prompts = [ids for ids in sorted(prompts, key=len, reverse=True) for _ in range(settings.answers_per_prompt)]
    new, count = settings.max_new_tokens, len(prompts)

    def step():
        model.peft.set_adapter("policy")
        answers = model.sample(prompts, settings.sampling)
        whole = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]

        def logprobs(part):
            return model.logprobs(whole[part], new)

        sampled = model.gather(count, logprobs)
        with model.peft.disable_adapter():
            kl = (sampled - model.gather(count, logprobs)).flatten()
        model.peft.set_adapter("reward")
        scores = model.gather(count, lambda part: model.numbers(whole[part])[:, -1])
        lengths = torch.full_like(scores, new, dtype=torch.long)
        rewards = losses.token_rewards(scores, kl, lengths, settings.kl)
        if settings.advantage == "group":
            gains = losses.group_advantages(rewards, lengths, settings.group_size).view(count, new)
        else:
            gains = value_advantages(model, whole, rewards, lengths, settings)
        model.peft.set_adapter("policy")
        for _ in range(settings.epochs):
            loss = model.descend(count, lambda at: losses.policy_loss(logprobs(at), sampled[at], gains[at]).mean())
        return loss

    return step


def ppo(model, work):
    return reinforcing(model, work.ppo, work.ppo_settings)


def group(model, work):
    return reinforcing(model, work.group, work.group_settings)
