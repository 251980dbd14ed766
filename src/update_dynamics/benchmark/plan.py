"""What a run would do and the memory it would need. Downloads nothing and writes nothing."""

from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PretrainedConfig

from .._errors import UserError
from .._tables import table
from ..locale import Translator, translatable
from .devices import MIB, total_memory
from .locations import require_free, result_path
from .models import is_offline, local_config, require_cached_if_offline
from .rerun import load_matching_result
from .results import number
from .settings import DTYPE_BYTES, TINY, BenchmarkSettings

tr = Translator(__file__)

_STARTING_WEIGHTS = translatable("copy of the starting weights")


@dataclass(frozen=True)
class MemoryEstimate:
    parameter_count: int
    parts: dict[str, int]  # Bytes on the device that trains.
    host_bytes: int  # Bytes that a CUDA run also keeps in the host's memory.

    @property
    def total(self) -> int:
        return sum(self.parts.values())


def estimate_memory(config: PretrainedConfig, settings: BenchmarkSettings) -> MemoryEstimate:
    """Count the weights exactly, and the activations as for a Llama. Libraries are left out."""
    with torch.device("meta"):
        sizes = [weight.numel() for weight in AutoModelForCausalLM.from_config(config).parameters()]
    text, width = config.get_text_config(), DTYPE_BYTES[settings.dtype]
    weights, tokens = sum(sizes) * width, settings.batch_size * settings.seq_len
    hidden = getattr(text, "hidden_size", 0)
    inner = getattr(text, "intermediate_size", None) or 4 * hidden
    per_token = getattr(text, "num_hidden_layers", 0) * (10 * hidden + 4 * inner) * width
    parts = {
        translatable("weights"): weights,
        translatable("gradients"): weights,
        translatable("optimizer state"): 2 * weights if settings.optimizer == "adamw" else 0,
        # The loss holds logits, log-probabilities and a gradient of them, all in float32.
        translatable("activations and logits"): tokens * (per_token + 3 * 4 * text.vocab_size),
        # A tied embedding gets two gradients, and the monitor copies the largest tensor.
        translatable("working space"): 2 * max(sizes) * width,
    }
    if settings.on_cuda:
        return MemoryEstimate(sum(sizes), parts, weights)
    return MemoryEstimate(sum(sizes), parts | {_STARTING_WEIGHTS: weights}, 0)


def describe_plan(
    settings: BenchmarkSettings,
    label: str,
    results_dir: str | Path | None = None,
    *,
    resume: bool = False,
) -> str:
    """The plan of `run_benchmark` with the same arguments."""
    path = result_path(label, results_dir)
    config = local_config(settings)
    estimate = None if config is None else estimate_memory(config, settings)
    model = _source(settings)
    if estimate:
        model = tr("{source}, {count:,} parameters", source=model, count=estimate.parameter_count)
    candidates = [
        (one.name, number(one.learning_rate), number(one.max_grad_norm, missing=tr("none")))
        for one in settings.candidates
    ]
    lines = [
        tr("Model     {model}", model=model),
        tr(
            "Training  {optimizer} in {dtype} on {device}, seed {seed}",
            optimizer=settings.optimizer,
            dtype=settings.dtype,
            device=settings.device,
            seed=settings.seed,
        ),
        tr(
            "Batches   {rows} x {length} tokens from {used} of {given} prompts",
            rows=settings.batch_size,
            length=settings.seq_len,
            used=len(settings.used_prompts),
            given=len(settings.prompts),
        ),
        tr(
            "Updates   {count} measured; then {warmup} to warm up (undone) "
            "and the same {count} timed",
            count=settings.repeat_steps,
            warmup=settings.warmup_steps,
        ),
        tr("Result    {path}", path=path),
        "",
        table((tr("candidate"), tr("learning rate"), tr("limit")), candidates),
        "",
        _describe_memory(estimate, settings),
    ]
    warnings = [
        tr("Warning: {warning}", warning=warning)
        for warning in _warnings(settings, path, estimate, resume)
    ]
    return "\n".join(lines + _download_note(settings) + warnings)


def _download_note(settings: BenchmarkSettings) -> list[str]:
    """No warning, because planning offline is usual, and a stored result needs no model."""
    try:
        require_cached_if_offline(settings)
    except UserError as missing:
        return [tr("Note: {note}", note=missing)]
    return []


def _source(settings: BenchmarkSettings) -> str:
    if settings.model_id == TINY:
        return tr("{model} (built in, random weights)", model=TINY)
    if settings.random_init:
        return tr(
            "the shape of {model} with random weights, not the pretrained model",
            model=settings.model_id,
        )
    if settings.folder:
        return tr("the folder {folder}", folder=settings.folder)
    origin = (
        tr("the local cache only") if is_offline(settings) else settings.endpoint or tr("the hub")
    )
    return tr(
        "{model} at {revision}, from {origin}",
        model=settings.model_id,
        revision=settings.revision,
        origin=origin,
    )


def _describe_memory(estimate: MemoryEstimate | None, settings: BenchmarkSettings) -> str:
    if estimate is None:
        # Weights, gradients, the optimizer's state, and on the CPU the starting weights.
        copies = 2 + 2 * (settings.optimizer == "adamw") + (not settings.on_cuda)
        each = copies * DTYPE_BYTES[settings.dtype] * 10**9 / MIB
        return tr(
            "Memory estimate: {size:,.0f} MiB for each billion parameters, plus activations. "
            "The model's size is not known until it is downloaded.",
            size=each,
        )
    parts = {tr(name): size for name, size in estimate.parts.items()}
    parts[tr("total on {device}", device=settings.device)] = estimate.total
    if estimate.host_bytes:
        parts[tr("copy of the starting weights, on the host")] = estimate.host_bytes
    rows = [(name, f"{size / MIB:,.1f}") for name, size in parts.items() if size]
    return table((tr("memory estimate"), "MiB"), rows)


def _warnings(
    settings: BenchmarkSettings, path: Path, estimate: MemoryEstimate | None, resume: bool
) -> list[str]:
    warnings = []
    try:
        if not (resume and load_matching_result(settings, path)):
            require_free(path)
    except UserError as refusal:
        warnings.append(tr("a real run would be refused: {refusal}", refusal=refusal))
    device = torch.device(settings.device)
    if settings.on_cuda and (device.index or 0) >= torch.cuda.device_count():
        warnings.append(
            tr(
                "this machine has no {device} device, so only the CPU can run it.",
                device=settings.device,
            )
        )
    elif estimate and (memory := total_memory(device)) and estimate.total > memory:
        warnings.append(
            tr(
                "{device} has only {size:,.0f} MiB of memory.",
                device=settings.device,
                size=memory / MIB,
            )
        )
    return warnings
