"""The one way in which a prompt and its answers become token ids, for every stage.

Our own templates are chat templates too. So one code path serves all three, and a saved tokenizer can carry
whichever was trained with.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers import AutoConfig, AutoTokenizer

from packtrain.errors import BadInput, first_line, loading
from packtrain.examples import Example, Prompt, Turn, ask
from packtrain.settings.steps import TemplateName

_OWN_TEMPLATES = {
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
_PROBE = ask("Ready?")
_CUT_MARK = " ... "
PROMPT_SHARE = 0.25  # of the room, which a prompt keeps however long its answers are


class Template:
    def __init__(self, tokenizer: Any, name: TemplateName = "auto", declared_ends: Sequence[int] = ()) -> None:
        """`declared_ends` are the end tokens in the model's configs, which its tokenizer may not know."""
        self.tokenizer = tokenizer
        if tokenizer.eos_token is None:
            if not declared_ends:
                raise BadInput("The model declares no end token: set `eos_token_id` in its config.json.")
            tokenizer.eos_token = tokenizer.convert_ids_to_tokens(declared_ends[0])
        if name == "auto":
            name = "chat" if tokenizer.chat_template else "question-answer"
        if name != "chat":
            adds_start = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
            tokenizer.chat_template = "{{ bos_token }}" * adds_start + _OWN_TEMPLATES[name]
        self._probe_text, self._probe_ids = self.render(_PROBE), self.prompt_ids(_PROBE)
        self.end_id, self._closing = self._find_closing()
        self.end_ids = list(dict.fromkeys([self.end_id, tokenizer.eos_token_id, *declared_ends]))
        self._end_texts: list[str] = tokenizer.convert_ids_to_tokens(self.end_ids)

    @classmethod
    def load(cls, folder: Path, name: TemplateName = "auto") -> "Template":
        with loading(f"The config in {folder}"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = load_tokenizer(folder)
        if len(tokenizer) > config.vocab_size:
            raise BadInput(
                f"The model in {folder} has {config.vocab_size} embeddings for {len(tokenizer)} tokens: "
                "save it with its own tokenizer."
            )
        if name == "chat" and not tokenizer.chat_template:
            raise BadInput("The model's tokenizer has no chat template: set `template: question-answer`.")
        return cls(tokenizer, name, _declared_ends(folder, len(tokenizer)))

    def encode(self, prompt: Prompt, answers: Sequence[str], max_length: int) -> Example | None:
        """Ids within `max_length` for each answer, or None if the prompt leaves no room for one.

        The prompt is cut first. An answer that must be cut too loses its end token.
        """
        answer_ids = [self.answer_ids(answer) for answer in answers]
        prompt_ids = self.prompt_ids(prompt)
        wanted = max_length - max(map(len, answer_ids))
        if len(prompt_ids) > wanted:
            frame = len(self.prompt_ids((*_system(prompt), Turn("user", ""))))
            least = frame + max(1, int(PROMPT_SHARE * (max_length - frame)))
            shortened = self._shorten(prompt, min(max(wanted, least), max_length - 1))
            if shortened is None:
                return None
            prompt_ids = self.prompt_ids(shortened)
        return Example(prompt_ids, [ids[: max_length - len(prompt_ids)] for ids in answer_ids])

    def fit(self, prompt: Prompt, limit: int) -> Prompt:
        """A prompt to be answered, within `ppo.max_prompt_tokens`."""
        if shortened := self._shorten(prompt, limit):
            return shortened
        raise BadInput(f"The template leaves a prompt no room in {limit} tokens: raise `ppo.max_prompt_tokens`.")

    def render(self, prompt: Prompt, answer: str | None = None) -> str:
        turns = prompt if answer is None else (*prompt, Turn("assistant", answer))
        messages = [{"role": turn.role, "content": turn.content.strip()} for turn in turns]
        try:
            text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=answer is None, tokenize=False)
        except TemplateError as error:
            raise BadInput(f"The chat template fails ({first_line(error)}): set `template: question-answer`.") from None
        return str(text)

    def prompt_ids(self, prompt: Prompt) -> list[int]:
        return self._ids(self.render(prompt))

    def answer_ids(self, answer: str) -> list[int]:
        """A whole answer, with exactly one end token.

        It is tokenized after a short prompt, since a tokenizer may treat the start of a text differently.
        """
        answer = self._without_typed_ends(answer)
        text = self.render(_PROBE, answer).removesuffix(self._closing)
        ids = self._ids(text)
        head, tail = ids[: len(self._probe_ids)], ids[len(self._probe_ids) :]
        if head != self._probe_ids or not set(tail).isdisjoint(self.end_ids):
            # A token spans the join, or the answer quotes an end token, which must stay text.
            own_text = text.removeprefix(self._probe_text) if text.startswith(self._probe_text) else answer
            tail = self._ids(own_text, split_special_tokens=True)
        return [*tail, self.end_id]

    def decode(self, answer_ids: Sequence[int]) -> str:
        ids = [token for token in answer_ids if token not in self.end_ids]
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)).strip()

    def _ids(self, text: str, **options: bool) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False, **options)["input_ids"])

    def _find_closing(self) -> tuple[int, str]:
        """The token that ends an answer, and the template's text from it on.

        A chat template may close a turn with a special token other than the tokenizer's own end token.
        """
        after = self.render(_PROBE, "Yes.").rpartition("Yes.")[2]
        special = {*self.tokenizer.added_tokens_decoder, self.tokenizer.eos_token_id}
        for token in self._ids(after):
            if token in special and (text := self.tokenizer.convert_ids_to_tokens(token)).strip():
                return token, after[after.find(text) :]
        return self.tokenizer.eos_token_id, ""

    def _without_typed_ends(self, answer: str) -> str:
        """Data that was prepared for another trainer often has the end token written out."""
        answer = answer.strip()
        while typed := next((end for end in self._end_texts if answer.endswith(end)), None):
            answer = answer.removesuffix(typed).rstrip()
        return answer

    def _shorten(self, prompt: Prompt, limit: int) -> Prompt | None:
        """The prompt within `limit` tokens: less its oldest turns, then less the middle of its last one."""
        system = _system(prompt)
        turns = prompt[len(system) :]
        for start, turn in enumerate(turns):
            if turn.role == "user" and len(self.prompt_ids(system + turns[start:])) <= limit:
                return system + turns[start:]
        return self._cut_middle(system, turns[-1].content, limit)

    def _cut_middle(self, system: Prompt, text: str, limit: int) -> Prompt | None:
        """A question's title is at its start and what it asks is often at its end, so both are kept."""
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        starts = [start for start, _ in encoded["offset_mapping"]] + [len(text)]
        keep = min(limit, len(starts) - 2)
        while keep > 0:
            head, tail = text[: starts[keep - keep // 2]], text[starts[-1 - keep // 2] :]
            prompt = (*system, Turn("user", head + _CUT_MARK + tail if tail else head))
            excess = len(self.prompt_ids(prompt)) - limit
            if excess <= 0:
                return prompt
            keep = max(keep - excess, 1) if keep > 1 else 0
        return None


def _system(prompt: Prompt) -> Prompt:
    return prompt[:1] if prompt[0].role == "system" else ()


def load_tokenizer(folder: Path) -> Any:
    with loading(f"The tokenizer in {folder}"):
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def read_config(file: Path) -> dict[str, Any]:
    """A file such as `generation_config.json`, which a model need not have."""
    with loading(str(file)):
        return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _declared_ends(folder: Path, vocabulary: int) -> list[int]:
    ends: list[int] = []
    for name in ("generation_config.json", "config.json"):
        declared = read_config(folder / name).get("eos_token_id")
        ends += [declared] if isinstance(declared, int) else declared or []
    return [end for end in ends if 0 <= end < vocabulary]
