"""Which rows each update gets, and how they are stacked into micro-batches."""

from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor

from .config import PretrainConfig

MicroBatch = tuple[Tensor, Tensor, Tensor]


class Rows(Protocol):
    """A data set of X, Y and a mask, all of one length and padded on the right."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> tuple[Tensor, Tensor, Tensor]: ...


def plan_updates(row_count: int, config: PretrainConfig) -> list[list[int]]:
    """The row numbers of each update. An epoch has its own order, and may end on a short update."""
    generator = torch.Generator().manual_seed(config.seed)
    size = config.batch_size * config.accumulation_steps
    orders = (torch.randperm(row_count, generator=generator) for _ in range(config.epochs))
    return [part.tolist() for order in orders for part in order.split(size)][: config.max_steps]


def stack_rows(rows: Rows, indices: Iterable[int], config: PretrainConfig) -> list[MicroBatch]:
    """Micro-batches of rows of similar length, cut to their longest: padding costs time."""
    chosen = sorted((rows[index] for index in indices), key=lambda row: int(row[2].sum()))
    micro_batches = []
    for start in range(0, len(chosen), config.batch_size):
        group = chosen[start : start + config.batch_size]
        longest = int(group[-1][2].sum())
        inputs, targets, mask = (
            torch.stack([part[:longest] for part in parts]).to(config.device, torch.int64)
            for parts in zip(*group, strict=True)
        )
        micro_batches.append((inputs, targets, mask))
    return micro_batches
