"""Reads a PEFT adapter's base model from its config, and checks that the adapter can be merged into it."""

from collections.abc import Mapping
from typing import Any

from packtrain.errors import BadInput
from packtrain.json_files import ADAPTER_CONFIG
from packtrain.redaction import has_secret

MERGE_IT = "merge it with peft's `merge_and_unload`, and give the result"
NAME_THE_BASE = f"set `base_model_name_or_path` in its {ADAPTER_CONFIG}"

_MERGEABLE = ("LORA", "IA3", "LOHA", "LOKR")
_LANGUAGE_TASKS = (None, "CAUSAL_LM", "SEQ_2_SEQ_LM")
_PLAIN_INITS = (True, False, "gaussian", "eva", "orthogonal")  # PiSSA, OLoRA, LoftQ and others rewrite the base


def named_base(config: Mapping[str, Any], adapter: str) -> str:
    """Return the base model as the config spells it, and refuse an adapter that is not merged here."""
    if reason := _unsupported(config):
        raise BadInput(f"The adapter {adapter} {reason}.")
    base = config.get("base_model_name_or_path")
    if not (base and isinstance(base, str)):
        raise BadInput(f"The adapter {adapter} names no base model: {NAME_THE_BASE}.")
    if has_secret(base):  # the config is copied into the store as it is
        raise BadInput(f"The adapter {adapter} has a secret in its base model's URI: {NAME_THE_BASE} without it.")
    return base


def _unsupported(config: Mapping[str, Any]) -> str | None:
    if (kind := config.get("peft_type")) not in _MERGEABLE:
        return f"is of type {kind}, and only {', '.join(_MERGEABLE)} can be merged here: give a full model"
    if config.get("alora_invocation_tokens"):
        return "is an activated LoRA, which cannot be merged: give a full model"
    if (task := config.get("task_type")) not in _LANGUAGE_TASKS:
        return f"is for the task {task}, and only a language model's is merged here: {MERGE_IT}"
    if (init := config.get("init_lora_weights", True)) not in _PLAIN_INITS:
        return f"was initialized by {init}, which changes the base model's weights: {MERGE_IT}"
    if config.get("layer_replication"):
        return f"replicates the base model's layers: {MERGE_IT}"
    return None
