"""Correct answers written differently from the worked ones. The checks must accept them all."""

import math
from typing import Any

import torch
from torch import Tensor

from update_dynamics.course.variants import answers


def _total(number: float, all_reduce: Any) -> float:
    return all_reduce(torch.tensor([number], dtype=torch.float64)).item()


@answers("rank_weighted_loss")
def by_the_average_count(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    average = _total(valid.sum().item() / size, all_reduce)
    return (losses * valid).sum() / (average or 1)


@answers("rank_weighted_loss")
def leaving_together(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    if not all_reduce(valid.any(), op="max"):
        return 0 * losses.sum()
    counts = torch.tensor([valid.sum(), 1.0])
    all_reduce(counts, "sum")
    return torch.where(valid, losses, 0).sum() * counts[1] / counts[0]


@answers("sharded_gradient_norm")
def with_hypot(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    own = math.hypot(*(shard.float().norm() for shard in shards))
    return math.hypot(_total(own**2, all_reduce) ** 0.5, *(r.float().norm() for r in replicas))


@answers("sharded_gradient_norm")
def sharing_out_the_replicas(
    shards: list[Tensor], replicas: list[Tensor], all_reduce: Any
) -> float:
    size, total = _total(1, all_reduce), torch.zeros(1)
    for pieces, share in ((shards, 1), (replicas, 1 / size)):
        for piece in pieces:
            total += share * piece.float().pow(2).sum()
    all_reduce(total)
    return total.sqrt().item()


@answers("ranks_agree_to_step")
def with_min_and_max(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> Any:
    fine = torch.tensor(loss).isfinite()
    for gradient in gradients:
        fine &= gradient.isfinite().all()
    return all_reduce(fine, "min") and all_reduce(torch.tensor(targets > 0), "max")


@answers("ranks_agree_to_step")
def letting_nan_spread(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    poison = 0 * loss + sum((0 * gradient).sum().item() for gradient in gradients)
    return _total(poison + targets, all_reduce) > 0
