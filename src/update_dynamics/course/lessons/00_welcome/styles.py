"""Correct answers written differently from the worked one. The checks must accept them all."""

from torch import Tensor

from update_dynamics.course.variants import answers


@answers("distance_moved")
def with_a_loop(before: Tensor, after: Tensor) -> float:
    total = 0.0
    for old, new in zip(before, after, strict=True):
        total += float(new - old) ** 2
    return total**0.5
