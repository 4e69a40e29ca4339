"""The plain path, which the fast one must equal: transformers and peft, one sequence at a time."""

import torch
import transformers as hf
from peft import PeftModel
from safetensors.torch import load_file


def load(folder, adapter=None):
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return (PeftModel.from_pretrained(model, adapter, is_trainable=True) if adapter else model).eval()


def sequences(examples):
    return [(example.prompt, answer) for example in examples for answer in example.answers]


def log_probabilities(model, prompt, answer, temperature=1.0):
    logits = model(input_ids=torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(dim=1)[range(len(answer)), answer]


def all_log_probabilities(model, examples, temperature=1.0):
    return torch.cat([log_probabilities(model, *sequence, temperature) for sequence in sequences(examples)])


def hidden(model, ids, **inputs):
    return model(input_ids=torch.tensor([ids]), output_hidden_states=True, **inputs).hidden_states[-1][0]


def head_outputs(model, adapter, ids, **inputs):
    """The score head's output at every token."""
    head = load_file(adapter / "score_head.safetensors")
    return hidden(model, ids, **inputs) @ head["weight"][0] + head["bias"]


def adapter_weights(model):
    return [weight for name, weight in model.named_parameters() if "lora_" in name]


def adapter_gradients(model):
    return [weight.grad for weight in adapter_weights(model)]


def assert_close(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, check_device=False)


def distance(actual, expected):
    """Between two lists of tensors, as a share of the expected one's length."""
    found, wanted = (torch.cat([part.detach().float().cpu().flatten() for part in side]) for side in (actual, expected))
    return float((found - wanted).norm() / wanted.norm())
