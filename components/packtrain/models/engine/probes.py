"""What a model may do in its own forward that our head or our packed rows would silently leave out.

These tests are exact. A comparison of results has to allow for bfloat16's rounding, and a soft cap hides in that.
"""

import torch
from torch import Tensor

from packtrain.errors import BadInput, first_line, is_out_of_memory
from packtrain.models.engine.engine import Engine
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.hf.families import OTHER
from packtrain.models.ops.attention import Tokens
from packtrain.types import Example

LARGE_LOGIT = 10_000  # far past any cap
SAME = 0.01  # of a result's length, between two runs of the same operations
_PLAIN_LAYERS = {"full_attention", "sliding_attention"}


def require_causal(engine: Engine) -> None:
    """Even the plainest pass needs a forward that runs, and in which no token sees a later one."""
    row = PackedBatch([Example([1], [[2, 3, 4, 5]]), Example([1], [[2, 6, 7, 8]])], engine.device)
    try:
        first, second = engine.unpacked.states(row.examples, row.logits_indices).chunk(2)
    except Exception as error:  # each model has its own kinds
        if is_out_of_memory(error):
            raise
        if getattr(engine.model, "is_quantized", False):
            raise BadInput(f"The model does not run quantized ({first_line(error)}): unset `quantization`.") from None
        raise BadInput(f"The model cannot be run on text alone ({first_line(error)}): choose another.") from None
    if _differ(first[:2], second[:2]):
        raise BadInput("The model reads ahead, so it cannot learn to write: choose a causal language model or a T5.")


def in_the_head(engine: Engine) -> str | None:
    states = torch.randn(4, engine.sizes.width, generator=torch.Generator().manual_seed(0))
    states = states.to(engine.device, engine.dtype)
    states = states * LARGE_LOGIT / engine.lm_head(states).abs().max()
    own, plain = engine.unpacked.head(states), engine.lm_head(states)
    return "its logits are capped or scaled" if own.shape != plain.shape or _differ(own, plain) else None


def in_packed_rows(engine: Engine) -> str | None:
    config, asked = engine.model.config.get_text_config(), engine.stock.windows()
    if [layer for layer, _ in asked] != list(range(engine.sizes.layers)):
        return "not every layer has an attention that can be replaced"
    if engine.family is not OTHER:  # whose configs may hold keys that they never read
        return None
    kinds = set(getattr(config, "layer_types", None) or ())
    if kinds - _PLAIN_LAYERS:
        return f"it has layers of type `{min(kinds - _PLAIN_LAYERS)}`"
    slides = "sliding_attention" in kinds if kinds else getattr(config, "sliding_window", None)
    if slides and not any(window for _, window in asked):
        return "its sliding window is only in its mask"
    return _across_examples(engine)


@torch.enable_grad()
def _across_examples(engine: Engine) -> str | None:
    row, embedded = PackedBatch([Example([1], [[2, 3]]), Example([4], [[5, 6]])], engine.device), list[Tensor]()
    tokens, embedding = (
        Tokens(row.input_ids, row.positions, engine.attention(row.segments)),
        engine.model.get_input_embeddings(),
    )
    with embedding.register_forward_hook(lambda _module, _ids, output: embedded.append(output.requires_grad_())):
        states = engine.stock(tokens)
    (influence,) = torch.autograd.grad(states[3:, 0].sum(), embedded)
    if influence.flatten(end_dim=-2)[:3].any():
        return "its tokens see each other outside attention"
    if torch.equal(states, engine.stock(tokens._replace(positions=torch.zeros_like(row.positions)))):
        return "it takes no positions"
    return None


def _differ(found: Tensor, expected: Tensor) -> bool:
    """Never for a model that is not finite, of which training says so itself."""
    return bool((found.float() - expected.float()).norm() > SAME * expected.float().norm())
