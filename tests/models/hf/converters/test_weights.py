import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from packtrain.errors import BadInput
from packtrain.models.hf.converters.convert import native_folder
from tests.models.hf.converters.checkpoints import (
    EMBEDDINGS,
    WIDTH,
    WINDOW,
    makers_tensors,
    save_checkpoint,
    save_tensors,
)

IDS = torch.tensor([[(7 * at * at + 3 * at + 5) % EMBEDDINGS for at in range(WINDOW)]])

# The first logits at the last of IDS, recorded from the makers' modelling code on these checkpoints.
RECORDED = [
    ("baichuan", {}, [0.03274, -1.41926, -0.29699, 1.40472]),
    ("baichuan2", {}, [0.02766, -1.11088, -0.23974, 1.27225]),
    ("qwen", {}, [-0.00634, -0.65867, 1.57429, -0.63734]),
    ("internlm", {}, [2.09438, -0.32909, -1.95919, -1.6347]),
    ("internlm2", {}, [0.30471, 0.09987, 1.05166, 0.89436]),
    ("internlm2", {"rope_scaling": {"type": "linear", "factor": 2.0}}, [0.59444, 0.38532, 1.16393, 1.36245]),
    ("internlm3", {}, [-0.10807, -1.51262, 1.20531, -1.86964]),
    ("chatglm2", {}, [-0.7146, -0.91458, -2.13905, -0.74506]),
    ("chatglm2", {"rope_ratio": 16}, [-1.67772, -0.65837, -2.23491, -0.85953]),  # their code, with positions / 16
    ("chatglm3", {}, [-0.7146, -0.91458, -2.13905, -0.74506]),
    ("chatglm3", {"rope_ratio": 50}, [-1.24712, -1.02116, -1.87751, -1.11795]),
]


class Code:
    """Unpickling it calls a function."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return self.file.touch, ()


def stored_tensors(folder):
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


@pytest.mark.parametrize(("kind", "changes", "recorded"), RECORDED)
def test_logits_are_the_makers(kind, changes, recorded, tmp_path):
    folder = native_folder(save_checkpoint(kind, tmp_path / kind, **changes), tmp_path)
    logits = AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=False)(IDS).logits
    assert logits[0, -1, :4].tolist() == pytest.approx(recorded, abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_dtype_is_kept(dtype, tmp_path):
    folder = native_folder(save_checkpoint("baichuan2", tmp_path / "source", dtype), tmp_path)
    tensors = stored_tensors(folder)
    assert {tensor.dtype for tensor in tensors.values()} == {dtype}
    assert AutoModelForCausalLM.from_pretrained(folder, dtype="auto").dtype == dtype
    assert (tensors["lm_head.weight"].float().norm(dim=1) - 1).abs().max() < torch.finfo(dtype).eps


@pytest.mark.parametrize(
    ("name", "tensor", "reason"),
    [
        ("model.layers.0.attention.gate", torch.ones(4), "attention.gate.* has no place"),
        ("model.layers.2.ffn_norm.weight", torch.ones(WIDTH), "layers.2.* has no place"),
        ("output.weight", None, "nothing for `lm_head.weight`"),
        ("output.weight", torch.ones(3, WIDTH), "not of the shape"),
        ("output.weight", torch.ones(EMBEDDINGS, WIDTH, dtype=torch.int8), "not in floating point"),
        ("model.layers.0.attention.wqkv.weight", torch.ones(7, WIDTH), "do not fit the heads"),
    ],
)
def test_tensors_that_do_not_map_are_refused_and_nothing_is_left(name, tensor, reason, tmp_path):
    source, tensors = save_checkpoint("internlm2", tmp_path / "source"), makers_tensors("internlm2") | {name: tensor}
    save_tensors("internlm2", source, {name: tensor for name, tensor in tensors.items() if tensor is not None})
    with pytest.raises(BadInput, match=reason):
        native_folder(source, tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())


def test_a_pickle_runs_no_code(tmp_path):
    source = save_checkpoint("internlm", tmp_path / "source")
    save_tensors("internlm", source, makers_tensors("internlm") | {"extra": Code(tmp_path / "ran")})
    with pytest.raises(BadInput, match="does not load"):
        native_folder(source, tmp_path)
    assert not (tmp_path / "ran").exists()
