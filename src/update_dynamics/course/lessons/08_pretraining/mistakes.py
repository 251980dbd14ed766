"""Wrong answers that learners write. Each is wrong in one way; text.toml says why.

An exercise's mistakes share one implementation, in which `fault` switches on the wrong line.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from update_dynamics import UpdateMonitor
from update_dynamics.course.variants import answers


class _Rows:
    fault = ""

    def __init__(
        self, documents: list[list[int]], seq_len: int, *, bos_id: int, eos_id: int, pad_id: int
    ) -> None:
        self.rows, fault = [], self.fault
        for document in documents:
            ids = [bos_id] * (fault != "no BOS") + document + [eos_id] * (fault != "no EOS")
            if fault == "in place":
                document.append(eos_id)
            stride = seq_len + (fault == "gap")
            starts = range(0, len(ids) - (fault != "extra row"), stride)
            for start in starts[:1] if fault == "truncates" else starts:
                piece = ids[start : start + seq_len + 1]
                count, spare = len(piece) - 1, seq_len + 1 - len(piece)
                x, y = (torch.tensor(part + [pad_id] * spare) for part in (piece[:-1], piece[1:]))
                mask = torch.arange(seq_len) < count + (fault == "long mask")
                if fault == "EOS in X":
                    x = torch.tensor(piece + [pad_id] * spare)[:-1]
                self.rows.append((x, y, y != pad_id if fault == "by id" else mask))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        x, y, mask = self.rows[index]
        return x, x if self.fault == "unshifted" else y, mask


@answers("PretrainDataset")
class TargetsEqualInputs(_Rows):
    fault = "unshifted"


@answers("PretrainDataset")
class LeavesOutBos(_Rows):
    fault = "no BOS"


@answers("PretrainDataset")
class LeavesOutEos(_Rows):
    fault = "no EOS"


@answers("PretrainDataset")
class CountsFirstPad(_Rows):
    fault = "long mask"


@answers("PretrainDataset")
class PadsBeforeShifting(_Rows):
    fault = "EOS in X"


@answers("PretrainDataset")
class MasksByPadId(_Rows):
    fault = "by id"


@answers("PretrainDataset")
class TruncatesLongDocuments(_Rows):
    fault = "truncates"


@answers("PretrainDataset")
class LosesTargetAtEachCut(_Rows):
    fault = "gap"


@answers("PretrainDataset")
class AddsEmptyRow(_Rows):
    fault = "extra row"


@answers("PretrainDataset")
class ChangesTheDocuments(_Rows):
    fault = "in place"


def _loss(fault: str, logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    if fault == "shifts":
        logits, targets, mask = logits[:, :-1], targets[:, 1:], mask[:, 1:]
    logits = logits if fault == "16 bits" else logits.float()
    logits = logits.softmax(-1) if fault == "softmax" else logits
    losses = functional.cross_entropy(logits.transpose(1, 2), targets, reduction="none")
    if fault == "indexes":
        return losses.flatten()[mask.flatten()].mean() if mask.any() else logits.sum() * 0
    if fault == "by row":
        return ((losses * mask).sum(1) / mask.sum(1).clamp(min=1)).mean()
    mask = torch.ones_like(mask) if fault == "no mask" else mask
    divisors: dict[str, Any] = {"all positions": mask.numel(), "sum": 1, "zero": mask.sum()}
    return (losses * mask).sum() / divisors.get(fault, mask.sum().clamp(min=1))


@answers("pretrain_loss")
def shifts_again(*arguments: Any) -> Any:
    return _loss("shifts", *arguments)


@answers("pretrain_loss")
def applies_softmax_first(*arguments: Any) -> Any:
    return _loss("softmax", *arguments)


@answers("pretrain_loss")
def sums_the_losses(*arguments: Any) -> Any:
    return _loss("sum", *arguments)


@answers("pretrain_loss")
def ignores_the_mask(*arguments: Any) -> Any:
    return _loss("no mask", *arguments)


@answers("pretrain_loss")
def divides_by_all_positions(*arguments: Any) -> Any:
    return _loss("all positions", *arguments)


@answers("pretrain_loss")
def indexes_with_integers(*arguments: Any) -> Any:
    return _loss("indexes", *arguments)


@answers("pretrain_loss")
def averages_row_means(*arguments: Any) -> Any:
    return _loss("by row", *arguments)


@answers("pretrain_loss")
def divides_by_zero(*arguments: Any) -> Any:
    return _loss("zero", *arguments)


@answers("pretrain_loss")
def stays_in_16_bits(*arguments: Any) -> Any:
    return _loss("16 bits", *arguments)


def _step(fault: str, model: Any, batches: Any, loss_fn: Any, *tools: Any) -> dict[str, Any]:
    optimizer, scheduler, scaler, config = tools
    total, mean = sum(int(batch[2].sum()) for batch in batches), 0.0
    is_mixed = config.dtype != torch.float32 and fault != "no autocast"
    for batch in batches:
        with torch.autocast(config.device, None if fault == "dtype" else config.dtype, is_mixed):
            loss = loss_fn(model, *batch)
        shares = {"means": 1 / len(batches), "sum": 1.0}
        loss = loss * shares.get(fault, int(batch[2].sum()) / total)
        scaler.scale(loss).backward()
        mean += loss.item()
    if fault not in ("scaled", "never unscales"):
        scaler.unscale_(optimizer)
    norm = float(torch.nn.utils.clip_grad_norm_(model.parameters(), config.max_norm))
    applied = math.isfinite(mean if fault == "by loss" else norm)
    if applied or fault == "trusts":
        scaler.step(optimizer)
    if applied or fault == "clock":
        for _ in range(len(batches) if fault == "micro clock" else 1):
            scheduler.step()
    if applied or fault != "stale scaler":
        if fault == "scaled" and not applied:
            scaler.unscale_(optimizer)
        scaler.update()
    if applied or fault != "stale gradients":
        optimizer.zero_grad()
    reported = min(norm, config.max_norm) if fault == "clipped norm" else norm
    return {"loss": mean, "gradient_norm": reported, "applied": applied}


@answers("pretrain_step")
def adds_up_the_means(*arguments: Any) -> Any:
    return _step("sum", *arguments)


@answers("pretrain_step")
def takes_mean_of_means(*arguments: Any) -> Any:
    return _step("means", *arguments)


@answers("pretrain_step")
def reports_clipped_norm(*arguments: Any) -> Any:
    return _step("clipped norm", *arguments)


@answers("pretrain_step")
def schedules_micro_batches(*arguments: Any) -> Any:
    return _step("micro clock", *arguments)


@answers("pretrain_step")
def never_autocasts(*arguments: Any) -> Any:
    return _step("no autocast", *arguments)


@answers("pretrain_step")
def autocasts_to_the_default(*arguments: Any) -> Any:
    return _step("dtype", *arguments)


@answers("pretrain_step")
def never_unscales(*arguments: Any) -> Any:
    return _step("never unscales", *arguments)


@answers("pretrain_step")
def clips_before_unscaling(*arguments: Any) -> Any:
    return _step("scaled", *arguments)


@answers("pretrain_step")
def schedules_skipped_updates(*arguments: Any) -> Any:
    return _step("clock", *arguments)


@answers("pretrain_step")
def leaves_skipping_to_the_scaler(*arguments: Any) -> Any:
    return _step("trusts", *arguments)


@answers("pretrain_step")
def skips_without_updating_the_scaler(*arguments: Any) -> Any:
    return _step("stale scaler", *arguments)


@answers("pretrain_step")
def decides_from_the_loss(*arguments: Any) -> Any:
    return _step("by loss", *arguments)


@answers("pretrain_step")
def skips_without_clearing(*arguments: Any) -> Any:
    return _step("stale gradients", *arguments)


def _balance(fault: str, logits: Tensor, mask: Tensor, top_k: int) -> Tensor:
    experts = logits.shape[-1]
    if fault == "pooled":
        logits, mask = logits.reshape(1, -1, experts), mask.reshape(1, -1)
    counted = (torch.ones_like(mask) if fault == "no mask" else mask)[..., None]
    picks = functional.one_hot(logits.topk(top_k).indices, experts).sum(-2)
    lengths = counted.sum(1)
    chances = (logits.softmax(-1) * counted).sum(1) / lengths
    shares = (picks * counted).sum(1) / lengths / (1 if fault == "no k" else top_k)
    factors = {"chances only": chances * chances, "picks only": shares * shares}
    losses = factors.get(fault, shares * chances).sum(-1) * (1 if fault == "no E" else experts)
    return losses.mean() if fault == "means" else (losses * lengths[:, 0]).sum() / lengths.sum()


@answers("sequence_balance_loss")
def leaves_out_the_expert_count(*arguments: Any) -> Any:
    return _balance("no E", *arguments)


@answers("sequence_balance_loss")
def squares_the_probabilities(*arguments: Any) -> Any:
    return _balance("chances only", *arguments)


@answers("sequence_balance_loss")
def squares_the_shares(*arguments: Any) -> Any:
    return _balance("picks only", *arguments)


@answers("sequence_balance_loss")
def counts_picks_per_token(*arguments: Any) -> Any:
    return _balance("no k", *arguments)


@answers("sequence_balance_loss")
def pools_the_batch(*arguments: Any) -> Any:
    return _balance("pooled", *arguments)


@answers("sequence_balance_loss")
def counts_the_padding(*arguments: Any) -> Any:
    return _balance("no mask", *arguments)


@answers("sequence_balance_loss")
def weights_sequences_equally(*arguments: Any) -> Any:
    return _balance("means", *arguments)


def _rate(faults: str, config: Any, step: int, total: int) -> float:
    warmup = 0 if "warm-up" in faults else config.warmup_steps
    if step < warmup:
        return config.learning_rate * (step + 1) / warmup
    swing = 1 + math.cos(math.pi * (step - warmup) / max(1, total - warmup))
    return config.learning_rate * (0.1 + (0.5 if "peak" in faults else 0.45) * swing)


def _loop(faults: str, model: Any, batches: Any, loss_fn: Any, *tools: Any) -> list[Any]:
    optimizer, scaler, config = tools
    monitor = UpdateMonitor(model, optimizer, max_norm=config.max_norm, scaler=scaler)
    size, records = config.accumulation_steps, list[Any]()
    total = config.epochs * (
        len(batches) // size if "floor" in faults else -(-len(batches) // size)
    )
    dtype = torch.float16 if "float16" in faults else config.dtype
    for seen, batch in enumerate(batches * config.epochs):
        step = sum(record.applied or "skips" in faults for record in records)
        clock = (seen, config.epochs * len(batches)) if "clock" in faults else (step, total)
        for group in optimizer.param_groups:
            group["lr"] = _rate(faults, config, *clock)
        with torch.autocast(config.device, dtype, config.dtype != torch.float32):
            loss = loss_fn(model, *batch)
        monitor.backward(loss, batch[2].numel() if "padding" in faults else int(batch[2].sum()))
        done = seen % len(batches) + 1
        if done % size == 0 or (done == len(batches) and "window" not in faults):
            records.append(monitor.step())
    return records


@answers("pretrain_loop")
def leaks_the_last_window(*arguments: Any) -> Any:
    return _loop("window", *arguments)


@answers("pretrain_loop")
def weights_by_padded_size(*arguments: Any) -> Any:
    return _loop("padding", *arguments)


@answers("pretrain_loop")
def always_uses_float16(*arguments: Any) -> Any:
    return _loop("float16", *arguments)


@answers("pretrain_loop")
def overshoots_the_peak(*arguments: Any) -> Any:
    return _loop("peak", *arguments)


@answers("pretrain_loop")
def ignores_the_warm_up(*arguments: Any) -> Any:
    return _loop("warm-up", *arguments)


@answers("pretrain_loop")
def counts_micro_batches(*arguments: Any) -> Any:
    return _loop("clock", *arguments)


@answers("pretrain_loop")
def plans_too_few_updates(*arguments: Any) -> Any:
    return _loop("floor", *arguments)


@answers("pretrain_loop")
def counts_skipped_updates(*arguments: Any) -> Any:
    return _loop("skips", *arguments)
