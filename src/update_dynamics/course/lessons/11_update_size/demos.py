"""This lesson's figures and tables. Each prediction is dashed, beside its measurement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from update_dynamics import equilibrium_update_ratio
from update_dynamics._figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table
from update_dynamics.locale import Translator

from .runs import (
    History,
    after_training,
    block_matrices,
    late,
    llama_losses,
    mlp_held_out,
    mlp_losses,
    new_llama,
    new_mlp,
    series,
    sized,
    spread,
)

__all__ = [
    "after_training",
    "late",
    "llama_losses",
    "mlp_held_out",
    "mlp_losses",
    "new_llama",
    "new_mlp",
    "series",
    "sized",
    "spread",
]

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
tr = Translator(__file__)
COLOURS = (BLUE, ORANGE, GREEN)
PREDICTED = {"linestyle": "--", "color": "black", "linewidth": 1.1}
HIDDEN, OUTPUT = "hidden.weight", "lm_head.weight"
RECOVERED = 0.5**0.5
NEIGHBOURS = 10  # One update's size is noisy, so tables average it with this many on each side.

Row = Mapping[str, Any]


def _label(key: str) -> str:
    return LABELS["labels"][key]


def _table(rows: Iterable[Row], number_format: str = ".3g") -> None:
    headed = ({TEXT["columns"][key]: value for key, value in row.items()} for row in rows)
    show_table(headed, number_format=number_format)


def _grouped(rows: Sequence[Row], key: str) -> dict[Any, list[Row]]:
    return {row[key]: [other for other in rows if other[key] == row[key]] for row in rows}


def _band(axes: Any, runs: Sequence[Tensor], colour: str, label: str, x: Any = None) -> None:
    """The median of the seeds as a line, and their range as a band."""
    values = torch.stack(list(runs))
    x = range(1, values.shape[1] + 1) if x is None else x
    axes.plot(x, values.median(dim=0).values, color=colour, label=label, linewidth=1.8)
    axes.fill_between(x, values.amin(dim=0), values.amax(dim=0), color=colour, alpha=0.25, lw=0)


def _predict(axes: Any, values: Any) -> None:
    axes.plot(range(1, len(values) + 1), values, label=_label("predicted"), **PREDICTED)


def _entries(axes: Any) -> tuple[list[Any], list[str]]:
    """A legend's handles and labels: each label once, and the prediction last."""
    handles, labels = axes.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    order = sorted(by_label, key=lambda label: label == _label("predicted"))
    return [by_label[label] for label in order], order


def _legend_below(figure: Any, axes: Any) -> None:
    figure.legend(*_entries(axes), loc="outside lower center", ncols=4, frameon=False)


@demo
def plot_update_rms(
    adam_update_rms: Callable[..., float],
    made_up: Mapping[tuple[float, float], History],
    puzzle: Mapping[str, Sequence[History]],
    rates: Mapping[str, float],
) -> None:
    figure, (left, right) = new_figure(1, 2, height=4.2, sharey=True)
    rows: list[Row] = []

    def compare(
        axes: Any, name: tuple, runs: Sequence[History], lr: float, colour: str, *settings: float
    ) -> None:
        key, *values = name
        label, cell = (text["labels"][key].format(*values) for text in (LABELS, TEXT))
        curve = [adam_update_rms(step, *settings) for step in range(1, len(runs[0]) + 1)]
        _band(axes, [series(run, "update") / lr for run in runs], colour, label)
        _predict(axes, curve)
        found = spread(late(run, "update") / lr for run in runs)
        measured = str(found) if axes is right else f"{found.median:.3g}"
        rows.append({"gradients": cell, "predicted_rms": curve[-1], "measured": measured})

    for (settings, history), colour in zip(made_up.items(), COLOURS, strict=False):
        compare(left, ("made_up", *settings), [history], 1.0, colour, *settings)
    for (run, histories), colour in zip(puzzle.items(), (PURPLE, RED), strict=False):
        compare(right, ("run", run, rates[run]), histories, rates[run], colour)
    for axes, title in zip((left, right), LABELS["update_rms"], strict=True):
        axes.set(title=title, xscale="log", xlabel=_label("update_number"), ylim=(0, 1.05))
        axes.legend(*_entries(axes), loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False)
    left.set_ylabel(_label("update_over_rate"))
    show_figure(figure, TEXT["update_rms_alt"])
    _table(rows)


def plot_walks(walks: Mapping[tuple[float, float], tuple[History, History]]) -> None:
    """For each rate and decay, the forecast and the run."""
    figure, panels = new_figure(1, 2, height=3.8)
    for axes, key, title in zip(panels, ("weight", "ratio"), LABELS["walks"], strict=True):
        for (settings, (forecast, run)), colour in zip(walks.items(), COLOURS, strict=False):
            _band(axes, [series(run, key)], colour, _label("walk").format(*settings))
            _predict(axes, series(forecast, key))
        axes.set(title=title, xlabel=_label("update_number"), ylabel=_label(key))
    panels[0].set_ylim(0)
    panels[1].set_yscale("log")
    _legend_below(figure, panels[0])
    show_figure(figure, TEXT["walks_alt"])
    _table(
        {"lr": lr, "decay": decay}
        | {"predicted_weight": late(forecast, "weight"), "measured_weight": late(run, "weight")}
        | {"predicted_ratio": late(forecast, "ratio"), "measured_ratio": late(run, "ratio")}
        for (lr, decay), (forecast, run) in walks.items()
    )


def show_outcomes(*groups: Sequence[Mapping[str, float]]) -> None:
    """`after_training` of each seed: with everything decayed, and then with exemptions."""
    _table(
        {"decayed": name} | {key: spread(run[key] for run in runs) for key in runs[0]}
        for name, runs in zip(TEXT["decayed"], groups, strict=False)
    )


def plot_layers(forecast: History, plain: Sequence[History], normalised: Sequence[History]) -> None:
    names = [*block_matrices(plain[0]), OUTPUT]
    short = [name.split(".")[-2].removesuffix("_proj") for name in names[:-1]]
    models = {"plain": plain, "normalised": normalised}
    figure, panels = new_figure(1, 3, width=10, height=3.8, sharey=True)
    for axes, key in zip(panels, ("update", "weight", "ratio"), strict=True):
        for (model, runs), colour, shift in zip(models.items(), COLOURS, (-1, 1), strict=False):
            places = torch.arange(len(names)) + 0.15 * shift
            for run in runs:
                errors = [late(run, key, name) / late(forecast, key) for name in names]
                axes.plot(places, errors, "o", color=colour, markersize=4, label=_label(model))
        axes.axhline(1, label=_label("predicted"), **PREDICTED)
        axes.set(title=_label(key), yscale="log", xlabel=_label("matrix"))
        axes.set_xticks(range(len(names)), [*short, _label("output")], rotation=45)
    panels[0].set_yticks([0.25, 0.5, 1, 2, 4], ["1/4", "1/2", "1", "2", "4"])
    panels[0].minorticks_off()
    panels[0].set_ylabel(_label("error"))
    _legend_below(figure, panels[0])
    show_figure(figure, TEXT["layers_alt"])
    _table(
        {"matrix": label, "predicted_ratio": late(forecast, "ratio")}
        | {key: spread(late(run, "ratio", name) for run in runs) for key, runs in models.items()}
        for name, label in zip(names, [*short, TEXT["labels"]["output"]], strict=True)
    )


def plot_spikes(spikes: Sequence[Row]) -> None:
    figure, panels = new_figure(1, 2, height=3.8, sharey=True)
    table = []
    for (beta2, rows), colour in zip(_grouped(spikes, "beta2").items(), COLOURS, strict=False):
        runs = list(_grouped(rows, "seed").values())
        factors = [row["factor"] for row in runs[0]]
        for axes, key, limit in zip(panels, ("rms", "largest"), ("huge", "limit"), strict=True):
            sizes = [torch.tensor([row[key] for row in run]) for run in runs]
            _band(axes, sizes, colour, f"β₂ = {beta2}", factors)
            axes.axhline(max(row[limit] for row in rows), label=_label("predicted"), **PREDICTED)
        shares = (max(row["share of limit"] for row in run) for run in runs)
        table.append(
            {"beta2": beta2, "predicted_huge": rows[0]["huge"]}
            | {"measured": spread(run[-1]["rms"] for run in runs), "share": spread(shares)}
        )
    for axes, title in zip(panels, LABELS["spikes"], strict=True):
        axes.set(title=title, xscale="log", xlabel=_label("factor"))
    panels[0].set(ylabel=_label("step_over_rate"), ylim=(0, None))
    _legend_below(figure, panels[0])
    show_figure(figure, TEXT["spikes_alt"])
    _table(table)


def recovery(sizes: Tensor) -> int | None:
    """The update from which the smoothed size stays at `RECOVERED` or more, if there is one."""
    stalled = sizes.unfold(0, 2 * NEIGHBOURS + 1, 1).mean(dim=1) < RECOVERED
    if stalled[-1]:
        return None
    return int(stalled.nonzero()[-1]) + NEIGHBOURS + 2 if stalled.any() else 1


def plot_aftermaths(aftermaths: Sequence[Row]) -> None:
    figure, axes = new_figure(height=3.6)
    table = []
    for (beta2, runs), colour in zip(_grouped(aftermaths, "beta2").items(), COLOURS, strict=False):
        _band(axes, [run["sizes"] for run in runs], colour, f"β₂ = {beta2}")
        waits = [wait for run in runs if (wait := recovery(run["sizes"]))]
        unfinished = TEXT["not_recovered"].format(len(runs[0]["sizes"]))
        table.append(
            {"beta2": beta2, "predicted_wait": round(runs[0]["predicted"])}
            | {"measured": spread(waits) if len(waits) == len(runs) else unfinished}
            | {key: spread(run[key] for run in runs) for key in ("loss before", "loss after")}
        )
    axes.axhline(RECOVERED, color=GREY, linestyle=":", label=_label("recovered"))
    axes.set(title=LABELS["aftermath"], yscale="log")
    axes.set(xlabel=_label("since_spike"), ylabel=_label("over_usual"))
    axes.set_yticks([0.25, 0.5, 1, 2, 4], ["1/4", "1/2", "1", "2", "4"])
    axes.minorticks_off()
    axes.legend()
    show_figure(figure, TEXT["aftermath_alt"])
    _table(table)


def plot_schedules(
    results: Sequence[Row],
    forecasts: Mapping[str, tuple[Sequence[float], History]],
    weight_decay: float,
) -> None:
    """`forecasts` holds each schedule's rates and its forecast."""
    by_schedule = _grouped(results, "schedule")
    figure, (rates, *panels) = new_figure(1, 3, width=10, height=3.8)
    panels[1].sharey(panels[0])
    table = []
    for (name, runs), axes, colour in zip(by_schedule.items(), panels, COLOURS, strict=False):
        lrs, forecast = forecasts[name][0], series(forecasts[name][1], "ratio")
        ratios = [series(run["history"], "ratio", HIDDEN) for run in runs]
        settled = torch.tensor([equilibrium_update_ratio(lr, weight_decay) for lr in lrs])
        rates.plot(range(1, len(lrs) + 1), lrs, color=colour, label=tr.label(name))
        _band(axes, ratios, colour, tr.label(name))
        _predict(axes, forecast)
        axes.plot(range(1, len(lrs) + 1), settled, ":", color=RED, label=_label("equilibrium"))
        axes.set(
            title=tr.label(name), xlabel=_label("update_number"), ylabel=_label("hidden_ratio")
        )
        for update in (100, 600, 760):
            near = slice(update - 1 - NEIGHBOURS, update + NEIGHBOURS)
            table.append(
                {"schedule": name, "update": update, "lr": lrs[update - 1]}
                | {"equilibrium": settled[near].mean(), "forecast": forecast[near].mean()}
                | {"measured_ratio": spread(ratio[near].mean() for ratio in ratios)}
            )
    rates.set(title=LABELS["schedules"], xlabel=_label("update_number"), ylabel="η")
    rates.legend(loc="lower left", bbox_to_anchor=(0.08, 0))
    handles, labels = _entries(panels[0])
    figure.legend(handles[1:], labels[1:], loc="outside lower center", ncols=2, frameon=False)
    show_figure(figure, TEXT["schedules_alt"])
    _table(table)
    _table(
        {"schedule": name}
        | {stage: spread(run[stage] for run in runs) for stage in ("half way", "end")}
        for name, runs in by_schedule.items()
    )
