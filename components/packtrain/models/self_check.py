"""Each fast path is tried on a few tokens as a model loads, and is used only if it gives the plain one's result."""

import os
import random

import torch
from torch import Tensor

from packtrain.errors import BadInput, first_line
from packtrain.examples import Example
from packtrain.models.attention import Tokens
from packtrain.models.engine import Engine, Fast
from packtrain.models.packing import Row
from packtrain.progress import say

# Of a result's length, and twice this for gradients. On real models, bfloat16's rounding reaches a third of that.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}
DECODED_TOKENS = 4  # so that a graph is recorded, and then replayed on other values
CACHE_TOKENS = 1024  # flash attention has another kernel for a long cache
SKIP_VARIABLE = "PACKTRAIN_SKIP_PATHS"


def choose_paths(engine: Engine) -> None:
    skipped, expected = _skipped(), _probe(engine)
    for path in engine.candidates:
        if path in skipped or (path is Fast.COMPILED and Fast.LAYERS not in engine.paths):  # only those call them
            continue
        engine.paths.add(path)
        if fault := _fault(engine, expected):
            engine.paths.remove(path)
            say(f"  Warning: the self-check of {path} failed ({fault}), so this step takes the slower, plain path.")
    engine.free_unused_weights()
    if engine.device.type == "cuda":
        say(f"  Fast paths: {', '.join(path for path in Fast if path in engine.paths) or 'none'}")


def _skipped() -> set[Fast]:
    names = os.environ.get(SKIP_VARIABLE, "").replace(",", " ").upper().split()
    if unknown := set(names) - set(Fast.__members__):
        known = ", ".join(Fast.__members__).lower()
        raise BadInput(f"{SKIP_VARIABLE} names `{min(unknown).lower()}`, which is no fast path: choose from {known}.")
    return {Fast[name] for name in names}


def _fault(engine: Engine, expected: dict[str, Tensor]) -> str | None:
    try:
        found = _probe(engine)
    except Exception as error:  # a missing kernel or compiler: each library has its own kinds
        return first_line(error)
    for name, plain in expected.items():
        error_size, size = float((found[name] - plain).norm()), float(plain.norm())
        allowed = TOLERANCE[engine.dtype] * size * (2 if name == "gradients" else 1)
        # A model that is not finite on the plain path is no fault of a fast one, and training says so itself.
        if plain.isfinite().all() and not error_size <= allowed:
            return f"its {name} are off by {error_size / size if size else error_size:.1%}"
    return None


def _probe(engine: Engine) -> dict[str, Tensor]:
    chance = random.Random(0)

    def ids(count: int) -> list[int]:
        return [chance.randrange(engine.sizes.vocabulary) for _ in range(count)]

    found = _train(engine, Row([Example(ids(4), [ids(3)]), Example(ids(3), [ids(2), ids(4)])], engine.device))
    found["decoded states"] = _decode(engine, Row([Example(ids(2)), Example(ids(4))], engine.device))
    return {name: result.detach().float() for name, result in found.items()}


@torch.enable_grad()
def _train(engine: Engine, row: Row) -> dict[str, Tensor]:
    embedded: list[Tensor] = []
    embedding = engine.model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _module, _ids, output: embedded.append(output.requires_grad_())):
        states = engine.under(None)(Tokens(row.ids, row.positions, engine.attention(row.segments), row.before_targets))
    logits = engine.head(states)
    (gradients,) = torch.autograd.grad(
        logits.float().log_softmax(dim=1).gather(1, row.targets[:, None]).sum(), embedded
    )
    return {"states": states, "logits": logits, "gradients": gradients.flatten(end_dim=-2)}


@torch.no_grad()
def _decode(engine: Engine, prompts: Row) -> Tensor:
    lengths = torch.tensor([example.tokens for example in prompts.examples], device=engine.device)
    forward, cache = engine.under(None), engine.cache(len(lengths), len(prompts.ids), CACHE_TOKENS)
    filling = cache.filling(engine.attention(prompts.segments), torch.repeat_interleave(lengths), prompts.positions)
    states = forward(Tokens(prompts.ids, prompts.positions, filling, lengths.cumsum(0) - 1))

    def step() -> None:
        states.copy_(forward(Tokens(prompts.ids[lengths - 2], lengths, cache.extending(lengths))))
        lengths.add_(1)

    repeat = engine.repeating(step)
    for _ in range(DECODED_TOKENS):
        repeat()
    return states
