"""Applies the chat template, tokenizes and truncates, in the same way for every stage.

The built-in templates are chat templates too. So one code path serves all three, and a saved tokenizer can carry
whichever was trained with.
"""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoConfig, AutoTokenizer

from packtrain.config.sections import TemplateName
from packtrain.data.tokenize.word_cache import WordCache, splits_at_words
from packtrain.errors import BadInput, first_line, loading
from packtrain.json_files import read_config
from packtrain.types import Example, Prompt, Turn, ask

_BUILT_IN = {
    "question-answer": (
        "{% for message in messages %}"
        "{% if message['role'] == 'system' %}{{ message['content'] | trim + '\\n\\n' }}"
        "{% elif message['role'] == 'user' %}{{ 'Question: ' + message['content'] | trim + '\\n\\n' }}"
        "{% else %}{{ 'Answer: ' + message['content'] | trim + eos_token }}{% endif %}"
        "{% endfor %}{% if add_generation_prompt %}{{ 'Answer:' }}{% endif %}"
    ),
    "plain": (
        "{% for message in messages %}"
        "{% if message['role'] == 'system' %}{{ message['content'] | trim + '\\n\\n' }}"
        "{% elif message['role'] == 'user' %}{{ message['content'] | trim }}"
        "{% else %}{{ ' ' + message['content'] | trim + eos_token }}{% endif %}"
        "{% endfor %}"
    ),
}
_BOS = "{{ bos_token }}"
_ENCODER_EOS = "{% if add_generation_prompt %}{{ eos_token }}{% endif %}"
_PROBE = ask("Ready?")
_ELLIPSIS = " ... "
PROMPT_SHARE = 0.25  # of the room, which a prompt keeps however long its answers are
LONGEST_TOKEN = 128  # characters; no text of any length averages more


class Template:
    def __init__(
        self, tokenizer: Any, name: TemplateName = "auto", config_eos_ids: Sequence[int] = (), has_encoder: bool = False
    ) -> None:
        """`config_eos_ids` are the EOS tokens in the model's configs, which its tokenizer may not know.

        With an encoder, a prompt and its answer are two texts, and the answer does not continue the prompt.
        """
        self.tokenizer = tokenizer
        self.has_encoder = has_encoder
        if tokenizer.eos_token is None:
            if not config_eos_ids:
                raise BadInput("The model declares no end token: set `eos_token_id` in its config.json.")
            tokenizer.eos_token = tokenizer.convert_ids_to_tokens(config_eos_ids[0])
        if name == "auto":
            name = "chat" if tokenizer.chat_template else "question-answer"
        if name != "chat":
            tokenizer.chat_template = _built_in_template(tokenizer, name, has_encoder)
        self._bos_ids = _bos_ids(tokenizer)
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()  # a tokenizer.json may have been saved with these on
        self._backend.no_padding()
        self._ids: Callable[[str], list[int]] = self._plain_ids
        self._is_built_in = any(
            tokenizer.chat_template == _built_in_template(tokenizer, own, has_encoder) for own in _BUILT_IN
        )
        self._around = lru_cache(256)(self._text_around)
        self._probe_text = self.render(_PROBE)
        self._probe_ids = self.prompt_ids(_PROBE)
        self._overhead = lru_cache(256)(self._template_overhead)
        self._ellipsis_length = len(self._ids(_ELLIPSIS.rstrip()))
        self.end_id, self._closing = self._find_end_of_turn()
        self.end_ids = list(dict.fromkeys([self.end_id, tokenizer.eos_token_id, *config_eos_ids]))
        self._end_texts: list[str] = tokenizer.convert_ids_to_tokens(self.end_ids)

    @classmethod
    def load(cls, folder: Path, name: TemplateName = "auto") -> "Template":
        with loading(f"The config in {folder}"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = load_tokenizer(folder)
        if len(tokenizer) > (embeddings := config.get_text_config().vocab_size):
            raise BadInput(
                f"The model in {folder} has {embeddings} embeddings for {len(tokenizer)} tokens: "
                "save it with its own tokenizer."
            )
        if not tokenizer.is_fast:
            raise BadInput(f"The tokenizer in {folder} is a slow one: save it with a tokenizer.json.")
        if name == "chat" and not tokenizer.chat_template:
            raise BadInput("The model's tokenizer has no chat template: set `template: question-answer`.")
        return cls(tokenizer, name, _config_eos_ids(folder, len(tokenizer)), config.is_encoder_decoder)

    def encode(self, prompt: Prompt, answers: Sequence[str], max_length: int) -> Example | None:
        """Returns ids within `max_length` for each answer, or None if the prompt leaves no room for one.

        The prompt is truncated first. An answer that must be truncated too loses its EOS token.
        """
        answer_ids = [self.answer_ids(answer, max_length) for answer in answers]
        return self.cut(prompt, Example(self.prompt_ids(prompt, max_length), answer_ids), max_length)

    def cut(self, prompt: Prompt, whole: Example, max_length: int) -> Example | None:
        """Truncates as `encode` does, and returns `whole` itself if it fits."""
        prompt_ids = whole.prompt
        wanted = max_length - max(map(len, whole.answers), default=0)
        if len(prompt_ids) <= wanted:
            return whole
        overhead = self._overhead(_system(prompt))
        least = overhead + max(1, int(PROMPT_SHARE * (max_length - overhead)))
        if len(prompt_ids) > (limit := min(max(wanted, least), max_length - 1)):
            truncated = self._truncate(prompt, limit, too_long=True)
            if truncated is None:
                return None
            prompt_ids = truncated[1]
        return Example(prompt_ids, [ids[: max_length - len(prompt_ids)] for ids in whole.answers])

    def fit(self, prompt: Prompt, limit: int) -> Prompt:
        """Truncates a prompt to `ppo.max_prompt_tokens`."""
        if truncated := self._truncate(prompt, limit):
            return truncated[0]
        raise BadInput(
            f"The template leaves a prompt no room in {limit} tokens: "
            "raise `ppo.max_prompt_tokens`, or without PPO `max_length`."
        )

    def render(self, prompt: Prompt, answer: str | None = None) -> str:
        turns = prompt if answer is None else (*prompt, Turn("assistant", answer))
        if not self._is_built_in:
            return self._render(turns, answer is None)
        # The built-in ones never look into a turn's text, so Jinja, which is slow, renders only the rest.
        first, *after_each = self._around(tuple(turn.role for turn in turns), answer is None)
        return first + "".join([turn.content.strip() + after for turn, after in zip(turns, after_each, strict=True)])

    def prompt_ids(self, prompt: Prompt, max_length: int | None = None) -> list[int]:
        """Returns all its ids, unless they are far past `max_length`."""
        return self._ids(self.render(prompt)[: max_length and LONGEST_TOKEN * max_length])

    def answer_ids(self, answer: str, max_length: int | None = None) -> list[int]:
        """Returns all its ids and exactly one EOS token, unless they are far past `max_length`.

        It is tokenized after a short prompt, since a tokenizer may treat the start of a text differently.
        """
        answer = self._strip_eos_text(answer[: max_length and LONGEST_TOKEN * max_length])
        if self.has_encoder:
            return [*self._ids_as_text(answer), self.end_id]
        text = self.render(_PROBE, answer).removesuffix(self._closing)
        ids = self._ids(text)
        head, tail = ids[: len(self._probe_ids)], ids[len(self._probe_ids) :]
        if head != self._probe_ids or any(end in tail for end in self.end_ids):
            # A token spans the join, or the answer quotes an EOS token, which must stay text.
            own_text = text.removeprefix(self._probe_text) if text.startswith(self._probe_text) else answer
            tail = self._ids_as_text(own_text)
        return [*tail, self.end_id]

    def passage_ids(self, lead: str, text: str, last: bool) -> list[int]:
        """Returns a document's ids, with no template, after the token or the BOS that they follow."""
        eos, bos = self.tokenizer.eos_token_id, self.tokenizer.bos_token_id
        lead_ids = self._ids(lead)
        ids = self._ids(lead + text)
        own = ids[len(lead_ids) :] if ids[: len(lead_ids)] == lead_ids else self._ids(text)
        return [*(lead_ids[-1:] or self._bos_ids or [eos if bos is None else bos]), *own, *([eos] if last else [])]

    @property
    def unknown_id(self) -> int | None:
        """GPT-2 and its like name their EOS token as UNK, though no text ever becomes it."""
        unknown: int | None = self.tokenizer.unk_token_id
        return None if unknown in (*self.end_ids, self.tokenizer.bos_token_id) else unknown

    def remember_words(self) -> None:
        """Turns on the word cache, which gives the same ids faster over much text."""
        if splits_at_words(self._backend):
            self._ids = WordCache(self._backend).ids

    def with_system(self, system: str | None) -> str:
        """Returns the chat template to save, with `system` as its default system prompt, as in training."""
        template = str(self.tokenizer.get_chat_template())
        if not (system and system.strip()):
            return template
        if system.strip() not in self.render((Turn("system", system), *_PROBE)):
            raise BadInput("The model's chat template leaves `system` out: set `template: question-answer`.")
        message = json.dumps({"role": "system", "content": system.strip()}, ensure_ascii=False)  # a Jinja literal too
        default = (
            f"{{% if messages[0]['role'] != 'system' %}}{{% set messages = [{message}] + messages %}}{{% endif %}}"
        )
        return default + template.removeprefix(default)

    def decode(self, answer_ids: Sequence[int]) -> str:
        ids = [token for token in answer_ids if token not in self.end_ids]
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)).strip()

    def _render(self, turns: Prompt, add_generation_prompt: bool) -> str:
        messages = [{"role": turn.role, "content": turn.content.strip()} for turn in turns]
        try:
            text = self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=add_generation_prompt, tokenize=False
            )
        except TemplateError as error:
            raise BadInput(f"The chat template fails ({first_line(error)}): set `template: question-answer`.") from None
        return str(text)

    def _text_around(self, roles: tuple[Any, ...], add_generation_prompt: bool) -> list[str]:
        return self._render(tuple(Turn(role, "\0") for role in roles), add_generation_prompt).split("\0")

    def _plain_ids(self, text: str) -> list[int]:
        return list(self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids)

    def _ids_as_text(self, text: str) -> list[int]:
        """Tokenizes special tokens as ordinary text."""
        self._backend.encode_special_tokens = True
        try:
            return self._plain_ids(text)
        finally:
            self._backend.encode_special_tokens = False

    def _find_end_of_turn(self) -> tuple[int, str]:
        """Returns the token that ends an answer, and the template's text from it on.

        A chat template may close a turn with a special token other than the tokenizer's own EOS token.
        """
        after = self.render(_PROBE, "Yes.").rpartition("Yes.")[2]
        special = {*self.tokenizer.added_tokens_decoder, self.tokenizer.eos_token_id}
        for token in self._ids(after):
            if token in special and (text := self.tokenizer.convert_ids_to_tokens(token)).strip():
                return token, after[after.find(text) :]
        return self.tokenizer.eos_token_id, ""

    def _strip_eos_text(self, answer: str) -> str:
        """Data that was prepared for another trainer often has the EOS token written out."""
        answer = answer.strip()
        while typed := next((end for end in self._end_texts if answer.endswith(end)), None):
            answer = answer.removesuffix(typed).rstrip()
        return answer

    def _template_overhead(self, system: Prompt) -> int:
        return len(self.prompt_ids((*system, Turn("user", ""))))

    def _truncate(self, prompt: Prompt, limit: int, too_long: bool = False) -> tuple[Prompt, list[int]] | None:
        """Drops the oldest turns, then the middle of the last, to fit `limit`. Returns the prompt and its ids."""
        system = _system(prompt)
        fitting = {}
        starts = [at for at, turn in enumerate(prompt) if turn.role == "user"]

        def fits(start: int) -> bool:
            kept = system + prompt[start:]
            if sum(len(turn.content) for turn in kept) > LONGEST_TOKEN * limit:
                return False
            fitting[start] = kept, self.prompt_ids(kept)
            return len(fitting[start][1]) <= limit

        first = 0 if not too_long and fits(starts[0]) else bisect_left(starts, True, 1, key=fits)
        return (
            fitting[starts[first]] if first < len(starts) else self._truncate_middle(system, prompt[-1].content, limit)
        )

    def _truncate_middle(self, system: Prompt, text: str, limit: int) -> tuple[Prompt, list[int]] | None:
        """A question's title is at its start and what it asks is often at its end, so both are kept."""
        if len(text) > 2 * (most := LONGEST_TOKEN * limit):
            text = text[:most] + text[-most:]
        starts = [start for start, _ in self._backend.encode(text, add_special_tokens=False).offsets] + [len(text)]
        keep = min(max(1, limit - self._overhead(system) - self._ellipsis_length), len(starts) - 2)
        while keep > 0:
            head, tail = text[: starts[keep - keep // 2]], text[starts[-1 - keep // 2] :]
            prompt = (*system, Turn("user", head + _ELLIPSIS + tail if tail else head))
            ids = self.prompt_ids(prompt)
            if len(ids) <= limit:
                return prompt, ids
            keep = max(keep - len(ids) + limit, 1) if keep > 1 else 0
        return None


def _built_in_template(tokenizer: Any, name: str, has_encoder: bool) -> str:
    """Adds the tokens that the tokenizer itself would put around a prompt."""
    start = "".join(tokenizer.convert_ids_to_tokens(_bos_ids(tokenizer)))
    literal = f"{{{{ {json.dumps(start)} }}}}" if start else ""
    opening = _BOS if start == tokenizer.bos_token else literal
    ends_prompt = has_encoder and tokenizer("a")["input_ids"][-1] == tokenizer.eos_token_id
    return opening + _BUILT_IN[name] + (_ENCODER_EOS if ends_prompt else "")


def _bos_ids(tokenizer: Any) -> list[int]:
    """Returns the ids that it puts before any text. ChatGLM has two."""
    encoding = tokenizer("a", return_special_tokens_mask=True)
    return list(encoding["input_ids"][: encoding["special_tokens_mask"].index(0)])


def _system(prompt: Prompt) -> Prompt:
    return prompt[:1] if prompt[0].role == "system" else ()


def load_tokenizer(folder: Path) -> Any:
    with loading(f"The tokenizer in {folder}"):
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def _config_eos_ids(folder: Path, vocabulary: int) -> list[int]:
    ends: list[int] = []
    for name in ("generation_config.json", "config.json"):
        declared = read_config(folder / name).get("eos_token_id")
        ends += [declared] if isinstance(declared, int) else declared or []
    return [end for end in ends if 0 <= end < vocabulary]
