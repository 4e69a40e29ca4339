import torch
from transformers import Gemma2PreTrainedModel

from packtrain.models.hf.loading import load_model
from tests import plain, tiny


def test_attention_keeps_its_soft_cap_where_transformers_would_choose_sdpa(tmp_path, monkeypatch):
    monkeypatch.setattr(Gemma2PreTrainedModel, "_supports_sdpa", True)  # as in transformers 5.17
    folder, ids = tiny.save_model("gemma2", tmp_path), torch.arange(1, 13)[None]
    torch.testing.assert_close(load_model(folder)(ids).logits, plain.load(folder)(ids).logits)
