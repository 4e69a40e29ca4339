"""Random models of Llama's shapes, and random work for them."""

import random
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from packtrain.config.sections import LoraConfig, SamplingConfig
from packtrain.config.specs.ppo import PpoConfig
from packtrain.types import Example

STAGES = ("long", "sft", "full", "reward", "dpo", "decoding", "ppo", "group")
LORA = LoraConfig()  # rank 16, on every linear layer
LEARNING_RATE, BETA = 1e-5, 0.1
LONG = 4096  # tokens in a sequence of the stage `long`


class Shape(NamedTuple):
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    vocab_size: int
    tie_word_embeddings: bool = False


SHAPES = {
    "1b": Shape(2048, 8192, 16, 32, 8, 128256, tie_word_embeddings=True),  # Llama 3.2
    "7b": Shape(4096, 11008, 32, 32, 32, 32000),  # Llama 2
    "8b": Shape(4096, 14336, 32, 32, 8, 128256),  # Llama 3
    "tiny": Shape(64, 128, 2, 4, 2, 512),  # to try the benchmark itself, on any machine
}


@contextmanager
def random_model(shape, device):
    """Give a model's folder that holds no weights: meanwhile transformers draws them on the device, the same each time.

    Files would take 16 GB for 8b, and each stage would read them twice. Zeros would not do, as a GPU multiplies them
    faster.
    """

    def draw(folder, dtype, config=None, output_loading_info=False, **_options):
        torch.manual_seed(0)
        with device:
            config = config or hf.AutoConfig.from_pretrained(folder)
            model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        model = model.float() if dtype == torch.float32 else model
        return (model, {"missing_keys": [], "mismatched_keys": []}) if output_loading_info else model

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(hf.AutoModelForCausalLM, "from_pretrained", draw):
        config = hf.LlamaConfig(**shape._asdict(), max_position_embeddings=2 * LONG, bos_token_id=0, eos_token_id=0)
        config.save_pretrained(folder)
        word_tokenizer(shape.vocab_size).save_pretrained(folder)
        yield Path(folder)


def word_tokenizer(size):
    """With one word a token, PPO's answers keep their lengths through text."""
    words = {f"w{token}" if token else "</s>": token for token in range(size)}
    core = Tokenizer(models.WordLevel(words, unk_token="w1"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")


class Work:
    """One step's worth for each stage, at the default batch sizes for much data. Answers never end early."""

    def __init__(self, shape, shrink=1):
        chance = random.Random(0)

        def ids(shortest, longest):
            return [chance.randrange(1, shape.vocab_size) for _ in range(chance.randint(shortest, longest) // shrink)]

        pairs = [(0, 1), (0, 2), (1, 2), (0, 3)]
        self.sft = [Example(ids(64, 256), [ids(128, 768)]) for _ in range(32)]
        self.reward = [Example(ids(64, 256), [ids(128, 512) for _ in range(4)], pairs) for _ in range(8)]
        self.decoding = [ids(32, 32) for _ in range(32)]
        self.sampling = SamplingConfig(max_new_tokens=256 // shrink)
        self.ppo = [ids(128, 512) for _ in range(64)]
        self.ppo_settings = PpoConfig(
            max_new_tokens=128 // shrink, unfinished_penalty=0, minibatches=1, learning_rate=LEARNING_RATE, kl=0.05
        )
        self.group_settings = replace(self.ppo_settings, advantage="group")
        self.group = self.ppo[: len(self.ppo) // self.group_settings.group_size]
        self.long = [Example(each[:1], [each[1:]]) for each in (ids(LONG, LONG) for _ in range(4))]

    def tokens(self, stage):
        """What both sides' rates count: tokens without padding, and a prompt once for each answer or side of a pair."""
        if stage in ("sft", "full", "long"):
            return sum(example.tokens for example in (self.long if stage == "long" else self.sft))
        if stage in ("reward", "dpo"):
            return sum(len(prompt) + len(answer) for prompt, answer in self.sides())
        if stage == "decoding":
            return len(self.decoding) * self.sampling.max_new_tokens
        prompts = self.ppo if stage == "ppo" else self.group * self.group_settings.group_size
        return sum(len(prompt) + self.ppo_settings.max_new_tokens for prompt in prompts)

    def sides(self):
        """Each pair's better (prompt, answer), and then its worse. Sorted by length, for less padding."""
        pairs = [[(item.prompt, item.answers[side]) for side in pair] for item in self.reward for pair in item.pairs]
        pairs.sort(key=lambda pair: -max(len(prompt) + len(answer) for prompt, answer in pair))
        return [side for pair in pairs for side in pair]
