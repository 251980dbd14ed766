"""Correct answers written differently from the worked ones. The checks must accept them all."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from update_dynamics.course.variants import answers


@answers("TaskDataset")
class as_one_table:
    def __init__(self, records: list[dict[str, Any]]) -> None:
        rows = [[[task["size"]], [task["hours"]]] for task in records if task["hours"] is not None]
        self.table = torch.tensor(rows).float()

    def __len__(self) -> int:
        return self.table.shape[0]

    def __getitem__(self, index: int) -> list[Tensor]:
        return list(self.table[index])


@answers("epoch_batches")
def by_splitting_a_tensor(n: int, size: int, drop_last: bool = False, generator: Any = None) -> Any:
    order = torch.randperm(n, generator=generator) if generator else torch.arange(n)
    pieces = [piece.tolist() for piece in order.split(size)]
    return tuple(pieces[: n // size] if drop_last else pieces)


@answers("epoch_loss")
def from_all_the_errors(model: Any, batches: Any) -> float:
    model.eval()
    with torch.inference_mode():
        errors = [(model(x) - y).flatten() for x, y in batches]
    if len(errors) == 0:
        raise ValueError
    return float(torch.cat(errors).pow(2).mean())


@answers("train_epochs")
def clearing_after_each_step(model: Any, optimizer: Any, batches: Any, epochs: int) -> list[float]:
    model.train()
    model.zero_grad(set_to_none=False)
    history, criterion = [], torch.nn.MSELoss()
    for x, y in (batch for _ in range(epochs) for batch in batches):
        (loss := criterion(model(x), y)).backward()
        history.append(float(loss.detach()))
        optimizer.step()
        model.zero_grad()
    return history


@answers("collate_tokens")
def with_pad_sequence(sequences: list[list[int]], pad_id: int) -> dict[str, Tensor]:
    rows = [torch.tensor(sequence) for sequence in sequences]
    labels = pad_sequence(rows, batch_first=True, padding_value=-100)
    inputs = pad_sequence(rows, batch_first=True, padding_value=pad_id)
    return {"attention_mask": labels >= 0, "labels": labels, "input_ids": inputs}


@answers("collate_tokens")
def with_lists(sequences: list[list[int]], pad_id: int) -> dict[str, Tensor]:
    gaps = [(row, max(map(len, sequences)) - len(row)) for row in sequences]
    return {
        "input_ids": torch.tensor([row + [pad_id] * gap for row, gap in gaps]),
        "labels": torch.tensor([row + [-100] * gap for row, gap in gaps]),
        "attention_mask": torch.tensor([[1.0] * len(row) + [0.0] * gap for row, gap in gaps]),
    }
