"""A result in words, in the order in which to read it, and two results side by side."""

from collections.abc import Callable
from typing import Any

from .._tables import printable, table
from ..locale import Translator, translatable
from .comparison import (
    EVERYTHING,
    HARDWARE,
    HELD_OUT_TEXT,
    compare_conditions,
    model_name,
    shown_values,
)
from .results import (
    NON_FINITE,
    OUT_OF_MEMORY,
    WHOLE_MODEL,
    Result,
    completed_metrics,
    is_number,
    number,
    remaining_candidates,
    status_of,
)
from .wording import translate_written

tr = Translator(__file__)

Metrics = dict[str, Any]


def describe_result(result: Result) -> str:
    parts = [describe_run(result)]
    if not completed_metrics(result):
        return "\n\n".join([*parts, finiteness(result)])
    for step, (title, describe) in enumerate(READING_ORDER.items(), start=1):
        parts.append(f"{step}. {tr(title)}\n{describe(result)}")
    return "\n\n".join(parts)


def describe_run(result: Result) -> str:
    """What was run, where, and anything that changes how the numbers must be read."""
    workload = result["workload"]
    lines = [
        tr("Run {label}: {model}", label=result["run_label"], model=model_name(workload)),
        tr(
            "{mode} on {device}; {dtype}; {optimizer}; seed {seed}",
            mode=result["run_mode"],
            device=result["hardware"].get("device_name") or tr("an unnamed device"),
            dtype=workload["parameter_dtype"],
            optimizer=workload.get("optimizer") or tr("optimizer not recorded"),
            seed=workload["seed"],
        ),
        tr(
            "{count} updates of {rows} x {length} tokens, with {targets} valid targets in the first"
            if workload.get("valid_targets")
            else "{count} updates of {rows} x {length} tokens",
            count=workload["repeat_steps"],
            rows=workload["batch_size"],
            length=workload["seq_len"],
            targets=workload.get("valid_targets"),
        ),
        *(tr("Note: {note}", note=note) for note in _notes(result)),
    ]
    return "\n".join(map(printable, lines))


def finiteness(result: Result) -> str:
    endings = {one["name"]: tr("not run") for one in result["workload"]["candidates"]}
    details = {}
    for metrics in result["metrics"]:
        endings[metrics["name"]] = tr(status_of(metrics))
        details[metrics["name"]] = translate_written(str(metrics.get("status_detail") or ""))
    compared = {metrics["name"] for metrics in completed_metrics(result)}

    def is_compared(name: str) -> str:
        if name in compared:
            return tr("yes")
        return tr("no: {reason}", reason=details.get(name) or tr("left out"))

    rows = [(name, ending, is_compared(name)) for name, ending in endings.items()]
    text = table((tr("candidate"), tr("status"), tr("compared")), rows, numeric=False)
    return text if compared else f"{text}\n\n{why_nothing_to_compare(result)}"


def why_nothing_to_compare(result: Result) -> str:
    """The cause and the remedy, for a result in which no candidate completed."""
    endings = {status_of(metrics) for metrics in result["metrics"]}
    if remaining_candidates(result):
        reason = tr("the run stopped before any completed.")
    elif endings == {NON_FINITE}:
        reason = tr("every one diverged.\nLower the learning rates, clip, or use float32.")
    elif endings == {OUT_OF_MEMORY}:
        reason = tr("every one ran out of memory.\nChoose a smaller model, batch or length.")
    else:
        reason = tr("none completed.")
    return tr("No candidate can be compared: {reason}", reason=reason)


def clipping(result: Result) -> str:
    return _columns(
        result,
        {
            tr("limit"): lambda one: number(one["max_grad_norm"], missing=tr("none")),
            tr("median gradient norm"): lambda one: number(one["gradient_norm_median"], ".4g"),
            tr("median clip scale"): lambda one: number(one["clip_scale_median"]),
        },
    )


def change(result: Result) -> str:
    def first(one: Metrics, key: str) -> object:
        return (one.get("updates") or [{}])[0].get(key)

    return _columns(
        result,
        {
            tr("learning rate"): lambda one: number(one["learning_rate"]),
            tr("median change"): lambda one: number(one["parameter_delta_norm_median"], ".2e"),
            tr("first change"): lambda one: number(first(one, "parameter_delta_norm"), ".2e"),
            tr("unmoved at first"): lambda one: number(first(one, "unmoved_fraction"), ".1%"),
        },
    )


def cost(result: Result) -> str:
    return _columns(
        result,
        {
            tr("median ms"): lambda one: number(one["median_step_ms"], ",.1f"),
            tr("p95 ms"): lambda one: number(one["p95_step_ms"], ",.1f"),
            tr("peak MiB"): lambda one: number(
                one["peak_allocated_mb"], ",.0f", missing=tr("not measured")
            ),
        },
    )


def losses(result: Result) -> str:
    def span(start: str, end: str) -> Callable[[Metrics], str]:
        return lambda one: (
            f"{number(one.get(start), '.3f')} -> {number(one[end], '.3f')}"
            if is_number(one.get(end))
            else tr("not measured")
        )

    columns = {
        tr("training, first -> last"): span("loss_start", "loss_end"),
        tr("held-out, before -> after"): span("held_out_loss_before", "held_out_loss_after"),
    }
    return "\n".join(filter(None, [_columns(result, columns), _ranking(result)]))


READING_ORDER = {
    translatable("Finiteness"): finiteness,
    translatable("Clipping"): clipping,
    translatable("Change of the weights"): change,
    translatable("Cost of one update"): cost,
    translatable("Training loss and held-out loss"): losses,
}


def describe_comparison(first: Result, second: Result) -> str:
    """The conditions that differ, and the figures that may still be put side by side."""
    differences = compare_conditions(first, second)
    labels = (first["run_label"], second["run_label"])
    rows = [
        (tr(difference.condition), key, *contrast(*values))
        for difference in differences
        for key, values in shown_values(difference, first, second).items()
    ]
    parts = [table((tr("condition"), tr("key"), *labels), rows, numeric=False)] if rows else []
    if blocking := [tr(one.condition) for one in differences if one.affects == EVERYTHING]:
        verdict = tr("Not comparable. They differ in: {names}.", names=tr(", ").join(blocking))
        return "\n\n".join([*parts, verdict])
    limits = [
        tr("{figures} (the {name} differs)", figures=tr(one.affects), name=tr(one.condition))
        for one in differences
    ]
    parts.append(
        tr("Comparable, except for {limits}.", limits=tr(" and ").join(limits))
        if limits
        else tr("Comparable: every fixed condition is the same.")
    )
    columns = {
        tr("last loss"): ("loss_end", ".3f"),
        tr("change"): ("parameter_delta_norm_median", ".2e"),
    }
    differing = {difference.condition for difference in differences}
    if HELD_OUT_TEXT not in differing:
        columns[tr("held-out")] = ("held_out_loss_after", ".3f")
    if HARDWARE not in differing:
        columns |= {tr("ms"): ("median_step_ms", ",.1f"), "MiB": ("peak_allocated_mb", ",.0f")}
    figures = [
        [tr("{label}: {name}", label=result["run_label"], name=one["name"])]
        + [number(one["learning_rate"]), number(one["max_grad_norm"], missing=tr("none"))]
        + [number(one.get(key), spec) for key, spec in columns.values()]
        for result in (first, second)
        for one in completed_metrics(result)
    ]
    if figures:
        parts.append(table((tr("candidate"), tr("rate"), tr("limit"), *columns), figures))
    parts += [
        printable(tr("No candidate of {label} completed.", label=result["run_label"]))
        for result in (first, second)
        if not completed_metrics(result)
    ]
    return "\n\n".join(parts)


def _columns(result: Result, columns: dict[str, Callable[[Metrics], str]]) -> str:
    rows = [
        [one["name"], *(cell(one) for cell in columns.values())]
        for one in completed_metrics(result)
    ]
    return table((tr("candidate"), *columns), rows) if rows else why_nothing_to_compare(result)


def _ranking(result: Result) -> str | None:
    ranked = [one for one in completed_metrics(result) if is_number(one.get("held_out_loss_after"))]
    if len(ranked) < 2:
        return None

    def lowest(key: str) -> str:
        best = min(one[key] for one in ranked)
        return tr(" and ").join(printable(one["name"]) for one in ranked if one[key] == best)

    return tr(
        "Lowest training loss: {training}. Lowest held-out loss: {held_out}.",
        training=lowest("loss_end"),
        held_out=lowest("held_out_loss_after"),
    )


def _notes(result: Result) -> list[str]:
    workload = result["workload"]
    probes = {one["probe_parameter"] for one in result["metrics"]} - {WHOLE_MODEL, None}
    probed, cut = tr(", ").join(sorted(probes)), workload.get("truncated_prompts")
    notes = {
        tr("the weights are random. These are not a pretrained model's results."): (
            workload.get("pretrained") is False
        ),
        tr("the warm-up was not undone, so the first update is missing from these figures."): (
            workload["warmup_steps"] and not workload.get("warmup_undone")
        ),
        tr("the change is that of {probes} only, not of every weight.", probes=probed): probes,
        tr("the batch changes between updates, so training losses are on different text."): (
            workload.get("distinct_batches", 1) > 1
        ),
        tr("{count} of the prompts were cut to the sequence length.", count=cut): cut,
        tr("the run stopped early; the candidates that finished are below."): (
            result.get("complete") is False
        ),
    }
    return [note for note, applies in notes.items() if applies]


def contrast(first: object, second: object) -> list[str]:
    """Short texts for two values that differ. For lists, the first items that differ."""
    if isinstance(first, list) and isinstance(second, list):
        unequal = (pair for pair in zip(first, second, strict=False) if pair[0] != pair[1])
        counts = [tr("{count} in all", count=len(items)) for items in (first, second)]
        first, second = next(unequal, counts)
    texts = (
        tr("not recorded") if value is None else translate_written(str(value))
        for value in (first, second)
    )
    return [text if len(text) <= 60 else f"{text[:57]}..." for text in texts]
