"""Running one candidate: a pass that measures the change, then a pass that measures the cost."""

import gc
import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import chain, cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..experiment.seeding import seeded
from ..locale import Translator
from ..monitor import UpdateMonitor, UpdateRecord, interrupts
from .devices import MIB, Cost, is_out_of_memory, measured_cost
from .inputs import PaddedBatch, TokenizedInputs
from .results import COMPLETED, NON_FINITE, OUT_OF_MEMORY, WHOLE_MODEL, is_number
from .settings import BenchmarkSettings, Candidate
from .wording import NON_FINITE_HELD_OUT, NON_FINITE_UPDATE

tr = Translator(__file__)

Update = dict[str, Any]


class CandidateTrainer:
    """Trains one model under each candidate in turn, always from the same starting weights."""

    def __init__(
        self,
        model: nn.Module,
        inputs: TokenizedInputs,
        settings: BenchmarkSettings,
        show: Callable[[str], None],
    ) -> None:
        self._model, self._inputs, self._settings, self._show = model, inputs, settings, show
        self._device = torch.device(settings.device)
        # Kept in the host's memory, where it does not count towards a GPU's peak.
        self._start = [tensor.detach().to("cpu", copy=True) for tensor in self._tensors()]
        # Garbage collection is skipped for a small model on the CPU: it would dominate the run.
        self._collect_garbage = settings.on_cuda or sum(t.nbytes for t in self._start) > 64 * MIB
        model.to(self._device)
        self.held_out_loss_before = self._held_out_loss()

    def run(self, candidate: Candidate) -> dict[str, Any]:
        """One entry of a result's `metrics`. A candidate's failure is recorded, not raised."""
        updates: list[Update] = []
        held_out_loss = None
        try:
            with warnings.catch_warnings():
                # The monitor warns of a step that failed halfway, but those weights are discarded.
                warnings.filterwarnings("ignore", module=interrupts.__name__)
                self._measure_change(candidate, updates)
            if updates[-1]["finite"]:
                held_out_loss = self._held_out_loss()
            if is_number(held_out_loss):
                self._measure_cost(candidate, updates)
                status, detail = COMPLETED, None
            else:
                status, detail = NON_FINITE, _where_non_finite(updates)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                status = OUT_OF_MEMORY
            elif "without overflow" in str(error):  # A step size that the dtype cannot hold.
                status = NON_FINITE
            else:
                raise
            detail = str(error).partition("\n")[0][:200] or type(error).__name__
        return {
            **asdict(candidate),
            "status": status,
            "status_detail": detail,
            **_summarize(updates, status),
            "held_out_loss_before": self.held_out_loss_before,
            "held_out_loss_after": held_out_loss,
            "updates": updates,
        }

    def _measure_change(self, candidate: Candidate, updates: list[Update]) -> None:
        self._show(tr(" measuring "))
        monitor = self._restart(candidate, measure_every=1)
        with seeded(self._device, self._settings.seed):
            for batch in self._batches(self._settings.repeat_steps):
                record = self._update(monitor, batch).as_dict()
                updates.append(record | asdict(Cost()) | {"timed_loss": None})
                self._show(".")
                if not record["finite"]:
                    break

    def _measure_cost(self, candidate: Candidate, updates: list[Update]) -> None:
        self._show(tr(" timing "))
        self._warm_up(candidate)
        monitor = self._restart(candidate, measure_every=None)
        with seeded(self._device, self._settings.seed):
            for update, batch in zip(updates, self._batches(len(updates)), strict=True):
                with measured_cost(self._device) as cost:
                    record = self._update(monitor, batch)
                # The loss is kept as evidence that both passes took the same updates.
                update.update(asdict(cost), timed_loss=record.loss)
                self._show(".")

    def _warm_up(self, candidate: Candidate) -> None:
        monitor = self._restart(candidate, measure_every=None)
        if self._device.type == "cuda":
            torch.cuda.empty_cache()  # Drop the blocks cached by earlier passes.
        with seeded(self._device, self._settings.seed):
            for batch in self._batches(self._settings.warmup_steps):
                self._update(monitor, batch)

    def _restart(self, candidate: Candidate, *, measure_every: int | None) -> UpdateMonitor:
        """Restore the starting weights, clear the gradients and make a new optimizer."""
        self._model.zero_grad()
        if self._collect_garbage:
            gc.collect()  # An old optimizer or a failed update may be in a reference cycle.
        with torch.no_grad():
            for tensor, start in zip(self._tensors(), self._start, strict=True):
                tensor.copy_(start)
        self._model.train()
        kind = torch.optim.AdamW if self._settings.optimizer == "adamw" else torch.optim.SGD
        optimizer = kind(self._model.parameters(), lr=candidate.learning_rate, weight_decay=0.0)
        return UpdateMonitor(
            self._model, optimizer, max_norm=candidate.max_grad_norm, measure_every=measure_every
        )

    def _update(self, monitor: UpdateMonitor, batch: PaddedBatch) -> UpdateRecord:
        monitor.backward(self._loss(batch), valid_targets=batch.valid_targets)
        return monitor.step()

    def _held_out_loss(self) -> float:
        self._model.eval()
        batches = self._inputs.held_out
        with torch.no_grad():
            total = sum(self._loss(batch).item() * batch.valid_targets for batch in batches)
        return total / sum(batch.valid_targets for batch in batches)

    def _loss(self, batch: PaddedBatch) -> Tensor:
        return self._model(**batch.tensors, use_cache=False).loss

    def _batches(self, count: int) -> Iterator[PaddedBatch]:
        return islice(cycle(self._inputs.training), count)

    def _tensors(self) -> Iterator[Tensor]:
        return chain(self._model.parameters(), self._model.buffers())


def _where_non_finite(updates: list[Update]) -> str:
    if updates[-1]["finite"]:
        return NON_FINITE_HELD_OUT
    return NON_FINITE_UPDATE.format(tensor=updates[-1]["nonfinite_tensor"], number=len(updates))


def _summarize(updates: list[Update], status: str) -> dict[str, Any]:
    def over_updates(key: str, statistic: Callable[[list[float]], Any]) -> float | None:
        values = [update[key] for update in updates if is_number(update[key])]
        return float(statistic(values)) if values else None

    return {
        "loss_start": updates[0]["loss"] if updates else None,
        "loss_end": updates[-1]["loss"] if updates else None,
        "gradient_norm_median": over_updates("gradient_norm", statistics.median),
        "clip_scale_median": over_updates("clip_scale", statistics.median),
        "parameter_delta_norm_median": over_updates("parameter_delta_norm", statistics.median),
        "finite_all": None if status == OUT_OF_MEMORY else status == COMPLETED,
        "median_step_ms": over_updates("step_ms", statistics.median),
        "p95_step_ms": over_updates("step_ms", lambda times: np.percentile(times, 95)),
        "peak_allocated_mb": over_updates("peak_allocated_mb", max),
        "probe_parameter": WHOLE_MODEL,
    }
