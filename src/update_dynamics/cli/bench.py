"""`update-dynamics bench`: run the learning-rate/clip benchmark, or read its results."""

import warnings
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from .._errors import UserError
from .._storage import write_atomically
from ..benchmark.locations import require_free, result_path
from ..benchmark.results import Result, completed_metrics, load_result
from ..benchmark.settings import CANDIDATES, PROMPTS, BenchmarkSettings, Candidate, read_texts

_MODEL, _WORKLOAD, _READING = "Model", "Workload", "Reading results"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def bench(
    label: Annotated[
        str | None, typer.Option(help="Names the result file.", show_default="the date and time")
    ] = None,
    device: Annotated[str, typer.Option(help="cuda, cuda:N or cpu.")] = BenchmarkSettings.device,
    results_dir: Annotated[
        Path | None,
        typer.Option(
            help="Where results go.", show_default="benchmarks/results/train_update_dynamics"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan. Download and write nothing.")
    ] = False,
    model: Annotated[
        str, _option(_MODEL, "A causal LM on the hub or in a folder, or tiny (built in).")
    ] = BenchmarkSettings.model_id,
    revision: Annotated[
        str, _option(_MODEL, "A branch, tag or commit.")
    ] = BenchmarkSettings.revision,
    random_init: Annotated[
        bool, _option(_MODEL, "Qwen2.5-0.5B's shape, random weights, no download.", "--random-init")
    ] = False,
    local_files_only: Annotated[
        bool, _option(_MODEL, "Use the cache and never the network.", "--local-files-only")
    ] = False,
    candidate: Annotated[
        list[str] | None,
        _option(
            _WORKLOAD,
            "NAME:RATE:LIMIT, such as bold:2e-3:none. Repeat it; it replaces the usual three.",
        ),
    ] = None,
    dtype: Annotated[
        str, _option(_WORKLOAD, "float32, float16 or bfloat16.")
    ] = BenchmarkSettings.dtype,
    optimizer: Annotated[str, _option(_WORKLOAD, "sgd or adamw.")] = BenchmarkSettings.optimizer,
    batch_size: Annotated[
        int, _option(_WORKLOAD, "Prompts in a batch.")
    ] = BenchmarkSettings.batch_size,
    seq_len: Annotated[int, _option(_WORKLOAD, "Tokens in a row.")] = BenchmarkSettings.seq_len,
    seed: Annotated[
        int, _option(_WORKLOAD, "For dropout and random weights.")
    ] = BenchmarkSettings.seed,
    warmup_steps: Annotated[
        int, _option(_WORKLOAD, "Updates taken and undone before timing.")
    ] = BenchmarkSettings.warmup_steps,
    repeat_steps: Annotated[
        int, _option(_WORKLOAD, "Measured updates.")
    ] = BenchmarkSettings.repeat_steps,
    prompt: Annotated[list[str] | None, _option(_WORKLOAD, "Text to train on. Repeat it.")] = None,
    text: Annotated[
        Path | None, _option(_WORKLOAD, "A text or JSON Lines file to train on, one prompt a line.")
    ] = None,
    held_out: Annotated[
        Path | None, _option(_WORKLOAD, "A file like --text, to take the held-out loss on.")
    ] = None,
    show: Annotated[
        str | None, _option(_READING, "Print a result, by label or path.", metavar="RESULT")
    ] = None,
    compare: Annotated[
        tuple[str, str] | None,
        _option(_READING, "Say what differs between two results.", metavar="RESULT RESULT"),
    ] = None,
    plot: Annotated[
        Path | None, _option(_READING, "Draw the run or the shown result in this PNG file.")
    ] = None,
    endpoint: Annotated[
        str | None, _option(_MODEL, "Download from this mirror of the hub.", metavar="URL")
    ] = None,
) -> None:
    """Measure how the learning rate and clipping change the updates of a real model."""
    from ..benchmark.report import describe_comparison

    if sum(map(bool, (show, compare, dry_run))) > 1:
        raise UserError("--show, --compare and --dry-run do different jobs. Give one of them.")
    if plot and (compare or dry_run or plot.suffix.lower() != ".png"):
        raise UserError("--plot draws one result, in a file whose name ends in .png.")
    if compare:
        typer.echo(describe_comparison(*(load_result(name, results_dir) for name in compare)))
        return
    if show is not None:
        _present(load_result(show, results_dir), plot)
        return
    settings = BenchmarkSettings(
        model_id=model,
        revision=revision,
        random_init=random_init,
        local_files_only=local_files_only,
        endpoint=endpoint,
        device=device,
        dtype=dtype,
        optimizer=optimizer,
        batch_size=batch_size,
        seq_len=seq_len,
        seed=seed,
        warmup_steps=warmup_steps,
        repeat_steps=repeat_steps,
        prompts=[*(prompt or []), *(_read(text) if text else [])] or PROMPTS,
        held_out=_read(held_out) if held_out else None,
        candidates=[Candidate.parse(one) for one in candidate] if candidate else CANDIDATES,
    )
    if label is None:
        label = datetime.now().strftime("%Y%m%d-%H%M%S")
    path = result_path(label, results_dir)
    if not dry_run:
        _refuse_early(settings, path)

    from ..benchmark.plan import describe_plan

    typer.echo(describe_plan(settings, label, results_dir) + "\n")
    if dry_run:
        typer.echo("Dry run: nothing was downloaded or written.")
        return

    from ..benchmark.runner import run_benchmark

    try:
        run_benchmark(settings, label, results_dir)
    except KeyboardInterrupt:
        kept = f"Finished candidates are in {path}" if path.exists() else "Nothing was written."
        typer.echo(f"\nInterrupted. {kept}", err=True)
        raise typer.Exit(130) from None
    typer.echo(f"Saved {path}\n")
    _present(load_result(path), plot)


def _read(path: Path) -> list[str]:
    """The file's texts. Python's own display of a warning would quote a line of this module."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        texts = read_texts(path)
    for warning in caught:
        typer.echo(f"Warning: {warning.message}", err=True)
    return texts


def _refuse_early(settings: BenchmarkSettings, path: Path) -> None:
    """Report what would stop the run before the plan is printed, and a missing GPU first."""
    from ..benchmark.readiness import require_cuda

    if settings.on_cuda:
        require_cuda(settings.device)
    require_free(path)

    from ..benchmark.models import require_cached_if_offline  # Slow: it imports transformers.

    require_cached_if_offline(settings)


def _present(result: Result, plot: Path | None) -> None:
    from ..benchmark.report import describe_result

    typer.echo(describe_result(result))
    if plot:
        from .._figures import to_png
        from ..benchmark.plots import plot_result

        write_atomically(plot, to_png(plot_result(result)))
        remark = "" if completed_metrics(result) else ", which says that there is nothing to draw."
        typer.echo(f"\nSaved {plot}{remark}")
