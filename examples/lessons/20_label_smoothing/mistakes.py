import torch

from update_dynamics.course.variants import answers


@answers("smoothed_target")
def skips_the_label(label: int, classes: int, smoothing: float) -> torch.Tensor:
    target = torch.full((classes,), smoothing / (classes - 1))
    target[label] = 1 - smoothing
    return target
