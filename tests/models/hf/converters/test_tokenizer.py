"""The expected ids are the libraries' own, put together as the makers' `chat` methods do."""

import json

import pytest
import tiktoken
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from transformers import AutoTokenizer
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

from packtrain.data.tokenize.chat_template import Template
from packtrain.errors import BadInput
from packtrain.models.hf.converters.convert import native_folder
from packtrain.types import Turn, ask
from tests.models.hf.converters.checkpoints import (
    BAICHUAN_ROLE_IDS,
    CHATML_IDS,
    EMBEDDINGS,
    KINDS,
    NATIVE_KIND,
    PIECES,
    save_checkpoint,
    tiktoken_ranks,
)

TEXTS = (
    "the people read philosophy",  # ChatGLM's `eop` and `sop` are within these
    "你好世界。今天 2024 年……龘 🦜",
    "  spaces     and\n\n\ttabs... in 12345.6<br>the end ",
)
SYSTEM, EARLIER, REPLY, QUESTION, ANSWER = "Be brief.", "你好", "the people", "what is 12 + 3?", "the answer 很好"
CHAT = (Turn("system", SYSTEM), Turn("user", EARLIER), Turn("assistant", REPLY), Turn("user", QUESTION))
START, END, END_OF_ANSWER = 1, 2, 4
GLM_START = [PIECES + 1, PIECES + 3]
GLM_SYSTEM, GLM_USER, GLM_ASSISTANT, GLM_OBSERVATION = range(PIECES + 5, PIECES + 9)


@pytest.fixture
def checkpoint(kind, tmp_path):
    return save_checkpoint(kind, tmp_path / kind)


@pytest.fixture
def encode(kind, checkpoint):
    if kind == "qwen":
        ranks = tiktoken_ranks()
        return tiktoken.Encoding(kind, pat_str=PRETOKENIZE_REGEX, mergeable_ranks=ranks, special_tokens={}).encode
    return SentencePieceProcessor(str(checkpoint / "tokenizer.model")).encode


def converted(checkpoint):
    return native_folder(checkpoint, checkpoint.parent, weights=False)


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def chatml(encode, opening, closing, turns):
    ids = []
    for role, content in turns:
        ids += [opening, *encode(f"{role}\n{content}"), closing, *encode("\n")]
    return [*ids, opening, *encode("assistant\n")]


def makers_chat(kind, encode):
    """The ids of CHAT, of ANSWER without its end, and of the end tokens."""
    turns, answer = [(turn.role, turn.content) for turn in CHAT], encode(ANSWER)
    if kind == "baichuan2":
        user, assistant = BAICHUAN_ROLE_IDS.values()
        earlier = [user, *encode(EARLIER), assistant, *encode(REPLY)]
        return [*encode(SYSTEM), *earlier, user, *encode(QUESTION), assistant], answer, [END]
    if kind == "qwen":
        end, opening, closing = (len(tiktoken_ranks()) + place for place in range(3))
        return chatml(encode, opening, closing, turns), answer, [closing, end, opening]
    if kind == "internlm":
        text = f"<|System|>:{SYSTEM}\n<|User|>:{EARLIER}\n<|Bot|>:{REPLY}<eoa>\n<|User|>:{QUESTION}\n<|Bot|>:"
        return [START, *encode(text)], answer, [END_OF_ANSWER, END]
    if kind == "internlm2":
        closing, opening = CHATML_IDS.values()
        return [START, *chatml(encode, opening, closing, turns)], answer, [closing, END]
    if kind == "chatglm2":
        asks, answers = "\n\n问\uff1a", "\n\n答\uff1a"
        text = f"{SYSTEM}\n\n[Round 1]{asks}{EARLIER}{answers}{REPLY}\n\n[Round 2]{asks}{QUESTION}{answers}"
        return GLM_START + encode(text), answer, [END]
    roles = {"system": GLM_SYSTEM, "user": GLM_USER, "assistant": GLM_ASSISTANT}
    ids = [token for role, content in turns for token in (roles[role], *encode("\n"), *encode(content))]
    return [*GLM_START, *ids, GLM_ASSISTANT], encode("\n") + answer, [GLM_USER, END, GLM_OBSERVATION]


@pytest.mark.parametrize("kind", [*KINDS, NATIVE_KIND])
def test_a_text_gets_the_makers_ids_and_comes_back_whole(kind, checkpoint, encode):
    tokenizer = AutoTokenizer.from_pretrained(converted(checkpoint), trust_remote_code=False)
    start = [START] if kind.startswith("internlm") else GLM_START if kind.startswith("chatglm") else []
    for text in TEXTS:
        assert tokenizer(text)["input_ids"] == start + encode(text)
        assert tokenizer.decode(start + encode(text), skip_special_tokens=True) == text


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "baichuan"])
def test_a_chat_gets_the_makers_ids(kind, checkpoint, encode):
    template = Template.load(converted(checkpoint))
    prompt, answer, ends = makers_chat(kind, encode)
    assert template.prompt_ids(CHAT) == prompt
    assert template.answer_ids(ANSWER) == [*answer, ends[0]]
    assert template.end_ids == ends
    assert template.decode(template.answer_ids(ANSWER)) == ANSWER
    quoting = template.answer_ids(f"it ends in {template.tokenizer.convert_ids_to_tokens(ends[0])} here")
    assert quoting.count(ends[0]) == 1


@pytest.mark.parametrize("kind", ["qwen"])
def test_qwen_has_its_makers_system_prompt_unless_another_is_given(checkpoint):
    template = Template.load(converted(checkpoint))
    default = Turn("system", "You are a helpful assistant.")
    assert template.prompt_ids(ask(QUESTION)) == template.prompt_ids((default, *ask(QUESTION)))


@pytest.mark.parametrize(
    ("kind", "file", "changes", "end"),
    [
        ("baichuan", "config.json", {}, "</s>"),
        ("baichuan2", "generation_config.json", dict.fromkeys(BAICHUAN_ROLE_IDS), "</s>"),
        ("qwen", "generation_config.json", {"chat_format": "raw"}, "<|endoftext|>"),
        ("internlm2", "tokenizer_config.json", {"added_tokens_decoder": {}}, "</s>"),
        ("chatglm3", "config.json", {"_name_or_path": "THUDM/chatglm3-6b-base"}, "</s>"),
    ],
)
def test_a_base_checkpoint_gets_no_chat_format(checkpoint, file, changes, end):
    edit(checkpoint / file, **changes)
    assert not AutoTokenizer.from_pretrained(converted(checkpoint)).chat_template
    template = Template.load(converted(checkpoint))
    assert template.tokenizer.convert_ids_to_tokens(template.end_ids) == [end]


@pytest.mark.parametrize("kind", ["internlm2"])
def test_a_fine_tuned_internlm2_keeps_its_template_and_its_tokens_that_have_embeddings(checkpoint):
    edit(checkpoint / "tokenizer_config.json", chat_template="{{ messages[0]['content'] }}<tool>")
    (checkpoint / "added_tokens.json").write_text(json.dumps({"<tool>": PIECES, "[UNUSED_TOKEN_1]": EMBEDDINGS}))
    template = Template.load(converted(checkpoint))
    assert template.prompt_ids(ask(QUESTION))[-1] == PIECES
    assert len(template.tokenizer) == PIECES + 1


@pytest.mark.parametrize("kind", ["chatglm3"])
def test_the_names_that_chatglm3_lists_do_not_break_words(checkpoint, encode):
    listed = {PIECES + 3: {"content": "sop"}, PIECES + 4: {"content": "eop"}}
    edit(checkpoint / "tokenizer_config.json", added_tokens_decoder=listed)
    assert AutoTokenizer.from_pretrained(converted(checkpoint))(TEXTS[0])["input_ids"] == GLM_START + encode(TEXTS[0])


@pytest.mark.parametrize(
    ("kind", "file", "changes", "reason"),
    [
        ("chatglm3", "config.json", {"padded_vocab_size": PIECES}, "embeddings for"),
        ("baichuan2", "generation_config.json", {"user_token_id": EMBEDDINGS}, "has no token"),
        ("qwen", "tokenizer_config.json", {"extra_vocab_file": "more.tiktoken"}, "extra_vocab_file"),
    ],
)
def test_tokens_that_do_not_fit_are_refused(checkpoint, file, changes, reason):
    edit(checkpoint / file, **changes)
    with pytest.raises(BadInput, match=reason):
        converted(checkpoint)


@pytest.mark.parametrize("kind", ["baichuan2"])
def test_a_vocabulary_that_rewrites_text_or_is_missing_is_refused(checkpoint):
    file = checkpoint / "tokenizer.model"
    model = sentencepiece_model_pb2.ModelProto.FromString(file.read_bytes())
    model.normalizer_spec.remove_extra_whitespaces = True
    file.write_bytes(model.SerializeToString())
    with pytest.raises(BadInput, match="leaves text as it is"):
        converted(checkpoint)
    file.unlink()
    with pytest.raises(BadInput, match=r"has no tokenizer\.model"):
        converted(checkpoint)
