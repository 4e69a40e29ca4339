"""A batch's gradient, added up over its rows and over the ranks."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from packtrain.distributed import collectives
from packtrain.distributed.fsdp import ShardedModel, is_sharded
from packtrain.models.engine.cpu_threads import compute_rows
from packtrain.models.engine.packing import PackedBatch, divide, dummy_batch, own_examples
from packtrain.models.heads import Policy, Scorer
from packtrain.types import Example

Loss = Callable[[PackedBatch], Tensor]


def backpropagate(
    role: Policy | Scorer, examples: Sequence[Example], losses: Loss, count: int, in_order: bool = False
) -> Tensor:
    """Set the gradient of the mean of all `count` losses, however ranks and rows divide them, and return the mean.

    Ask for `in_order` if `losses` reads a row's place in the batch. Otherwise the rows can be more even.
    """
    backbone, (own, place) = role.backbone, own_examples(examples, in_order)

    def add_up() -> Tensor:
        rows = backbone.pack(divide(own, backbone.token_budget.micro_batch), in_order, place)
        accumulate = partial(_on_shards, backbone.fsdp) if backbone.fsdp else _on_a_whole_model
        return accumulate(role, rows, lambda row: losses(row).sum() / count)

    mean = backbone.token_budget.fitting(add_up)
    gradients = (weight.grad for weight in role.parameters() if weight.grad is not None)
    collectives.all_reduce_sum([mean, *(gradient for gradient in gradients if not is_sharded(gradient))])
    return mean


def _on_a_whole_model(role: Policy | Scorer, rows: Sequence[PackedBatch], loss_of: Loss) -> Tensor:
    """Lanes may not add to one `grad` at the same time, so each row's gradient is taken apart."""
    parameters = role.parameters()

    def differentiate(row: PackedBatch) -> list[Tensor]:
        loss = loss_of(row)
        return [loss.detach(), *torch.autograd.grad(loss, parameters, materialize_grads=True)]

    totals = [torch.zeros((), device=role.backbone.device), *map(torch.zeros_like, parameters)]
    for _, share in compute_rows(differentiate, rows):
        torch._foreach_add_(totals, share)
        share.clear()  # before the next row is computed
    for parameter, gradient in zip(parameters, totals[1:], strict=True):
        parameter.grad = gradient
    return totals[0]


def _on_shards(shards: ShardedModel, role: Policy | Scorer, rows: Sequence[PackedBatch], loss_of: Loss) -> Tensor:
    parameters, total = role.parameters(), torch.zeros((), device=role.backbone.device)
    scale = (
        collectives.world_size() if is_sharded(parameters[0]) else 1
    )  # FSDP averages the gradients of its own weights
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)

    def learn(loss_of: Loss, row: PackedBatch) -> None:
        loss = shards.forward(lambda: loss_of(row))
        (scale * loss).backward()
        total.add_(loss.detach())

    through = role.logprobs if isinstance(role, Policy) else role.scores
    with shards.in_step(partial(learn, lambda row: 0 * through(row).sum(), dummy_batch(role.backbone.device))):
        for row in rows:
            learn(loss_of, row)
    return total
