"""Wrong answers that learners write. Each is wrong in one way; text.toml says why."""

from torch import Tensor

from update_dynamics.course.variants import answers


@answers("distance_moved")
def subtracts_the_lengths(before: Tensor, after: Tensor) -> float:
    return (after.norm() - before.norm()).item()


@answers("distance_moved")
def adds_the_changes(before: Tensor, after: Tensor) -> float:
    return (after - before).abs().sum().item()


@answers("distance_moved")
def lets_changes_cancel(before: Tensor, after: Tensor) -> float:
    return (after - before).sum().item()


@answers("distance_moved")
def forgets_square_root(before: Tensor, after: Tensor) -> float:
    return (after - before).square().sum().item()


@answers("distance_moved")
def returns_a_tensor(before: Tensor, after: Tensor) -> Tensor:
    return (after - before).norm()
