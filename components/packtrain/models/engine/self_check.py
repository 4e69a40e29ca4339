"""Each fast path is tried on a few tokens as a model loads, and is used only if it gives the plain one's result.

The head, packed rows and the model's own cache answer to its own forward, and the other paths to packed rows.
"""

import os
import random
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from packtrain.errors import BadInput, first_line
from packtrain.models.engine import probes
from packtrain.models.engine.engine import Engine, FastPath
from packtrain.models.engine.packing import PackedBatch
from packtrain.models.generation.static_batching import answer_together
from packtrain.models.hf.families import OTHER
from packtrain.models.ops import logprobs
from packtrain.models.ops.attention import Attend, Tokens
from packtrain.process import SHARD_VARIABLE
from packtrain.progress import say
from packtrain.types import Example

# Of a result's length, and twice this for gradients. On real models, bfloat16's rounding reaches a third of that.
TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15}
DECODED_TOKENS = 4  # so that a graph is recorded, and then replayed on other values
CACHE_TOKENS = 1024  # flash attention has another kernel for a long cache
NARROW_WINDOW = 3  # in the place of any sliding window, which a few tokens would not reach
SKIP_VARIABLE = "PACKTRAIN_SKIP_PATHS"

Results = dict[str, Tensor]


def choose_paths(engine: Engine) -> None:
    if shards := engine.shards:
        with shards.gathered():
            shards.forward(partial(_try_paths, engine))
        if not engine.packs:
            raise BadInput(
                "A model whose rows cannot be packed cannot be sharded: set `quantization`, "
                f"or {SHARD_VARIABLE}=never if it fits on each GPU."
            )
    else:
        _try_paths(engine)
    engine.free_unused_weights()
    if engine.device.type == "cuda" or engine.family is OTHER:
        say(f"  Fast paths: {', '.join(path for path in FastPath if path in engine.paths) or 'none'}")


def _try_paths(engine: Engine) -> None:
    skipped, probe = _skipped(), _Probe(engine)
    probes.require_causal(engine)
    for path in engine.candidates:
        if path in skipped or not path.goes_with(engine.paths):
            continue
        check = probe.check_of(path)
        if fault := _attempt(engine, path, check):
            engine.switch(path, on=False)
            expected = engine.family is OTHER and path in (FastPath.HEAD, FastPath.PACKING)
            say(
                f"  This model does without {path}: {fault}."
                if expected
                else f"  Warning: the self-check of {path} failed ({fault}), so this step takes the slower, plain path."
            )


def _skipped() -> set[FastPath]:
    names = os.environ.get(SKIP_VARIABLE, "").replace(",", " ").upper().split()
    if unknown := set(names) - set(FastPath.__members__):
        known = ", ".join(FastPath.__members__).lower()
        raise BadInput(f"{SKIP_VARIABLE} names `{min(unknown).lower()}`, which is no fast path: choose from {known}.")
    return {FastPath[name] for name in names}


def _attempt(engine: Engine, path: FastPath, check: Callable[[], str | None]) -> str | None:
    try:
        engine.switch(path, on=True)
        return check()
    except Exception as error:  # a missing kernel or compiler: each library has its own kinds
        if engine.shards:
            engine.shards.recover()
        return first_line(error)


class _Probe:
    def __init__(self, engine: Engine) -> None:
        chance = random.Random(0)

        def ids(count: int) -> list[int]:
            return [chance.randrange(engine.sizes.vocabulary) for _ in range(count)]

        self._engine, self._plain = engine, Results()
        self._row = PackedBatch([Example(ids(4), [ids(3)]), Example(ids(3), [ids(2), ids(4)])], engine.device)
        self._prompts = PackedBatch([Example(ids(2)), Example(ids(4))], engine.device)

    def check_of(self, path: FastPath) -> Callable[[], str | None]:
        """Asked for before the path is switched on, to note what it must give. The check tells what is wrong."""
        if path is FastPath.HEAD:
            return partial(probes.in_the_head, self._engine)
        if path is FastPath.PACKING:
            own = self._unpacked()
            return lambda: probes.in_packed_rows(self._engine) or self._difference(self._packed(), own)
        if path is FastPath.CACHE:
            return self._check_cache
        self._plain = self._plain or self._packed(NARROW_WINDOW)
        return lambda: self._difference(self._packed(NARROW_WINDOW), self._plain)

    def _difference(self, found: Results, expected: Results) -> str | None:
        for name, plain in expected.items():
            error_size, size = float((found[name].float() - plain.float()).norm()), float(plain.float().norm())
            allowed = TOLERANCE[self._engine.dtype] * size * (2 if name == "gradients" else 1)
            # A model that is not finite on the plain path is no fault of a fast one, and training says so itself.
            if plain.isfinite().all() and not error_size <= allowed:
                return f"its {name} are off by {error_size / size if size else error_size:.1%}"
        return None

    @torch.no_grad()
    def _check_cache(self) -> str | None:
        prompts = [example.prompt for example in self._prompts.examples]
        drawn = answer_together(self._engine, prompts, [[0.5] * DECODED_TOKENS] * len(prompts), 1.0, [])
        row = PackedBatch(
            [Example(ids, [item.ids]) for ids, item in zip(prompts, drawn, strict=True)], self._engine.device
        )
        states = self._engine.unpacked.states(row.examples, row.logits_indices)
        expected = logprobs.target_logprobs(states, self._engine.lm_head, row.targets, 1.0).cpu()
        found = torch.tensor([item.logprobs for item in drawn]).flatten()
        return self._difference({"log-probabilities": found}, {"log-probabilities": expected})

    def _unpacked(self) -> Results:
        row, unpacked = self._row, self._engine.unpacked
        continued = [Example(item.prompt, [item.prompt[-1:] * DECODED_TOKENS]) for item in self._prompts.examples]
        return {
            "states": unpacked.states(row.examples, row.logits_indices),
            "decoded states": unpacked.states(continued, PackedBatch(continued, self._engine.device).answer_ends),
        }

    def _packed(self, window: int | None = None) -> Results:
        def narrowed(attend: Attend) -> Attend:
            def call(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, own: int | None) -> Tensor:
                return attend(layer, query, key, value, scale, own and (window or own))

            return call

        return self._train(narrowed) | {"decoded states": self._decode(narrowed)}

    @torch.enable_grad()
    def _train(self, narrowed: Callable[[Attend], Attend]) -> Results:
        engine, row, embedded = self._engine, self._row, list[Tensor]()
        forward, embedding = engine.under(None), engine.model.get_input_embeddings()
        with embedding.register_forward_hook(lambda _module, _ids, output: embedded.append(output.requires_grad_())):
            states = forward(
                Tokens(row.input_ids, row.positions, narrowed(engine.attention(row.segments)), row.logits_indices)
            )
        logits = engine.lm_head(states)
        chances = logits.float().log_softmax(dim=1).gather(1, row.targets[:, None])
        (gradients,) = torch.autograd.grad(chances.sum(), embedded)
        return {"states": states.detach(), "logits": logits.detach(), "gradients": gradients.flatten(end_dim=-2)}

    @torch.no_grad()
    def _decode(self, narrowed: Callable[[Attend], Attend]) -> Tensor:
        """Each prompt goes on with its last token, over and over."""
        engine, prompts = self._engine, self._prompts
        lengths = torch.tensor([example.tokens for example in prompts.examples], device=engine.device)
        ends, slots = lengths.cumsum(0) - 1, torch.repeat_interleave(lengths)
        forward, cache = engine.under(None), engine.cache(len(lengths), len(prompts.input_ids), CACHE_TOKENS)
        filling = cache.filling(engine.attention(prompts.segments), slots, prompts.positions)
        states = forward(Tokens(prompts.input_ids, prompts.positions, narrowed(filling), ends))

        def step() -> None:
            states.copy_(forward(Tokens(prompts.input_ids[ends], lengths, narrowed(cache.extending(lengths)))))
            lengths.add_(1)

        repeat = engine.repeating(step)
        for _ in range(DECODED_TOKENS):
            repeat()
        return states
