"""One figure for a result: the gradient, the change, the training loss and the held-out loss."""

import math
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._figures import GREY, PALETTE, new_figure
from .._tables import printable
from ..locale import ENGLISH, Translator, current_language, translatable, using_language
from ..locale.fonts import chinese_font
from .comparison import model_name
from .report import why_nothing_to_compare
from .results import Result, completed_metrics, is_number

tr = Translator(__file__)

# A panel's title, its key in each update, and the summary drawn for files that have no updates.
_PANELS = (
    (translatable("Gradient norm before clipping"), "gradient_norm", "gradient_norm_median"),
    (translatable("Change of the weights"), "parameter_delta_norm", "parameter_delta_norm_median"),
    (translatable("Training loss"), "loss", "loss_end"),
)


def plot_result(result: Result) -> Figure:
    """Draw the candidates that may be compared, and name those that are left out."""
    # Not `tr.label` alone: the figure also holds sentences that it shares with the report.
    with using_language(current_language() if chinese_font() else ENGLISH):
        return _plot(result)


def _plot(result: Result) -> Figure:
    compared = completed_metrics(result)
    if not compared:
        return _notice(result)
    figure, axes = new_figure(2, 2, height=6.4)
    *panels, held_out = axes.flat
    colours = [colour for colour, _ in zip(cycle(PALETTE), compared, strict=False)]
    for panel, (title, key, summary) in zip(panels, _PANELS, strict=True):
        if all(metrics.get("updates") for metrics in compared):
            panel.set(title=tr.label(title), xlabel=tr.label("update"))
            drawn = _draw_updates(panel, compared, key)
        else:
            is_median = summary.endswith("_median")
            panel.set_title(
                tr.label(
                    "{title} (median)" if is_median else "{title} (end)", title=tr.label(title)
                )
            )
            drawn = _draw_bars(panel, compared, summary, colours)
        positive = [value for value in drawn if value > 0]
        if positive and max(positive) > 10 * min(positive):
            panel.set_yscale("log")
    held_out.set_title(tr.label("Held-out loss after training"))
    _draw_held_out(held_out, compared, colours)
    handles = panels[0].lines or panels[0].patches
    legend = figure.legend(
        list(handles),
        [printable(metrics["name"]) for metrics in compared],
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.suptitle(_title(result, compared), parse_math=False, fontsize=11)
    return figure


def _notice(result: Result) -> Figure:
    """A figure of words alone, in place of four empty panels."""
    figure, axes = new_figure(width=7, height=1.4)
    axes.remove()
    figure.suptitle(_title(result, []), parse_math=False, fontsize=11, wrap=True)
    figure.text(0.5, 0.3, why_nothing_to_compare(result), ha="center", va="center")
    return figure


def _title(result: Result, compared: list[dict[str, Any]]) -> str:
    model = model_name(result["workload"])
    title = printable(tr.label("{label}: {name}", label=result["run_label"], name=model))
    names = {metrics["name"] for metrics in compared}
    left_out = [one["name"] for one in result["workload"]["candidates"] if one["name"] not in names]
    remark = tr.label("left out: {names}", names=printable(tr.label(", ").join(left_out)))
    return f"{title}\n{remark}" if left_out else title


def _values(rows: list[dict[str, Any]], key: str) -> list[float]:
    return [row[key] if is_number(row.get(key)) else math.nan for row in rows]


def _draw_updates(panel: Axes, compared: list[dict[str, Any]], key: str) -> list[float]:
    drawn = []
    for metrics, marker in zip(compared, cycle("os^Dv"), strict=False):
        values = _values(metrics["updates"], key)
        panel.plot(range(1, len(values) + 1), values, marker=marker, markersize=4)
        drawn += values
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return drawn


def _draw_bars(
    panel: Axes, compared: list[dict[str, Any]], key: str, colours: list[str]
) -> list[float]:
    values = _values(compared, key)
    bars = panel.bar(range(len(values)), values, color=colours, width=0.6)
    panel.bar_label(bars, fmt="{:.4g}", padding=2, bbox={"fc": "white", "ec": "none", "pad": 0})
    panel.set_xticks([])
    panel.margins(y=0.15)
    return values


def _draw_held_out(panel: Axes, compared: list[dict[str, Any]], colours: list[str]) -> None:
    before = _values(compared, "held_out_loss_before")
    if not any(map(is_number, before)):
        remark = tr.label("not measured")
        panel.text(0.5, 0.5, remark, ha="center", color=GREY, transform=panel.transAxes)
        panel.set(xticks=[], yticks=[])
        return
    _draw_bars(panel, compared, "held_out_loss_after", colours)
    panel.axhline(before[0], color=GREY, linestyle="--", linewidth=1)
    panel.set_xlabel(tr.label("dashed: {loss:.4g} before training", loss=before[0]))
