"""Correct answers written differently from the worked ones. The checks must accept them all."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor, nn

from update_dynamics.course.variants import answers


@answers("round_to_float_format")
def with_a_logarithm(x: float, exponent_bits: int, fraction_bits: int) -> float:
    if math.isnan(x) or abs(x) in (0, math.inf):
        return x
    top = 2 ** (exponent_bits - 1) - 1
    power = max(math.floor(math.log2(abs(x))), 1 - top) - fraction_bits
    size = round(abs(x) / 2**power) * 2**power
    if size > (2 - 2**-fraction_bits) * 2**top:
        size = math.inf
    return size if x > 0 else -size


@answers("round_to_float_format")
def by_doubling_the_gap(x: float, exponent_bits: int, fraction_bits: int) -> float:
    if not math.isfinite(x):
        return x
    gap = Fraction(2) ** (2 - 2 ** (exponent_bits - 1) - fraction_bits)
    for _ in range(2**exponent_bits - 2):
        steps = round(Fraction(x) / gap)
        if abs(steps) < 2 ** (fraction_bits + 1):
            return float(steps * gap)
        gap *= 2
    return x * math.inf


@answers("DynamicLossScaler")
class with_a_countdown:
    def __init__(
        self,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
    ) -> None:
        self.scale = torch.tensor(init_scale)
        self.factors = {True: growth_factor, False: backoff_factor}
        self.interval = self.wait = growth_interval

    def update(self, finite: bool) -> None:
        self.wait = self.wait - 1 if finite else 0
        if not self.wait:
            proposed = self.scale * self.factors[finite]
            self.scale, self.wait = proposed.where(proposed.isfinite(), self.scale), self.interval

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


@answers("scaled_optimizer_step")
def with_one_factor(optimizer: Any, scale: float, limit: float, scheduler: Any = None) -> bool:
    every = (p.grad for group in optimizer.param_groups for p in group["params"])
    gradients = [gradient for gradient in every if gradient is not None]
    norm = math.sqrt(sum(g.double().square().sum().item() for g in gradients)) / scale
    if math.isfinite(norm):
        for gradient in gradients:
            gradient *= (limit / norm if norm > limit else 1.0) / scale
        optimizer.step()
        if scheduler:
            scheduler.step()
    optimizer.zero_grad(set_to_none=False)
    return math.isfinite(norm)


@answers("scaled_optimizer_step")
def checking_the_norm(optimizer: Any, scale: float, limit: float, scheduler: Any = None) -> Any:
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = parameter.grad / scale
    finite = nn.utils.clip_grad_norm_(parameters, limit).isfinite()
    for stepper in (optimizer, scheduler):
        if finite and stepper is not None:
            stepper.step()
    optimizer.zero_grad()
    return finite


@answers("MasterWeights")
class with_parameters_in_a_dict:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.twins = {p: nn.Parameter(p.data.to(torch.float32, copy=True)) for p in parameters}
        self.masters = tuple(self.twins.values())

    def step(self, optimizer: Any, loss_scale: float = 1.0) -> None:
        for parameter, master in self.twins.items():
            if parameter.grad is not None:
                master.grad, parameter.grad = parameter.grad.float().div(loss_scale), None
        optimizer.step()
        optimizer.zero_grad()
        for parameter, master in self.twins.items():
            parameter.data = master.data.to(parameter.dtype, copy=True)
