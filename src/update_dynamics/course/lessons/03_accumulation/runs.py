"""The model, the text and the real training behind this lesson's tables and figures."""

import copy
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from update_dynamics import UpdateMonitor, count_valid_targets
from update_dynamics.experiment.corpus import builtin_paragraphs, split_paragraphs
from update_dynamics.experiment.tiny import text_batch, tiny_model

from .toy import Batch, TallyModel, recording_sgd, toy_batches

Epoch = Callable[[nn.Module, torch.optim.Optimizer, list[Batch], int], object]

_LENGTH = 33  # Every paragraph is longer, so each sequence has exactly 32 targets.
_TRAINING, _HELD_OUT = split_paragraphs(builtin_paragraphs())
_WARM_UP_TEXTS = 400


def split(texts: Sequence[str], size: int, max_length: int = 128) -> list[Batch]:
    """Micro-batches of `size` texts, each padded to its own longest."""
    return [text_batch(texts[at : at + size], max_length) for at in range(0, len(texts), size)]


def budget_batches(size: int, sequences: int = 256) -> list[Batch]:
    """The same text, new to the model and of even length, in micro-batches of `size`."""
    return split(_TRAINING[_WARM_UP_TEXTS:][:sequences], size, _LENGTH)


def train_with_monitor(
    model: nn.Module, optimizer: torch.optim.Optimizer, micro_batches: list[Batch], window_size: int
) -> int:
    """One epoch of exact accumulation. Returns the number of updates."""
    monitor, updates = UpdateMonitor(model, optimizer, measure_every=None), 0
    for number, batch in enumerate(micro_batches, 1):
        monitor.backward(model(**batch).loss, count_valid_targets(batch["labels"]))
        if number % window_size == 0 or number == len(micro_batches):
            updates = monitor.step().step
    return updates


@cache
def _beginner() -> nn.Module:
    model = tiny_model()
    batches = split(_TRAINING[:_WARM_UP_TEXTS], 8, _LENGTH)
    train_with_monitor(model, torch.optim.AdamW(model.parameters(), lr=4e-3), batches, 1)
    return model


def fresh_model() -> nn.Module:
    """A copy of one small Llama that has read a little English. Every copy starts alike."""
    return copy.deepcopy(_beginner())


def held_out_loss(model: nn.Module) -> float:
    with torch.no_grad():
        return model(**text_batch(_HELD_OUT[:32], _LENGTH)).loss.item()


def take_gradient(model: nn.Module) -> Tensor:
    """Every `.grad` of the model as one vector. It leaves them cleared."""
    pieces = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    model.zero_grad()
    return nn.utils.parameters_to_vector(pieces)


def usual_recipe(model: nn.Module, window: Sequence[Batch]) -> None:
    for batch in window:
        (model(**batch).loss / len(window)).backward()


def shares_in_updates(epoch: Epoch, micro_batches: int, window_size: int) -> Tensor:
    """Over two epochs, the weight of each micro-batch (column) in each update (row)."""
    model = TallyModel([2 * micro_batches])
    optimizer, gradients = recording_sgd(model, lr=0.1)
    for first in (0, micro_batches):
        batches = toy_batches(*([label] for label in range(first, first + micro_batches)))
        epoch(model, optimizer, batches, window_size)
    return torch.stack(gradients)


def training_curves(epoch: Epoch, window_size: int) -> tuple[list[float], list[float]]:
    """The held-out loss before and after each update of an SGD epoch, and each distance moved."""
    model = fresh_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses, positions = [], []

    def look(*_: object) -> None:
        losses.append(held_out_loss(model))
        positions.append(nn.utils.parameters_to_vector(model.parameters()).detach())

    look()
    optimizer.register_step_post_hook(look)
    epoch(model, optimizer, budget_batches(4, sequences=160), window_size)
    return losses, torch.stack(positions).diff(dim=0).norm(dim=1).tolist()
