"""Running again under a label that is taken: is the stored result that of the same experiment?"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._errors import UserError
from .._tables import printable
from ..locale import Translator
from .comparison import compare_conditions, shown_values
from .inputs import describe_held_out
from .models import folder_digest
from .report import contrast
from .results import Result, load_result
from .settings import BenchmarkSettings

tr = Translator(__file__)


def requested_workload(settings: BenchmarkSettings) -> dict[str, Any]:
    """The keys of a result's `workload` that copy a setting."""
    return {
        "parameter_dtype": settings.dtype,
        "optimizer": settings.optimizer,
        "batch_size": settings.batch_size,
        "seq_len": settings.seq_len,
        "warmup_steps": settings.warmup_steps,
        "warmup_undone": True,
        "repeat_steps": settings.repeat_steps,
        "seed": settings.seed,
        "prompts": settings.used_prompts,
        "candidates": [asdict(candidate) for candidate in settings.candidates],
    }


def load_matching_result(settings: BenchmarkSettings, path: Path) -> Result | None:
    """The result at `path`, if there is one. Refuses one of other settings. Downloads nothing."""
    if not path.is_file():
        return None
    stored = load_result(path)
    recorded = stored["workload"] | {"run_mode": stored["run_mode"]}
    pairs = {key: (recorded.get(key), value) for key, value in _requested(settings).items()}
    if changes := _changes(pairs):
        raise _refusal(
            tr(
                "the result {label!r} was run with other settings: {changes}.",
                label=stored["run_label"],
                changes=changes,
            )
        )
    return stored


def require_same_conditions(stored: Result, new: Result) -> None:
    """Refuse to finish an interrupted run with other weights or on other hardware."""
    # `new` has no metrics yet, and they hold one of the conditions.
    differences = compare_conditions(stored, new | {"metrics": stored["metrics"]})
    pairs = {
        key: pair for one in differences for key, pair in shown_values(one, stored, new).items()
    }
    if changes := _changes(pairs):
        raise _refusal(
            tr(
                "the result {label!r} stopped early, and cannot be finished here: {changes}.",
                label=stored["run_label"],
                changes=changes,
            )
        )


def _requested(settings: BenchmarkSettings) -> dict[str, Any]:
    """What a run of these settings would record, as far as is known without loading the model."""
    requested = {"run_mode": settings.run_mode, **requested_workload(settings)}
    if settings.folder:  # It may have been moved or overwritten, so its name says nothing.
        requested["weights_sha256"] = folder_digest(settings.folder)
    else:
        requested["model_id"] = settings.model_name
        requested["requested_revision"] = None if settings.built_in else settings.revision
    requested |= describe_held_out(settings)
    if settings.held_out is None:  # The default text changes with Python, not with a setting.
        del requested["held_out_sha256"]
    return requested


def _changes(pairs: dict[str, tuple[Any, Any]]) -> str:
    changes = []
    for key, (before, now) in pairs.items():
        if before == now:
            continue
        if key == "candidates":
            before, now = ([_as_tuple(one) for one in side] for side in (before, now))
        before, now = contrast(before, now)
        changes.append(
            tr("the model's files (sha256) was {before}, now {now}", before=before, now=now)
            if key == "weights_sha256"
            else tr("{key} was {before}, now {now}", key=key, before=before, now=now)
        )
    return tr("; ").join(changes)


def _refusal(cause: str) -> UserError:
    remedy = tr("Results are never overwritten, so choose a new label.")
    return UserError(f"{printable(cause)}\n{remedy}")


def _as_tuple(candidate: dict[str, Any]) -> tuple[Any, ...]:
    return candidate["name"], candidate["learning_rate"], candidate["max_grad_norm"]
