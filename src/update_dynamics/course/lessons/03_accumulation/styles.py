"""Correct answers written differently from the worked ones. The checks must accept them all."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

import update_dynamics as ud
from update_dynamics.course.variants import answers


@answers("count_valid_targets")
def in_plain_python(labels: Tensor, ignore_index: int = -100, shift: bool = True) -> int:
    rows = labels.reshape(-1, labels.shape[-1]).tolist()
    return sum(label != ignore_index for row in rows for label in row[int(shift) :])


@answers("count_valid_targets")
def by_masking_the_first(labels: Tensor, *, ignore_index: int = -100, shift: bool = True) -> Any:
    valid = labels.ne(ignore_index)
    if shift:
        valid[..., 0] = False
    return valid.count_nonzero().item()


@answers("masked_mean_loss")
def with_gather(logits: Tensor, labels: Tensor) -> Tensor:
    targets = labels[:, 1:]
    valid = targets != -100
    picked = logits[:, :-1].log_softmax(-1).gather(-1, targets.clamp(min=0)[..., None])[..., 0]
    return -(picked * valid).sum() / (valid.sum() + 1e-8)


@answers("masked_mean_loss")
def with_a_special_case(logits: Tensor, labels: Tensor) -> Tensor:
    valid = labels[:, 1:] != -100
    if not valid.any():
        return torch.zeros((), requires_grad=True)
    return torch.nn.CrossEntropyLoss()(logits[:, :-1][valid], labels[:, 1:][valid])


@answers("accumulate_window")
def dividing_afterwards(model: Any, window: list[Any]) -> float | None:
    model.zero_grad()
    loss_sum, total = 0.0, 0
    for batch in window:
        loss = model(**batch).loss * ud.count_valid_targets(batch["labels"])
        if not loss.isnan():
            loss.backward()
            loss_sum += loss.item()
            total += ud.count_valid_targets(batch["labels"])
    if not total:
        return None
    for parameter in model.parameters():
        parameter.grad /= total
    return loss_sum / total


@answers("train_in_windows")
def with_an_iterator(
    model: Any, optimizer: Any, batches: list[Any], size: int, accumulate: Any
) -> tuple[float, ...]:
    remaining, losses = iter(batches), []
    model.zero_grad()
    while window := list(islice(remaining, size)):
        if (loss := accumulate(model, window)) is not None:
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
            losses.append(loss)
    return tuple(losses)
