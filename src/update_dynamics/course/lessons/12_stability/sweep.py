"""The stored sweep over rates, with and without QK-norm and z-loss."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import linear_regression, median
from typing import Any

from update_dynamics._figures import BLUE, GREEN, ORANGE, RED, SKY, new_figure
from update_dynamics.course.notebook import (
    demo_labels,
    demo_text,
    show_figure,
    show_note,
    show_table,
)

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
STORED = Path(__file__).with_name("rate_sweep.json")  # benchmarks/stability_sweep.py
MARGIN = 0.15  # A rate is workable if its median loss is this near to the variant's best.
GROWTH_STARTS = 0.01  # Below this rate the starting weights still set the logits' size.

Result = dict[str, Any]  # One variant at one rate. Each measure is a list, by seed.


def stored_sweep() -> dict[str, Any]:
    return json.loads(STORED.read_text(encoding="utf-8"))


def by_variant() -> dict[tuple[bool, float], list[Result]]:
    """The results by (QK-norm, coefficient of the z-loss), each from the lowest rate up."""
    variants: dict[tuple[bool, float], list[Result]] = {}
    for result in stored_sweep()["results"]:
        variants.setdefault((result["qk_norm"], result["z_loss"]), []).append(result)
    return variants


def best_loss(results: Sequence[Result]) -> float:
    return min(median(result["loss"]) for result in results)


def workable_rates(results: Sequence[Result]) -> list[float]:
    limit = best_loss(results) + MARGIN
    return [result["learning_rate"] for result in results if median(result["loss"]) <= limit]


def growth_power(results: Sequence[Result]) -> float:
    """The slope of the median largest logit against the rate, on log axes."""
    grown = [result for result in results if result["learning_rate"] >= GROWTH_STARTS]
    rates = [math.log(result["learning_rate"]) for result in grown]
    return linear_regression(rates, [math.log(median(r["largest_logit"])) for r in grown]).slope


def _name(text: Mapping[str, Any], qk_norm: bool, z_loss: float) -> str:
    kinds = ("qk_norm", "both") if qk_norm else ("plain", "z_loss")
    return text["variants"][kinds[z_loss > 0]].format(z_loss=z_loss)


def _summary(name: str, results: Sequence[Result]) -> dict[str, Any]:
    rates, last = workable_rates(results), results[-1]
    cells = {
        "variant": name,
        "best": best_loss(results),
        "rates": TEXT["rates"].format(low=min(rates), high=max(rates)),
        "highest": TEXT["span"].format(low=min(last["loss"]), high=max(last["loss"])),
        "slope": growth_power(results),
    }
    details = {"margin": MARGIN, "lr": last["learning_rate"]}
    return {TEXT["summary"][key].format(**details): cell for key, cell in cells.items()}


def plot_stored_sweep() -> None:
    variants = by_variant()
    figure, panels = new_figure(1, 3, width=10, height=4.2)
    colours = (RED, ORANGE, BLUE, SKY, GREEN)
    for ((qk_norm, z_loss), results), colour in zip(variants.items(), colours, strict=True):
        rates = [result["learning_rate"] for result in results]
        style = {"color": colour, "linestyle": "--" if z_loss else "-", "marker": "."}
        for panel, key in zip(panels, LABELS["sweep"], strict=True):
            low, middle, high = ([f(r[key]) for r in results] for f in (min, median, max))
            panel.plot(rates, middle, label=_name(LABELS, qk_norm, z_loss), **style)
            panel.fill_between(rates, low, high, color=colour, alpha=0.15, linewidth=0)
    for panel, label in zip(panels, LABELS["sweep"].values(), strict=True):
        panel.set(xscale="log", xlabel=LABELS["rate"], ylabel=label)
    for panel in panels[1:]:
        panel.set_yscale("log")
    ticks = [0.3, 1, 3, 10, 30]
    panels[2].set_yticks(ticks, map(str, ticks))
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False)
    show_figure(figure, TEXT["sweep_alt"])
    rows = (_summary(_name(TEXT, *variant), results) for variant, results in variants.items())
    show_table(rows, number_format="z.2f")
    stored = stored_sweep()
    show_note(TEXT["stored"].format(**stored["settings"], **stored["machine"], start=GROWTH_STARTS))
