"""The same steps in plain transformers and peft: padded micro-batches of like lengths, autocast, and `generate`."""

from functools import partial

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import logsigmoid
from transformers import AutoModelForCausalLM

from packtrain.distributed import hardware
from packtrain.training import losses
from tests.benchmarks.gpu.work import LORA

MICRO_BATCH = 8  # sequences


class Model:
    def __init__(self, folder, device, dtype):
        hardware.avoid_cudnn_attention()  # as on our side
        config = LoraConfig(r=LORA.rank, lora_alpha=LORA.alpha, target_modules=["q_proj", "v_proj"])
        self.base = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, device_map=device)
        self.peft = get_peft_model(self.base, config, "policy").eval()
        for name in ("reward", "value"):
            self.peft.add_adapter(name, config)
        self.head = torch.nn.Linear(self.base.config.hidden_size, 1, device=device)
        weights = [weight for name, weight in self.peft.named_parameters() if "lora_" in name]
        self.optimizer = torch.optim.AdamW([*weights, *self.head.parameters()], 1e-5, fused=True)
        self.autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)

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

    def sample(self, prompts, settings):
        options = {"max_new_tokens": settings.max_new_tokens, "temperature": settings.temperature}
        ids = self.peft.generate(
            **self.pad(prompts), **options, do_sample=True, top_k=0, eos_token_id=None, pad_token_id=0
        )
        return ids[:, -settings.max_new_tokens :].tolist()

    def descend(self, count, loss):
        for part in parts(count):
            loss(part).backward()
        torch.nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()


def parts(count):
    return [slice(start, start + MICRO_BATCH) for start in range(0, count, MICRO_BATCH)]


def sft(model, work):
    examples = sorted(work.sft, key=lambda example: example.tokens)

    def loss(part):
        lengths = [len(example.answers[0]) for example in examples[part]]
        chances = model.logprobs([item.prompt + item.answers[0] for item in examples[part]], max(lengths))
        return -sum(row[-length:].sum() for row, length in zip(chances, lengths, strict=True))

    return partial(model.descend, len(examples), loss)


def reward(model, work):
    model.peft.set_adapter("reward")
    sequences = [prompt + answer for prompt, answer in work.sides()]

    def loss(part):
        better, worse = model.numbers(sequences[part])[:, -1].view(-1, 2).unbind(dim=1)
        return -logsigmoid(better - worse).sum()

    return partial(model.descend, len(sequences), loss)


def decoding(model, work):
    return partial(model.sample, work.decoding, work.sampling)


def ppo(model, work):
    prompts, settings = sorted(work.ppo, key=len), work.ppo_settings
    new, count = settings.max_new_tokens, len(prompts)

    @torch.no_grad()
    def gather(compute):
        return torch.cat([compute(part) for part in parts(count)])

    def step():
        model.peft.set_adapter("policy")
        whole = [prompt + answer for prompt, answer in zip(prompts, model.sample(prompts, settings), strict=True)]

        def chances(part):
            return model.logprobs(whole[part], new)

        def values(part):
            return model.numbers(whole[part])[:, -new - 1 : -1]

        sampled = gather(chances)
        with model.peft.disable_adapter():
            kl = (sampled - gather(chances)).flatten()
        model.peft.set_adapter("reward")
        scores = gather(lambda part: model.numbers(whole[part])[:, -1])
        model.peft.set_adapter("value")
        earlier, lengths = gather(values), torch.full_like(scores, new, dtype=torch.long)
        rewards = losses.token_rewards(scores, kl, lengths, settings.kl)
        gains = losses.estimate_advantages(rewards, earlier.flatten(), lengths).view_as(earlier)
        for _ in range(settings.epochs):
            model.descend(count, lambda at: losses.value_loss(values(at), earlier[at], (earlier + gains)[at]).mean())
        model.peft.set_adapter("policy")
        for _ in range(settings.epochs):
            model.descend(count, lambda at: losses.policy_loss(chances(at), sampled[at], gains[at]).mean())

    return step
