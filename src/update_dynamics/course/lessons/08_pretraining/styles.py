"""Correct answers written differently from the worked ones. The checks must accept them all."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from update_dynamics import UpdateMonitor
from update_dynamics.course.variants import answers


@answers("PretrainDataset")
class CutsWhenAsked:
    def __init__(
        self, documents: list[list[int]], length: int, bos_id: int, eos_id: int, pad_id: int
    ) -> None:
        self.length, self.pad_id = length, pad_id
        sequences = [torch.tensor([bos_id, *document, eos_id]) for document in documents]
        self.pieces = [
            piece
            for ids in sequences
            for piece in zip(ids[:-1].split(length), ids[1:].split(length), strict=True)
        ]

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> list[Tensor]:
        x, y = self.pieces[index]
        room = (0, self.length - len(x))
        padded = [functional.pad(part, room, value=self.pad_id) for part in (x, y)]
        return [*padded, functional.pad(torch.ones(len(x)), room)]


@answers("pretrain_loss")
def with_ignore_index(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    if not mask.any():
        return torch.tensor(0.0)
    labels = targets.masked_fill(mask == 0, -100)
    return functional.cross_entropy(logits.float().flatten(0, 1), labels.flatten())


@answers("pretrain_loss")
def with_logsumexp(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    wide = logits.double()
    losses = wide.logsumexp(-1) - wide.gather(-1, targets[..., None])[..., 0]
    return losses[mask.bool()].sum() / max(1, int(mask.sum()))


@answers("pretrain_step")
def divides_at_the_end(model: Any, batches: Any, loss_fn: Any, *tools: Any) -> dict[str, Any]:
    optimizer, scheduler, scaler, config = tools
    summed, count = torch.tensor(0.0), torch.tensor(0)
    for x, y, mask in batches:
        is_plain = config.dtype == torch.float32
        with nullcontext() if is_plain else torch.autocast(x.device.type, config.dtype):
            loss = loss_fn(model, x, y, mask) * mask.sum()
        scaler.scale(loss).backward()
        summed, count = summed + loss.detach(), count + mask.sum()
    scaler.unscale_(optimizer)
    gradients = [parameter.grad.div_(count) for parameter in model.parameters()]
    norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
    if norm.isfinite():
        for gradient in gradients:
            gradient *= (config.max_norm / norm).clamp(max=1)
        optimizer.step()
        scheduler.step()
    scaler.update()
    model.zero_grad(set_to_none=False)
    return {"loss": summed / count, "gradient_norm": norm, "applied": norm.isfinite(), "n": count}


@answers("sequence_balance_loss")
def sequence_by_sequence(router_logits: Tensor, mask: Tensor, top_k: int) -> Tensor:
    experts, parts = router_logits.shape[-1], []
    for logits, counted in zip(router_logits, mask.bool(), strict=True):
        chances = logits[counted].softmax(-1)
        picks = chances.topk(top_k).indices.flatten().bincount(minlength=experts)
        parts.append(len(chances) * experts * (picks / picks.sum()) @ chances.mean(0))
    return torch.stack(parts).sum() / mask.sum()


@answers("pretrain_loop")
def with_a_scheduler(model: Any, batches: Any, loss_fn: Any, *tools: Any) -> list[Any]:
    optimizer, scaler, config = tools
    size, warmup = config.accumulation_steps, config.warmup_steps
    windows = [batches[i : i + size] for i in range(0, len(batches), size)] * config.epochs

    def share(step: int) -> float:
        progress = (step - warmup) / max(1, len(windows) - warmup)
        return (step + 1) / warmup if step < warmup else 0.55 + 0.45 * math.cos(math.pi * progress)

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
    monitor = UpdateMonitor(
        model, optimizer, max_norm=config.max_norm, scaler=scaler, scheduler=scheduler
    )
    records = []
    for window in windows:
        for x, y, mask in window:
            with torch.autocast(config.device, config.dtype, config.dtype != torch.float32):
                loss = loss_fn(model, x, y, mask)
            monitor.backward(loss, mask.sum())
        records.append(monitor.step())
    return records
