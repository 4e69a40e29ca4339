"""PEFT adapters as plain peft saves them."""

import json
import warnings

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig

from tests import plain

PROBE = torch.tensor([[5, 300, 17, 8, 41, 2, 99]])


def load(folder):
    config = AutoConfig.from_pretrained(folder)
    return plain.kind_of(config).from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def logits(model):
    answer = {"decoder_input_ids": PROBE} if model.config.is_encoder_decoder else {}
    return model.eval()(input_ids=PROBE, **answer).logits


def save_adapter(base, folder, config=None, vocabulary=None, **saving):
    """Gives the logits of peft's own unmerged model."""
    torch.manual_seed(0)
    model = load(base)
    if vocabulary:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    with warnings.catch_warnings(action="ignore"):
        model = get_peft_model(model, config or LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))
        for weight in model.parameters():
            if weight.requires_grad:
                weight.data += 0.05 * torch.randn_like(weight)
        model.save_pretrained(folder, **saving)
    return logits(model)


def change(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
