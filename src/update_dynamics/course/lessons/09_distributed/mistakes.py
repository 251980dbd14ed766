"""Wrong answers that learners write. Each is wrong in one way; text.toml says why."""

import math
from typing import Any

import torch
from torch import Tensor

from update_dynamics.course.variants import answers


def _count(valid: Tensor, all_reduce: Any) -> Tensor:
    return all_reduce(valid.sum()).clamp(min=1)


@answers("rank_weighted_loss")
def reduces_a_copy(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    all_reduce(valid.sum())
    return losses[valid].sum() * size / valid.sum().clamp(min=1)


@answers("rank_weighted_loss")
def divides_by_own_count(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() / valid.sum().clamp(min=1)


@answers("rank_weighted_loss")
def forgets_the_averaging(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() / _count(valid, all_reduce)


@answers("rank_weighted_loss")
def divides_by_world_size(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() / _count(valid, all_reduce) / size


@answers("rank_weighted_loss")
def reduces_the_loss(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return all_reduce(losses[valid].sum()) / _count(valid, all_reduce)


@answers("rank_weighted_loss")
def counts_every_position(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() * size / _count(torch.ones_like(valid), all_reduce)


@answers("rank_weighted_loss")
def sums_masked_losses(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses.sum() * size / _count(valid, all_reduce)


@answers("rank_weighted_loss")
def leaves_the_graph(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return torch.tensor(losses[valid].sum().item()) * size / _count(valid, all_reduce)


@answers("rank_weighted_loss")
def empty_rank_returns_early(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    if not valid.any():
        return losses.sum() * 0
    return losses[valid].sum() * size / _count(valid, all_reduce)


@answers("rank_weighted_loss")
def empty_rank_gives_a_constant(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Any:
    count = _count(valid, all_reduce)
    return losses[valid].sum() * size / count if valid.any() else torch.tensor(0.0)


@answers("rank_weighted_loss")
def zero_with_its_own_graph(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    count = all_reduce(valid.sum())
    return losses[valid].sum() * size / count if count else torch.zeros((), requires_grad=True)


@answers("rank_weighted_loss")
def clamps_before_reducing(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() * size / all_reduce(valid.sum().clamp(min=1))


@answers("rank_weighted_loss")
def divides_zero_by_zero(losses: Tensor, valid: Tensor, size: int, all_reduce: Any) -> Tensor:
    return losses[valid].sum() * size / all_reduce(valid.sum())


def _squares(pieces: list[Tensor]) -> Tensor:
    return sum((piece.double().square().sum() for piece in pieces), torch.zeros(()).double())


@answers("sharded_gradient_norm")
def norm_of_one_shard(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return math.sqrt(_squares(shards + replicas))


@answers("sharded_gradient_norm")
def adds_the_norms(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return math.sqrt(all_reduce(_squares(shards).sqrt()) ** 2 + _squares(replicas))


@answers("sharded_gradient_norm")
def leaves_it_squared(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return float(all_reduce(_squares(shards)) + _squares(replicas))


@answers("sharded_gradient_norm")
def reduces_the_replicas(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return math.sqrt(all_reduce(_squares(shards + replicas)))


@answers("sharded_gradient_norm")
def ignores_the_replicas(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return math.sqrt(all_reduce(_squares(shards)))


@answers("sharded_gradient_norm")
def reduces_in_the_loop(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    return math.sqrt(sum(all_reduce(_squares([shard])) for shard in shards) + _squares(replicas))


@answers("sharded_gradient_norm")
def idle_rank_stays_out(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    total = all_reduce(_squares(shards)) if shards else 0
    return math.sqrt(total + _squares(replicas))


@answers("sharded_gradient_norm")
def dtype_depends_on_data(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    total = torch.tensor(sum(_squares([shard]).item() for shard in shards))
    return math.sqrt(all_reduce(total) + _squares(replicas))


@answers("sharded_gradient_norm")
def squares_in_16_bits(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> float:
    total = torch.tensor(float(sum(shard.square().sum() for shard in shards)))
    return math.sqrt(all_reduce(total) + _squares(replicas))


@answers("sharded_gradient_norm")
def norm_is_a_tensor(shards: list[Tensor], replicas: list[Tensor], all_reduce: Any) -> Any:
    return (all_reduce(_squares(shards)) + _squares(replicas)).sqrt()


def _finite(loss: float, gradients: list[Tensor]) -> bool:
    return math.isfinite(loss) and all(gradient.isfinite().all() for gradient in gradients)


def _vote(fine: bool, targets: int, all_reduce: Any) -> bool:
    faults, total = all_reduce(torch.tensor([int(not fine), targets])).tolist()
    return faults == 0 and total > 0


@answers("ranks_agree_to_step")
def decides_alone(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(True, targets, all_reduce) and _finite(loss, gradients)


@answers("ranks_agree_to_step")
def sick_rank_leaves(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _finite(loss, gradients) and _vote(True, targets, all_reduce)


@answers("ranks_agree_to_step")
def one_healthy_will_do(
    loss: float, gradients: list[Tensor], targets: int, all_reduce: Any
) -> bool:
    healthy, total = all_reduce(torch.tensor([int(_finite(loss, gradients)), targets])).tolist()
    return healthy > 0 and total > 0


@answers("ranks_agree_to_step")
def lets_inf_through(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    fine = math.isfinite(loss) and not any(gradient.isnan().any() for gradient in gradients)
    return _vote(fine, targets, all_reduce)


@answers("ranks_agree_to_step")
def last_gradient_wins(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(loss, gradients[-1:]), targets, all_reduce)


@answers("ranks_agree_to_step")
def ignores_the_loss(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(0.0, gradients), targets, all_reduce)


@answers("ranks_agree_to_step")
def empty_rank_vetoes(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(loss, gradients) and targets > 0, targets, all_reduce)


@answers("ranks_agree_to_step")
def empty_rank_leaves(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return targets > 0 and _vote(_finite(loss, gradients), targets, all_reduce)


@answers("ranks_agree_to_step")
def asks_its_own_count(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(loss, gradients), 1, all_reduce) and targets > 0


@answers("ranks_agree_to_step")
def steps_on_nothing(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(loss, gradients), 1, all_reduce)


@answers("ranks_agree_to_step")
def tests_the_sum(loss: float, gradients: list[Tensor], targets: int, all_reduce: Any) -> bool:
    return _vote(_finite(loss, [gradient.sum() for gradient in gradients]), targets, all_reduce)
