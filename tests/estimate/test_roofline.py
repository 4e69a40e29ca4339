"""The formulas, against figures that were counted kernel by kernel, published, or measured by the benchmarks."""

import pytest
import transformers as hf

from packtrain.config.sections import LoraConfig
from packtrain.distributed.cards import card_named
from packtrain.estimate.device import Device
from packtrain.estimate.load import Load
from packtrain.estimate.roofline import GPU, Roofline
from packtrain.estimate.scoring import Scoring
from packtrain.estimate.shape import Shape
from packtrain.models.backbone import Backbone
from packtrain.models.heads import Policy
from packtrain.types import Example
from tests.benchmarks.gpu import work

SHAPES = work.SHAPES | {"70b": work.Shape(8192, 28672, 80, 64, 8, 128256)}
QUERY_VALUE = ("q_proj", "v_proj")
EVERY = (*QUERY_VALUE, "k_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
BATCH = Load.of(work.Work(SHAPES["7b"]).sft)


@pytest.fixture
def on(tmp_path):
    def on(size, card="h100", processes=1, targets=QUERY_VALUE, **options):
        hf.LlamaConfig(**SHAPES[size]._asdict()).save_pretrained(tmp_path)
        shape = Shape.of_language_model(tmp_path, "auto", LoraConfig(targets=targets))
        return Roofline(shape, Device.of_card(card_named(card), processes), **options)

    return on


@pytest.mark.parametrize(
    ("size", "training", "decoding", "gibibytes"), [("7b", 18_900, 5000, 32), ("1b", 92_000, 24_800, 13.4)]
)
def test_an_h100_is_near_the_counted_figures(on, size, training, decoding, gibibytes):
    model = on(size, targets=EVERY)
    assert BATCH.tokens / model.update_seconds(BATCH) == pytest.approx(training, rel=0.15)
    assert model.training_memory(BATCH, 1024).peak / 2**30 == pytest.approx(gibibytes, rel=0.2)
    longer, shorter = (model.decode_seconds(64, [320], [tokens]) for tokens in (128, 1))  # 384 cached, on average
    assert 64 * 127 / (longer - shorter) == pytest.approx(decoding, rel=0.2)


def test_full_fine_tuning_is_near_the_counted_figures(on):
    model = on("1b", is_frozen=False)
    assert BATCH.tokens / model.update_seconds(BATCH) == pytest.approx(62_400, rel=0.15)


def test_an_h100_is_near_what_nemo_automodel_measured(on):
    batch = Load.of([Example([0], [[0] * 4095])] * 32)
    assert batch.tokens / on("8b", targets=EVERY).update_seconds(batch) == pytest.approx(12_473, rel=0.15)


@pytest.mark.parametrize(
    ("size", "card", "processes", "options", "fits"),
    [
        ("7b", "L4", 1, {}, True),
        ("7b", "h100", 1, {"is_frozen": False}, False),
        ("7b", "h100", 4, {"is_frozen": False}, True),
        ("70b", "h100", 1, {}, False),
        ("70b", "h100", 4, {}, True),
        ("70b", "A100 80GB", 1, {"quantization": "nf4"}, True),
        ("70b", "a100-40gb", 8, {"quantization": "int8"}, False),  # which is never sharded
    ],
)
def test_what_fits_is_as_the_manual_sizes_it(on, size, card, processes, options, fits):
    model = on(size, card, processes, **options)
    assert (model.training_memory(BATCH, 1024).least <= model.device.memory) == fits


def test_a_mixture_of_experts_holds_all_and_computes_with_a_few(tmp_path):
    hf.MixtralConfig().save_pretrained(tmp_path)  # 8x7B: 46.7 billion weights, of which a token uses 12.9
    shape = Shape.of_language_model(tmp_path, "auto")
    assert shape.parameters == pytest.approx(46.7e9, rel=0.01)
    assert shape.parameters - shape.idle_parameters == pytest.approx(12.9e9, rel=0.01)


def test_a_shape_is_that_of_the_loaded_model(any_model):
    backbone = Backbone(any_model, "float32")
    parameters = backbone.model.num_parameters()
    adapter = sum(weight.numel() for weight in Policy.new(backbone, LoraConfig(), 0).parameters())
    shape = Shape.of_language_model(any_model, "float32", LoraConfig())
    lm_head = shape.dims.vocab_size * shape.dims.hidden_size  # a checkpoint may have its own, though its config ties it
    assert parameters - shape.parameters in (0, lm_head)
    assert adapter <= shape.adapter_parameters <= 2 * adapter


def test_a_7b_reward_model_is_near_the_counted_figures(tmp_path):
    hf.LlamaConfig(**SHAPES["7b"]._asdict(), num_labels=1).save_pretrained(tmp_path)
    device = Device.of_card(card_named("h100"), 1)
    reward, exact = (Scoring(Roofline(Shape.of_classifier(tmp_path, each), device)) for each in ("auto", "float32"))
    assert (reward.own_bytes / 2**30, exact.own_bytes / 2**30) == pytest.approx((12.3, 24.6), rel=0.01)
    assert (reward.memory(623).peak - GPU.runtime_bytes) / 2**30 == pytest.approx(12.7, rel=0.01)
    assert reward.seconds(Load.sampled([266], [128]) * 64) == pytest.approx(0.84, rel=0.25)
