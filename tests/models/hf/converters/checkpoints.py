"""Tiny random checkpoints in their makers' layouts. Nothing here comes from the converters."""

import json
from base64 import b64encode
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from safetensors.torch import save_file

KINDS = ("baichuan", "baichuan2", "qwen", "internlm", "internlm2", "chatglm2", "chatglm3")
NATIVE_KIND = "internlm3"  # it ships remote code too, but transformers reads its files as they are

WIDTH, INNER, HEADS, KEY_HEADS, HEAD_SIZE, LAYERS, WINDOW = 32, 48, 4, 2, 8, 2, 256
PIECES, EMBEDDINGS = 420, 640  # as in the real ones, some embeddings have no token
CHATML_IDS = {"<|im_end|>": 4, "<|im_start|>": 5}
BAICHUAN_ROLE_IDS = {"user_token_id": 3, "assistant_token_id": 4}

_LINES = (
    "the people of the town read philosophy in the morning and answer the questions in the evening",
    "Question: what is the user to do when the system is down? Answer: ask the assistant, thanks.",
    "Round 12 of 345 went well,  and    so did the others",
    "你好。今天的天气很好。我们今天去哪里。问答。你好世界。",
)
_SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS}
_LLAMA = _SIZES | {
    "vocab_size": EMBEDDINGS,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": WINDOW,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-3,  # large enough to show in the logits
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_CHATGLM = _SIZES | {
    "model_type": "chatglm",
    "padded_vocab_size": EMBEDDINGS,
    "ffn_hidden_size": INNER,
    "num_layers": LAYERS,
    "seq_length": WINDOW,
    "kv_channels": HEAD_SIZE,
    "multi_query_attention": True,
    "multi_query_group_num": KEY_HEADS,
    "add_qkv_bias": True,
    "original_rope": True,
    "layernorm_epsilon": 1e-3,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_GROUPED = _LLAMA | {"num_key_value_heads": KEY_HEADS, "bias": False, "rope_theta": 1000000}
_CONFIGS = {
    "baichuan": _LLAMA | {"model_type": "baichuan", "architectures": ["BaiChuanForCausalLM"]},
    "baichuan2": _LLAMA | {"model_type": "baichuan", "architectures": ["BaichuanForCausalLM"]},
    "qwen": _SIZES
    | {
        "model_type": "qwen",
        "vocab_size": EMBEDDINGS,
        "intermediate_size": 2 * INNER,
        "num_hidden_layers": LAYERS,
        "kv_channels": HEAD_SIZE,
        "seq_length": WINDOW,
        "max_position_embeddings": 4 * WINDOW,
        "layer_norm_epsilon": 1e-3,
        "rotary_emb_base": 500,
    },
    "internlm": _LLAMA | {"model_type": "internlm", "bias": True, "rotary": {"base": 500, "type": "dynamic"}},
    "internlm2": _GROUPED | {"model_type": "internlm2", "rope_scaling": {"type": "dynamic", "factor": 2.0}},
    "internlm3": _GROUPED
    | {"model_type": "internlm3", "head_dim": HEAD_SIZE, "rope_scaling": {"rope_type": "dynamic", "factor": 6.0}},
    "chatglm2": _CHATGLM | {"_name_or_path": "THUDM/chatglm2-6b"},
    "chatglm3": _CHATGLM | {"_name_or_path": "THUDM/chatglm3-6b"},
}
_SPARE = ("[UNUSED_TOKEN_0]", "[UNUSED_TOKEN_1]", "[UNUSED_TOKEN_2]", "……")
_VOCABULARIES = {  # whether a space is put before the text, and the user-defined pieces
    "baichuan": (True, ("……",)),
    "baichuan2": (False, ("<reserved_106>", "<reserved_107>", "\n", ".", "...", "<br>")),
    "internlm": (False, ("<eoh>", "<eoa>")),
    "internlm2": (False, _SPARE),
    "internlm3": (True, _SPARE),
    "chatglm2": (True, ()),
    "chatglm3": (True, ()),
}


def makers_config(kind, **changes):
    remote_code = {"AutoModelForCausalLM": "modeling.Model", "AutoConfig": "configuration.Config"}
    return _CONFIGS[kind] | {"auto_map": remote_code, "tie_word_embeddings": False} | changes


def save_checkpoint(kind, folder, dtype=torch.float32, **changes):
    """A chat checkpoint, if the kind has any. `changes` are to its config.json."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = makers_config(kind, torch_dtype=str(dtype).removeprefix("torch."), **changes)
    for name, content in {"config": config, **_prompting_files(kind)}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    if kind == "qwen":
        lines = [b"%s %d\n" % (b64encode(token), rank) for token, rank in tiktoken_ranks().items()]
        (folder / "qwen.tiktoken").write_bytes(b"".join(lines))
    else:
        (folder / "tokenizer.model").write_bytes(_sentencepiece_model(*_VOCABULARIES[kind]))
    save_tensors(kind, folder, {name: tensor.to(dtype) for name, tensor in makers_tensors(kind).items()})
    return folder


def save_tensors(kind, folder, tensors):
    """In two shards, which part within a layer."""
    is_safe, names, places = kind in ("qwen", "internlm3"), list(tensors), {}
    stem, suffix, save = ("model", "safetensors", save_file) if is_safe else ("pytorch_model", "bin", torch.save)
    for number, part in enumerate((names[:6], names[6:]), 1):
        file = f"{stem}-{number:05}-of-00002.{suffix}"
        save({name: tensors[name] for name in part}, folder / file)
        places |= dict.fromkeys(part, file)
    (folder / f"{stem}.{suffix}.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))


def makers_tensors(kind):
    random = np.random.RandomState(0)  # its stream never changes, and recorded logits depend on it
    tensors = {}
    for name, shape in _shapes(kind).items():
        is_norm = len(shape) == 1 and name.endswith("weight")
        tensors[name] = torch.tensor(random.normal(float(is_norm), 0.2, shape), dtype=torch.float32)
    if kind.startswith("chatglm"):
        tensors["transformer.rotary_pos_emb.inv_freq"] = torch.tensor([1.0, 0.01])
    return tensors


@cache
def tiktoken_ranks():
    from tiktoken._educational import bpe_train

    return bpe_train("\n".join(_LINES), 380, r" ?\p{L}+|\p{N}|\s+|.", visualise=None)


@cache
def _sentencepiece_model(prefixes, user_defined):
    model = BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_LINES),
        model_writer=model,
        model_type="bpe",
        vocab_size=PIECES,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=prefixes,
        user_defined_symbols=list(user_defined),
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _prompting_files(kind):
    tokenizer = {"tokenizer_class": "MakersTokenizer", "auto_map": {"AutoTokenizer": ["tokenization.Tokenizer", None]}}
    tokenizer["add_bos_token"] = kind.startswith("internlm")
    if kind == "internlm3":
        tokenizer |= {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    if kind in ("internlm2", "internlm3"):
        tokenizer["added_tokens_decoder"] = {at: {"content": text, "special": True} for text, at in CHATML_IDS.items()}
    generation = {"baichuan2": BAICHUAN_ROLE_IDS, "qwen": {"chat_format": "chatml"}}.get(kind)
    return {"tokenizer_config": tokenizer} | ({"generation_config": generation} if generation else {})


def _shapes(kind):
    (embedding, layers, norm, head), layer = _parts(kind)
    shapes = {f"{embedding}.weight": (EMBEDDINGS, WIDTH)}
    for number in range(LAYERS):
        shapes |= {f"{layers}.{number}.{name}": shape for name, shape in layer.items()}
    return shapes | {f"{norm}.weight": (WIDTH,), f"{head}.weight": (EMBEDDINGS, WIDTH)}


def _parts(kind):
    """The names of the embedding, the layers, the last norm and the head; and one layer's shapes."""
    keys, square, up, down = KEY_HEADS * HEAD_SIZE, (WIDTH, WIDTH), (INNER, WIDTH), (WIDTH, INNER)
    outer = ("model.embed_tokens", "model.layers", "model.norm", "lm_head")
    norms, biased = ("input_layernorm", "post_attention_layernorm"), ()
    linear = {"mlp.gate_proj": up, "mlp.up_proj": up, "mlp.down_proj": down, "self_attn.o_proj": square}
    if kind.startswith("baichuan"):
        linear["self_attn.W_pack"] = (3 * WIDTH, WIDTH)
    elif kind == "internlm":
        biased = [f"self_attn.{letter}_proj" for letter in "qkvo"]
        linear |= dict.fromkeys(biased, square)
    elif kind == "internlm3":
        linear |= {"self_attn.q_proj": square, "self_attn.k_proj": (keys, WIDTH), "self_attn.v_proj": (keys, WIDTH)}
    elif kind == "internlm2":
        outer, norms = ("model.tok_embeddings", "model.layers", "model.norm", "output"), ("attention_norm", "ffn_norm")
        linear = {"attention.wqkv": (WIDTH + 2 * keys, WIDTH), "attention.wo": square}
        linear |= {"feed_forward.w1": up, "feed_forward.w2": down, "feed_forward.w3": up}
    elif kind == "qwen":
        outer = ("transformer.wte", "transformer.h", "transformer.ln_f", "lm_head")
        norms, biased = ("ln_1", "ln_2"), ["attn.c_attn"]
        linear = {"attn.c_attn": (3 * WIDTH, WIDTH), "attn.c_proj": square}
        linear |= {"mlp.w1": up, "mlp.w2": up, "mlp.c_proj": down}
    else:
        inner = ("embedding.word_embeddings", "encoder.layers", "encoder.final_layernorm", "output_layer")
        outer, biased = [f"transformer.{name}" for name in inner], ["self_attention.query_key_value"]
        linear = {"self_attention.query_key_value": (WIDTH + 2 * keys, WIDTH), "self_attention.dense": square}
        linear |= {"mlp.dense_h_to_4h": (2 * INNER, WIDTH), "mlp.dense_4h_to_h": down}
    layer = {f"{name}.weight": shape for name, shape in (linear | dict.fromkeys(norms, (WIDTH,))).items()}
    return outer, layer | {f"{name}.bias": linear[name][:1] for name in biased}
