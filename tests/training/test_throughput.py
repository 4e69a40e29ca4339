import pytest
import torch

from packtrain import progress
from packtrain.config.sections import FitConfig, LoraConfig
from packtrain.data.dataset import Examples
from packtrain.distributed import hardware
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.training.hooks import Hooks
from packtrain.training.methods import sft
from tests import tiny


@pytest.mark.parametrize("peak", [None, 2])
def test_each_step_logs_its_rate_and_on_a_known_gpu_its_mfu(llama, tmp_path, monkeypatch, capsys, peak):
    monkeypatch.setattr(hardware, "peak_teraflops", lambda: peak)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    tiny.write_examples(tmp_path, tiny.random_examples(4, answers=(1, 1)))
    policy, data, logged = Policy.new(Backbone(llama, "bfloat16"), LoraConfig(), 0), Examples(tmp_path), []
    hooks = Hooks(log=lambda figures, _step: logged.append(figures))
    _, history = sft.train_sft(policy, data, data, FitConfig(max_steps=2, batch_size=4), 0, hooks)
    policy.backbone.flop_counter.flops = 0
    sft.backward(policy, data.first(4))
    for figures, step in zip(logged, history.steps, strict=True):
        assert figures["rate"] == step["work"] / step["seconds"]
        assert figures["teraflops"] * 1e12 * step["seconds"] == pytest.approx(policy.backbone.flop_counter.flops)
        assert figures.get("mfu") == (peak and figures["teraflops"] / peak)
    printed = capsys.readouterr().err
    assert printed.count(" tokens/s") == 2 and printed.count("MFU ") == (2 if peak else 0)


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA L40S", 362),
        ("NVIDIA L4", 121),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("NVIDIA RTX A1000", None),
        ("Tesla T4", None),
    ],
)
def test_a_cards_peak_is_found_by_its_name(monkeypatch, name, peak):
    monkeypatch.setattr(hardware, "device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: name)
    assert hardware.peak_teraflops() == peak
