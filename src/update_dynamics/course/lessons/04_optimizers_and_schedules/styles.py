"""Correct answers written differently from the worked ones. The checks must accept them all."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import update_dynamics as ud
from update_dynamics.course.variants import answers


@answers("momentum_step")
def in_place_on_copies(
    w: Tensor, g: Tensor, u: Tensor, lr: float, momentum: float, weight_decay: float = 0
) -> list[Tensor]:
    u = u.clone().mul_(momentum).add_(g).add_(w, alpha=weight_decay)
    return [torch.add(w, u, alpha=-lr), u]


@answers("adamw_step")
def with_a_corrected_step_size(
    w: Tensor,
    g: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> list[Tensor]:
    m, v = m.lerp(g, 1 - betas[0]), v.lerp(g * g, 1 - betas[1])
    root = math.sqrt(1 - betas[1] ** step)
    size = lr * root / (1 - betas[0] ** step)
    return [w - lr * weight_decay * w - size * m / (v.sqrt() + eps * root), m, v]


@answers("clip_gradients_")
def by_assigning_to_grad(parameters: Iterable[Any], max_norm: float) -> float:
    parameters = [p for p in parameters if p.grad is not None]
    if not parameters:
        return 0.0
    norm = torch.cat([p.grad.reshape(-1) for p in parameters]).norm()
    if norm.isfinite():
        for p in parameters:
            p.grad = p.grad * (max_norm / (norm + 1e-6)).clamp(max=1)
    return float(norm)


@answers("clip_gradients_")
def with_the_library(parameters: Iterable[Tensor], max_norm: float) -> float:
    gradients = [p.grad for p in parameters if p.grad is not None]
    if math.isfinite(norm := ud.global_norm(gradients)):
        scale = ud.global_clip_scale(gradients, max_norm)
        for gradient in gradients:
            gradient *= scale
    return norm


@answers("warmup_cosine_lr")
def with_a_squared_cosine(k: int, peak_lr: float, min_lr: float, warmup: int, total: int) -> float:
    if min(k, warmup, total - warmup) < 0:
        raise ValueError
    if k in range(warmup):
        return np.linspace(0, peak_lr, warmup + 1)[k + 1]
    kept = np.cos(np.pi / 2 * (k - warmup) / (total - warmup)) ** 2 if k < total else 0
    return kept * peak_lr + (1 - kept) * min_lr


@answers("UpdateClock")
class counting_down:
    def __init__(self, optimizer: Any, schedule: Any, window_size: int, updates: int = 0) -> None:
        self.optimizer, self.schedule, self.updates = optimizer, schedule, updates
        self.size = self.left = window_size

    def tick(self, last: bool = False) -> Any:
        self.left = 0 if last else self.left - 1
        if self.left:
            return False
        self.left, flags = self.size, []
        for group in self.optimizer.param_groups:
            group["lr"] = self.schedule(self.updates)
            flags += [p.grad.isfinite().all() for p in group["params"] if p.grad is not None]
        good = torch.stack(flags).all() if flags else False
        if good:
            self.updates += 1
            self.optimizer.step()
        self.optimizer.zero_grad()
        return good
