import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from packtrain.config.sections import LoraConfig
from packtrain.models.backbone import Backbone
from packtrain.models.engine import cpu_threads
from packtrain.models.engine.packing import pack
from packtrain.models.heads import Policy
from packtrain.training.methods import sft
from packtrain.types import Example
from tests import plain, tiny


@pytest.fixture(autouse=True, scope="module")
def two_threads():
    """`make test` gives each of its processes one."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(2, before))
    yield
    torch.set_num_threads(before)


def test_a_micro_batch_that_would_leave_a_thread_idle_gets_all_the_cores():
    assert cpu_threads.schedule([100, 900, 110]) == ([1], [2, 0])
    assert cpu_threads.schedule([100]) == ([0], [])
    assert cpu_threads.schedule([100, 200, 100]) == ([], [1, 0, 2])


@given(st.lists(st.integers(1, 30), min_size=1))
def test_results_are_joined_in_the_micro_batches_order(lengths):
    batches = pack([Example([number] * length) for number, length in enumerate(lengths)], 1, torch.device("cpu"))
    assert torch.equal(
        torch.cat(cpu_threads.map_micro_batches(lambda packed: packed.input_ids, batches)),
        torch.cat([packed.input_ids for packed in batches]),
    )


def test_threads_run_at_once_with_the_callers_gradient_setting_and_leave_it_its_cores():
    batches, cores, meeting = (
        pack([Example([1])] * 2, 1, torch.device("cpu")),
        torch.get_num_threads(),
        threading.Barrier(2),
    )

    def meet(_row):
        meeting.wait(timeout=60)
        return torch.is_grad_enabled(), torch.get_num_threads()

    with torch.no_grad():
        assert [seen for _, seen in cpu_threads.run_micro_batches(meet, batches)] == [(False, cores // 2)] * 2
    assert torch.get_num_threads() == cores


def test_gradients_repeat_exactly_and_equal_those_of_one_thread(llama, monkeypatch):
    def gradients():
        policy = tiny.disturb(Policy.new(Backbone(llama, "float32"), LoraConfig(), 0))
        policy.backbone.token_budget.micro_batch = 30
        sft.backward(policy, tiny.random_examples(30))
        return torch.cat([weight.grad.flatten() for weight in policy.parameters()])

    first = gradients()
    assert all(torch.equal(gradients(), first) for _ in range(3))
    monkeypatch.setattr(cpu_threads, "MAX_IMBALANCE", 0)
    plain.assert_close(gradients(), first, 1e-5)
