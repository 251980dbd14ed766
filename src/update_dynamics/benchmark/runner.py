"""A whole run: check, load, run each candidate, and store the result after each."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from .._errors import UserError
from .._storage import write_json
from ..locale import Translator, translatable
from .devices import describe_hardware, is_out_of_memory
from .engine import CandidateTrainer
from .inputs import make_inputs
from .locations import require_free, result_path
from .models import load_model
from .readiness import TRAIN_CPU, TRAIN_CUDA, require_cuda
from .rerun import load_matching_result, requested_workload, require_same_conditions
from .results import FIXED_VALUES, Result, is_number, remaining_candidates
from .settings import BenchmarkSettings

tr = Translator(__file__)

_COMMIT_SOURCES = {
    "hub": translatable("the hub"),
    "mirror": translatable("the mirror"),
    "local_cache": translatable("the local cache"),
}


def _to_stderr(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def run_benchmark(
    settings: BenchmarkSettings,
    label: str,
    results_dir: str | Path | None = None,
    *,
    show: Callable[[str], None] = _to_stderr,
    resume: bool = False,
) -> Path:
    """Run every candidate and return the result's file. `show` is handed the progress, in pieces.

    The file is written after each candidate, so an interrupted run keeps those that finished.
    With `resume`, a stored result of the same settings is kept, and only what it lacks is run.
    """
    path = result_path(label, results_dir)
    if settings.on_cuda:
        require_cuda(settings.device)
    stored = load_matching_result(settings, path) if resume else None
    if stored is None:
        require_free(path)
    elif not remaining_candidates(stored):
        return path
    show(
        tr(
            "Building {model}\n" if settings.built_in else "Loading {model}\n",
            model=settings.model_id,
        )
    )
    try:
        trainer, workload = _prepare(settings, show)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            tr(
                "{model} does not fit in the memory of {device}. "
                "Choose a smaller model, a shorter length or a 16-bit dtype.",
                model=settings.model_id,
                device=settings.device,
            )
        ) from None
    result = _empty_result(settings, label, workload)
    if stored is not None:
        require_same_conditions(stored, result)
        result = stored
    for number, candidate in enumerate(settings.candidates, start=1):
        if candidate.name not in remaining_candidates(result):
            continue
        show(f"[{number}/{len(settings.candidates)}] " + tr("{name}:", name=candidate.name))
        result["metrics"].append(trainer.run(candidate))
        result["complete"] = not remaining_candidates(result)
        if number == 1 and stored is None:
            require_free(path)  # Another run may have taken the label in the meantime.
        write_json(path, result)
        show(f" {tr(result['metrics'][-1]['status'])}\n")
    return path


def _prepare(
    settings: BenchmarkSettings, show: Callable[[str], None]
) -> tuple[CandidateTrainer, dict[str, Any]]:
    loaded = load_model(settings)
    if commit := loaded.identity["resolved_commit"]:
        source = tr(_COMMIT_SOURCES[loaded.identity["revision_resolution_source"]])
        show(
            tr(
                "{revision} is commit {commit}, according to {source}\n",
                revision=settings.revision,
                commit=commit,
                source=source,
            )
        )
    vocabulary = loaded.model.config.get_text_config().vocab_size
    inputs = make_inputs(settings, loaded.encode, vocabulary)
    trainer = CandidateTrainer(loaded.model, inputs, settings, show)
    if not is_number(trainer.held_out_loss_before):
        show(tr("The model's loss is not finite even before training.\n"))
    return trainer, {
        **loaded.identity,
        "parameter_count": sum(parameter.numel() for parameter in loaded.model.parameters()),
        **requested_workload(settings),
        **inputs.description,
    }


def _empty_result(settings: BenchmarkSettings, label: str, workload: dict[str, Any]) -> Result:
    return {
        **FIXED_VALUES,
        "environment_profile": TRAIN_CUDA if settings.on_cuda else TRAIN_CPU,
        "run_mode": settings.run_mode,
        "run_label": label,
        "started_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "complete": False,
        "workload": workload,
        "hardware": describe_hardware(torch.device(settings.device)),
        "metrics": [],
    }
