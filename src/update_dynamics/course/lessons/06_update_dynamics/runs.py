"""The real training behind this lesson's tables and figures."""

import copy
import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from update_dynamics import global_norm
from update_dynamics.experiment.corpus import builtin_paragraphs, split_paragraphs
from update_dynamics.experiment.tiny import text_batch, tiny_model

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Update:
    loss: float
    finite: bool
    gradient_norm: float
    clip_scale: float
    parameter_delta_norm: float


@cache
def _paragraphs() -> tuple[list[str], list[str]]:
    return split_paragraphs(builtin_paragraphs())


def training_batch(index: int, size: int = 8) -> Batch:
    return text_batch(_paragraphs()[0][index * size : (index + 1) * size], max_length=48)


@torch.no_grad()
def held_out_loss(model: nn.Module) -> float:
    return model(**text_batch(_paragraphs()[1][:24], max_length=48)).loss.item()


@cache
def _warmed_up_model() -> nn.Module:
    model = tiny_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for index in range(60):
        model(**training_batch(index)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def fresh_model() -> nn.Module:
    """A copy of one small Llama that has learned a little English. Every copy starts alike."""
    return copy.deepcopy(_warmed_up_model())


def flat_gradient(model: nn.Module, batch: Batch) -> Tensor:
    """The gradient of the batch's mean loss, for all parameters, as one vector."""
    gradients = torch.autograd.grad(model(**batch).loss, list(model.parameters()))
    return nn.utils.parameters_to_vector(gradients)


def sgd_update(
    model: nn.Module, batch: Batch, lr: float, max_norm: float = math.inf, loss_factor: float = 1.0
) -> Update:
    """One clipped SGD update with torch's own tools, skipped if the gradient is not finite."""
    parameters = list(model.parameters())
    before = [parameter.detach().double() for parameter in parameters]
    loss = model(**batch).loss * loss_factor
    loss.backward()
    norm = global_norm(parameter.grad for parameter in parameters)
    finite, scale = math.isfinite(norm), math.nan
    if finite:
        if max_norm < math.inf:
            nn.utils.clip_grad_norm_(parameters, max_norm)
        kept = global_norm(parameter.grad for parameter in parameters)
        scale = kept / norm if norm else 1.0
        torch.optim.SGD(parameters, lr=lr).step()
    model.zero_grad()
    change = global_norm(new.double() - old for new, old in zip(parameters, before, strict=True))
    return Update(loss.item(), finite, norm, scale, change)


_LOSS_FACTORS = {"zero_mask": 0.0, "scaled_loss": 1000.0, "overflow": 1e39}
MYSTERY_FAULTS = {
    "A": "zero_mask",
    "B": "none",
    "C": "overflow",
    "D": "bfloat16",
    "E": "scaled_loss",
}
HEALTHY_UPDATES = 4


@cache
def mystery_run(name: str) -> list[Update]:
    """Healthy updates, then as many with the run's fault switched on."""
    model, fault, updates = fresh_model(), MYSTERY_FAULTS[name], []
    lr, loss_factor = 0.05, 1.0
    for index in range(2 * HEALTHY_UPDATES):
        if index == HEALTHY_UPDATES:
            loss_factor = _LOSS_FACTORS.get(fault, 1.0)
            if fault == "bfloat16":
                model, lr = model.bfloat16(), 1e-9
        updates.append(sgd_update(model, training_batch(200 + index, 4), lr, 1.0, loss_factor))
    return updates
