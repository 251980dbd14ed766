"""Correct answers written differently from the worked ones. The checks must accept them all."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from update_dynamics.course.variants import answers


@answers("measured_gradient")
def nudging_in_place(f: Callable[..., float], point: list[float], h: float) -> tuple[float, ...]:
    slopes = []
    for index in range(len(point)):
        point[index] += h
        above = f(*point)
        point[index] -= 2 * h
        slopes.append((above - f(*point)) / h / 2)
        point[index] += h
    return tuple(slopes)


@answers("measured_gradient")
def with_a_matrix_of_nudges(f: Callable[..., float], point: list[float], h: float) -> list[float]:
    nudges = h * np.eye(len(point))
    return [(f(*(point + nudge)) - f(*(point - nudge))) / (2 * h) for nudge in nudges]


@answers("line_gradient")
def point_by_point(w: float, b: float, x: Tensor, y: Tensor) -> list[float]:
    dw = db = 0.0
    for given, target in zip(x.tolist(), y.tolist(), strict=True):
        miss = target - w * given - b
        dw -= 2 * miss * given / len(x)
        db -= 2 * miss / len(x)
    return [dw, db]


@answers("line_gradient")
def with_a_design_matrix(w: float, b: float, x: Tensor, y: Tensor) -> list[float]:
    design = torch.stack([x, torch.ones_like(x)], dim=1).float()
    return (2 / len(x) * design.T @ (design @ torch.tensor([w, b]) - y.float())).tolist()


@answers("gradient_descent")
def without_grad_fields(f: Any, parameters: list[Tensor], lr: float, updates: int) -> list[float]:
    history: list[float] = []
    while len(history) < updates:
        loss = f(*parameters)
        history.append(float(loss.detach()))
        for parameter, slope in zip(parameters, torch.autograd.grad(loss, parameters), strict=True):
            parameter.data = parameter.data - lr * slope
    return history


@answers("gradient_descent")
def zeroing_afterwards(f: Any, parameters: list[Any], lr: float, updates: int) -> list[float]:
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)
    history = []
    for _ in range(updates):
        (loss := f(*parameters)).backward()
        for parameter in parameters:
            parameter.detach().add_(parameter.grad, alpha=-lr)
            parameter.grad.zero_()
        history.append(loss.item())
    return history


@answers("line_rate_limit")
def with_a_dot_product(x: Tensor) -> float:
    return float(len(x) / (x @ x))


@answers("line_rate_limit")
def by_bisection(x: Tensor) -> float:
    if not x.any():
        return float("inf")
    safe, unsafe = 0.0, 1e6
    for _ in range(60):
        lr = (safe + unsafe) / 2
        w = 1.0 - lr * (2 * x * x).mean().item()
        safe, unsafe = (lr, unsafe) if abs(w) < 1 else (safe, lr)
    return safe
