"""The stored form of a run, and reading it back. A result is the plain dict that its JSON holds."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Required, TypedDict, TypeGuard

from .._errors import UserError
from ..locale import Translator, translatable
from .locations import find_result
from .validation import find_type_error

tr = Translator(__file__)

Result = dict[str, Any]

FIXED_VALUES = {
    "schema_version": "training-update-dynamics/v1",
    "semantic_id": "TRAIN-UPDATE-DYNAMICS",
    "evidence_level": "local_mechanism_benchmark",
    "decision": "observe_with_independent_evaluation",
}
COMPLETED = translatable("completed")
NON_FINITE = translatable("non_finite")
OUT_OF_MEMORY = translatable("out_of_memory")
WHOLE_MODEL = "*"
MAX_RESULT_BYTES = 256 * 2**20

_Measurement = int | float | None


class _TopLevel(TypedDict, total=False):
    semantic_id: Required[str]
    evidence_level: Required[str]
    decision: Required[str]
    environment_profile: Required[str]
    run_mode: Required[str]
    run_label: Required[str]
    hardware: Required[dict]
    workload: Required[dict]
    metrics: Required[list[dict]]


class _Workload(TypedDict, total=False):
    model_id: Required[str]
    requested_revision: Required[str | None]
    resolved_commit: Required[str | None]
    revision_resolution_source: Required[str | None]
    tokenizer_class: Required[str | None]
    parameter_dtype: Required[str]
    batch_size: Required[int]
    seq_len: Required[int]
    warmup_steps: Required[int]
    repeat_steps: Required[int]
    seed: Required[int]
    prompts: Required[list[str]]
    candidates: Required[list[dict]]
    optimizer: str | None
    weights_sha256: str | None
    held_out_sha256: str | None
    warmup_undone: bool
    pretrained: bool
    valid_targets: int
    distinct_batches: int
    truncated_prompts: int


class _Candidate(TypedDict, total=False):
    name: Required[str]
    learning_rate: Required[int | float]
    max_grad_norm: Required[int | float | None]


class _Metrics(_Candidate, total=False):
    loss_start: Required[_Measurement]
    loss_end: Required[_Measurement]
    gradient_norm_median: Required[_Measurement]
    clip_scale_median: Required[_Measurement]
    parameter_delta_norm_median: Required[_Measurement]
    median_step_ms: Required[_Measurement]
    p95_step_ms: Required[_Measurement]
    peak_allocated_mb: Required[_Measurement]
    finite_all: Required[bool | None]
    probe_parameter: Required[str | None]
    status: str
    held_out_loss_before: _Measurement
    held_out_loss_after: _Measurement
    updates: list[dict]


def is_number(value: object) -> TypeGuard[float]:
    """Whether `value` was measured and is finite."""
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def number(value: object, spec: str = ".3g", *, missing: str = "-") -> str:
    return format(value, spec) if is_number(value) else missing


def load_result(name: str | Path, results_dir: str | Path | None = None) -> Result:
    """Read a result by its path or its label. Needs neither torch nor the model."""
    path = find_result(name, results_dir)
    if path.stat().st_size > MAX_RESULT_BYTES:
        raise UserError(
            tr(
                "{path} is over {size} MiB, so it is not a result.",
                path=path,
                size=MAX_RESULT_BYTES >> 20,
            )
        )
    try:
        result = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(
            tr(
                "{path} is not JSON ({error}). Give a file that `bench` wrote.",
                path=path,
                error=error,
            )
        ) from None
    version = result.get("schema_version") if isinstance(result, dict) else None
    if version != FIXED_VALUES["schema_version"]:
        raise UserError(
            tr(
                "{path} has schema_version {version!r}, not {wanted!r}. "
                "Give a file that `bench` wrote, or upgrade update-dynamics.",
                path=path,
                version=version,
                wanted=FIXED_VALUES["schema_version"],
            )
        )
    for place, schema, values in _sections(result):
        if fault := find_type_error(schema, values):
            raise UserError(
                tr(
                    "{path} is damaged in {place}. {fault}.\n"
                    "Restore it, or run the benchmark again.",
                    path=path,
                    place=place,
                    fault=fault,
                )
            )
    return result


def status_of(metrics: Mapping[str, Any]) -> str:
    """How a candidate ended. If the file records no status, it is inferred from the numbers."""
    if (status := metrics.get("status", COMPLETED)) != COMPLETED:
        return status
    numbers = (metrics["loss_start"], metrics["loss_end"], metrics["parameter_delta_norm_median"])
    return COMPLETED if metrics["finite_all"] and all(map(is_number, numbers)) else NON_FINITE


def completed_metrics(result: Result) -> list[dict[str, Any]]:
    """The entries of `metrics` that may be compared: they ran to the end and stayed finite."""
    return [metrics for metrics in result["metrics"] if status_of(metrics) == COMPLETED]


def remaining_candidates(result: Result) -> list[str]:
    """The names of the candidates that an interrupted run has no entry for."""
    done = {metrics["name"] for metrics in result["metrics"]}
    return [one["name"] for one in result["workload"]["candidates"] if one["name"] not in done]


def _sections(result: Result) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each object with its schema. Lazy, so that a parent is checked before it is looked into."""
    yield tr("its top level"), _TopLevel, result
    yield "workload", _Workload, result["workload"]
    for index, candidate in enumerate(result["workload"]["candidates"]):
        yield f"workload.candidates[{index}]", _Candidate, candidate
    for index, metrics in enumerate(result["metrics"]):
        yield f"metrics[{index}]", _Metrics, metrics
