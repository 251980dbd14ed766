"""Wrong answers that learners write. Each is wrong in one way; text.toml says why."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from update_dynamics.course.variants import answers


def _pull(weight: Tensor, gradient: Tensor, settings: dict[str, Any]) -> Tensor:
    return gradient + settings.get("weight_decay", 0.0) * weight


@answers("momentum_step")
def averages_the_gradients(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u = settings["momentum"] * u + (1 - settings["momentum"]) * _pull(w, g, settings)
    return w - settings["lr"] * u, u


@answers("momentum_step")
def puts_the_rate_in_the_velocity(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u = settings["momentum"] * u + settings["lr"] * _pull(w, g, settings)
    return w - u, u


@answers("momentum_step")
def steps_with_the_old_velocity(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    return w - settings["lr"] * u, settings["momentum"] * u + _pull(w, g, settings)


@answers("momentum_step")
def decays_outside_the_velocity(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u = settings["momentum"] * u + g
    return w - settings["lr"] * _pull(w, u, settings), u


@answers("momentum_step")
def leaves_out_the_decay(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u = settings["momentum"] * u + g
    return w - settings["lr"] * u, u


@answers("momentum_step")
def works_in_place(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u.mul_(settings["momentum"]).add_(_pull(w, g, settings))
    return w.sub_(settings["lr"] * u), u


@answers("momentum_step")
def changes_the_gradient(w: Tensor, g: Tensor, u: Tensor, **settings: Any) -> Any:
    u = settings["momentum"] * u + g.copy_(_pull(w, g, settings))
    return w - settings["lr"] * u, u


def _adamw(values: tuple[Any, ...], settings: dict[str, Any], fault: str = "") -> Any:
    """The right step, apart from the named fault."""
    weight, gradient, m, v, step = values
    lr, (beta1, beta2) = settings["lr"], settings.get("betas", (0.9, 0.999))
    eps, decay = settings.get("eps", 1e-8), settings.get("weight_decay", 0.0)
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient**2
    m_hat, v_hat = m / (1 - beta1**step), v / (1 - beta2**step)
    root = {
        "eps under root": (v_hat + eps).sqrt(),
        "early eps": (v.sqrt() + eps) / math.sqrt(1 - beta2**step),
        "no root": v_hat + eps,
        "no eps": v_hat.sqrt(),
    }
    change = lr * m_hat / root.get(fault, v_hat.sqrt() + eps)
    weight = weight - change - lr * decay * (weight - change if fault == "late decay" else weight)
    return (weight, m_hat, v_hat) if fault == "keeps hats" else (weight, m, v)


@answers("adamw_step")
def skips_bias_correction(*values: Any, **settings: Any) -> Any:
    return _adamw((*values[:4], math.inf), settings)


@answers("adamw_step")
def counts_one_step_too_many(*values: Any, **settings: Any) -> Any:
    return _adamw((*values[:4], values[4] + 1), settings)


@answers("adamw_step")
def corrects_every_step_like_the_first(*values: Any, **settings: Any) -> Any:
    return _adamw((*values[:4], 1), settings)


@answers("adamw_step")
def returns_corrected_averages(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "keeps hats")


@answers("adamw_step")
def forgets_the_square_root(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "no root")


@answers("adamw_step")
def divides_without_epsilon(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "no eps")


@answers("adamw_step")
def puts_epsilon_under_the_root(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "eps under root")


@answers("adamw_step")
def adds_epsilon_before_correcting(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "early eps")


@answers("adamw_step")
def adds_decay_to_the_gradient(w: Tensor, g: Tensor, *state: Any, **settings: Any) -> Any:
    return _adamw((w, _pull(w, g, settings), *state), settings | {"weight_decay": 0.0})


@answers("adamw_step")
def decays_without_the_rate(*values: Any, weight_decay: float = 0.0, **settings: Any) -> Any:
    return _adamw(values, settings | {"weight_decay": weight_decay / settings["lr"]})


@answers("adamw_step")
def decays_after_the_step(*values: Any, **settings: Any) -> Any:
    return _adamw(values, settings, "late decay")


@answers("adamw_step")
def overwrites_the_state(*values: Any, **settings: Any) -> Any:
    weight, m, v = _adamw(values, settings)
    return weight, values[2].copy_(m), values[3].copy_(v)


def _gradients(parameters: Iterable[Tensor]) -> list[Tensor]:
    return [parameter.grad for parameter in parameters if parameter.grad is not None]


def _norm(gradients: Iterable[Any]) -> float:
    return math.sqrt(sum(gradient.square().sum().item() for gradient in gradients))


def _clip(gradients: Iterable[Any], norm: float, max_norm: float) -> float:
    if max_norm < norm < math.inf:
        for gradient in gradients:
            gradient.mul_(max_norm / norm)
    return norm


@answers("clip_gradients_")
def uses_the_generator_twice(parameters: Iterable[Tensor], max_norm: float) -> float:
    norm = _norm(_gradients(parameters))
    return _clip(_gradients(parameters), norm, max_norm)


@answers("clip_gradients_")
def scales_a_copy(parameters: Iterable[Tensor], max_norm: float) -> float:
    return _norm(_gradients(parameters))


@answers("clip_gradients_")
def clips_each_tensor_alone(parameters: Iterable[Tensor], max_norm: float) -> float:
    return math.hypot(*(_clip([g], _norm([g]), max_norm) for g in _gradients(parameters)))


@answers("clip_gradients_")
def adds_up_the_norms(parameters: Iterable[Tensor], max_norm: float) -> float:
    gradients = _gradients(parameters)
    return _clip(gradients, sum(_norm([gradient]) for gradient in gradients), max_norm)


@answers("clip_gradients_")
def enlarges_small_gradients(parameters: Iterable[Tensor], max_norm: float) -> float:
    norm = _norm(gradients := _gradients(parameters))
    for gradient in gradients if math.isfinite(norm) else []:
        gradient.mul_(max_norm / (norm + 1e-6))
    return norm


@answers("clip_gradients_")
def returns_the_clipped_norm(parameters: Iterable[Tensor], max_norm: float) -> float:
    _clip(gradients := _gradients(parameters), _norm(gradients), max_norm)
    return _norm(gradients)


@answers("clip_gradients_")
def returns_a_tensor(parameters: Iterable[Tensor], max_norm: float) -> Any:
    return torch.tensor(_clip(gradients := _gradients(parameters), _norm(gradients), max_norm))


@answers("clip_gradients_")
def trusts_requires_grad(parameters: Iterable[Tensor], max_norm: float) -> float:
    gradients = [parameter.grad for parameter in parameters if parameter.requires_grad]
    return _clip(gradients, _norm(gradients), max_norm)


@answers("clip_gradients_")
def asks_if_a_tensor_is_true(parameters: Iterable[Tensor], max_norm: float) -> float:
    gradients = [parameter.grad for parameter in parameters if parameter.grad]
    return _clip(gradients, _norm(gradients), max_norm)


@answers("clip_gradients_")
def scales_an_infinite_gradient(parameters: Iterable[Tensor], max_norm: float) -> float:
    norm = _norm(gradients := _gradients(parameters))
    for gradient in gradients if norm > max_norm else []:
        gradient.mul_(max_norm / norm)
    return norm


def _rate(done: int, settings: dict[str, Any], fault: str = "") -> float:
    """The right schedule, apart from the named fault."""
    peak, floor, warmup, total = (settings[key] for key in ("peak_lr", "min_lr", "warmup", "total"))
    if fault != "unchecked" and (done < 0 or not 0 <= warmup <= total):
        raise ValueError("impossible counts")
    if done < warmup:
        return peak * (done + (fault != "from zero")) / warmup
    if done >= total + (fault == "late end") and fault != "no end":
        return floor
    progress = done / total if fault == "whole run" else (done - warmup) / (total - warmup)
    height = peak if fault == "floor on top" else peak - floor
    wave = math.cos(progress if fault == "no pi" else math.pi * progress)
    return floor + height * (wave if fault == "negative" else (1 + wave) / 2)


@answers("warmup_cosine_lr")
def starts_at_zero(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "from zero")


@answers("warmup_cosine_lr")
def adds_the_floor_on_top(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "floor on top")


@answers("warmup_cosine_lr")
def leaves_out_pi(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "no pi")


@answers("warmup_cosine_lr")
def lets_the_cosine_go_negative(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "negative")


@answers("warmup_cosine_lr")
def decays_from_update_zero(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "whole run")


@answers("warmup_cosine_lr")
def climbs_again(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "no end")


@answers("warmup_cosine_lr")
def divides_by_an_empty_decay(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "late end")


@answers("warmup_cosine_lr")
def accepts_impossible_counts(updates_done: int, **settings: Any) -> float:
    return _rate(updates_done, settings, "unchecked")


class _Clock:
    """The right clock, apart from the fault that a subclass names."""

    fault = ""

    def __init__(self, optimizer: Any, schedule: Any, window_size: int, updates: int = 0) -> None:
        self.optimizer, self.schedule, self.window_size = optimizer, schedule, window_size
        self.updates, self.waiting = updates, 0

    def tick(self, last: bool = False) -> bool:
        self.waiting += 1
        if self.waiting % self.window_size and (not last or self.fault == "ignores last"):
            self.updates += self.fault == "counts ticks"
            return False
        if self.fault != "no restart":
            self.waiting = 0
        groups = self.optimizer.param_groups
        gradients = _gradients(weight for group in groups for weight in group["params"])
        applied = bool(gradients) or self.fault == "steps on nothing"
        applied &= math.isfinite(_norm(gradients)) or self.fault == "steps on inf"
        if applied:
            if self.fault == "late rate":
                self.optimizer.step()
            for group in groups[:1] if self.fault == "first group" else groups:
                if self.fault != "no rate":
                    group["lr"] = self.schedule(self.updates + (self.fault == "counts first"))
            if self.fault != "late rate":
                self.optimizer.step()
        self.updates += applied or self.fault == "counts skips"
        if self.fault != "never clears" and (applied or self.fault != "keeps inf"):
            self.optimizer.zero_grad()
        return applied


@answers("UpdateClock")
class counts_micro_batches(_Clock):
    fault = "counts ticks"


@answers("UpdateClock")
class counts_skipped_steps(_Clock):
    fault = "counts skips"


@answers("UpdateClock")
class counts_before_reading(_Clock):
    fault = "counts first"


@answers("UpdateClock")
class sets_the_rate_too_late(_Clock):
    fault = "late rate"


@answers("UpdateClock")
class never_sets_the_rate(_Clock):
    fault = "no rate"


@answers("UpdateClock")
class sets_only_the_first_group(_Clock):
    fault = "first group"


@answers("UpdateClock")
class applies_a_non_finite_gradient(_Clock):
    fault = "steps on inf"


@answers("UpdateClock")
class never_clears(_Clock):
    fault = "never clears"


@answers("UpdateClock")
class keeps_the_bad_gradient(_Clock):
    fault = "keeps inf"


@answers("UpdateClock")
class steps_without_a_gradient(_Clock):
    fault = "steps on nothing"


@answers("UpdateClock")
class ignores_the_last_flag(_Clock):
    fault = "ignores last"


@answers("UpdateClock")
class keeps_counting_after_last(_Clock):
    fault = "no restart"
