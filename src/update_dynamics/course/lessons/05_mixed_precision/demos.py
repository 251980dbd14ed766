"""This lesson's figures and tables. Those that take an answer draw what that answer computes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from update_dynamics import global_norm
from update_dynamics._figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table
from update_dynamics.experiment.training import relative_error
from update_dynamics.locale import Translator

from .runs import (
    RATES,
    RoundingStep,
    TorchScaler,
    adamw_run,
    batch_loss,
    distance_moved,
    fresh_model,
    in_order,
    logit_gradient,
    plain_adamw_run,
    scaled_gradient,
    scaled_run,
    symptoms,
    torch_scaled_run,
    training_batch,
    weights_of,
)

__all__ = [
    "batch_loss",
    "distance_moved",
    "fresh_model",
    "scaled_gradient",
    "symptoms",
    "training_batch",
    "weights_of",
]

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
tr = Translator(__file__)
COLOURS = {"float16": ORANGE, "bfloat16": BLUE, "float32": GREEN}


def show_puzzle() -> None:
    model, losses, _ = plain_adamw_run(torch.bfloat16)
    print(TEXT["puzzle"].format(first=losses[0], last=losses[-1], updates=len(losses)))
    starts = fresh_model(torch.bfloat16).parameters()
    show_table(
        {
            tr("layer"): name.split(".")[-2],
            tr("last gradient norm"): global_norm([weights.grad]),
            tr("weights that changed"): f"{(weights != start).float().mean():.0%}",
        }
        for (name, weights), start in zip(model.named_parameters(), starts, strict=True)
    )


def _gap_above(values: Tensor) -> Tensor:
    return torch.nextafter(values, torch.full_like(values, math.inf)).double() - values.double()


def plot_formats() -> None:
    figure, (ranges, gaps) = new_figure(1, 2)
    for row, (name, colour) in enumerate(COLOURS.items()):
        dtype = getattr(torch, name)
        limits, least = torch.finfo(dtype), _gap_above(torch.zeros((), dtype=dtype)).item()
        ranges.plot([least, limits.tiny], [row, row], color=colour, lw=14, alpha=0.35)
        ranges.plot([limits.tiny, limits.max], [row, row], color=colour, lw=14)
        middle = math.sqrt(least * limits.max)
        span = tr.label("{least:.0e} to {most:.5g}", least=least, most=limits.max)
        ranges.text(middle, row - 0.2, span, ha="center")
        values = torch.logspace(-10, 7, 900).to(dtype)
        values = values[values.isfinite() & (values > 0)]
        gaps.loglog(values.double(), _gap_above(values), color=colour, label=name)
    for line in ranges.lines:
        line.set_solid_capstyle("butt")
    ranges.set(title=LABELS["ranges"], xscale="log", xlim=(1e-48, 1e42), ylim=(2.5, -0.7))
    ranges.set(xlabel=LABELS["ranges_axis"], yticks=range(3), yticklabels=list(COLOURS))
    gaps.set(title=LABELS["gaps"])
    gaps.set(xlabel=tr.label("size of the number"), ylabel=tr.label("gap to the next one"))
    gaps.legend()
    show_figure(figure, TEXT["formats_alt"])


@demo
def plot_rounding(round_to_float_format: Callable[[float, int, int], float]) -> None:
    figure, (toy, real) = new_figure(1, 2)
    inputs = torch.linspace(0, 17, 1000).tolist()
    stored = [round_to_float_format(x, 3, 2) for x in inputs]
    toy.plot(inputs, inputs, ":", color=GREY)
    toy.plot(inputs, stored, ".", color=PURPLE, markersize=2)
    if lost := [x for x, value in zip(inputs, stored, strict=True) if value == math.inf]:
        toy.axvspan(min(lost), max(lost), color=RED, alpha=0.15)
        toy.text(max(lost) - 1, 2, "inf", color=RED, ha="center")
    toy.set(title=LABELS["toy"], xlabel="x", ylabel=tr.label("stored value"))

    values = torch.logspace(-10, 7, 500)
    for name, bits in (("float16", (5, 10)), ("bfloat16", (8, 7))):
        errors = [abs(round_to_float_format(x, *bits) - x) / x for x in values.tolist()]
        capped = [min(error, 10) for error in errors]
        real.loglog(values, capped, ".", color=COLOURS[name], markersize=3, label=name)
    real.set(title=LABELS["errors"], xlabel="x", ylabel=tr.label("relative error"), ylim=(1e-5, 30))
    real.set_yticks([1e-4, 1e-2, 1, 10], ["0.01%", "1%", "100%", "inf"])
    real.legend(loc="upper center", markerscale=3)
    show_figure(figure, TEXT["rounding_alt"])


def plot_loss_scales(share: float) -> None:
    figure, (sizes, errors) = new_figure(1, 2)
    powers = logit_gradient(share).abs().log2().flatten()
    powers = powers[powers.isfinite()]
    bins = torch.arange(-36, 20).tolist()
    for shift, colour, scale in ((0, RED, "1"), (16, GREEN, "2¹⁶")):
        label = tr.label("scale {scale}", scale=scale)
        sizes.hist(powers + shift, bins, color=colour, label=label, log=True)
    for start, end, label in ((-38, -25, tr.label("zero")), (16, 24, "inf")):
        sizes.axvspan(start, end, color=GREY, alpha=0.2, zorder=0)
        sizes.text((start + end) / 2, 1.2e5, label, ha="center")
    sizes.set(title=LABELS["sizes"])
    sizes.set(xlabel=tr.label("log₂ of the size"), ylabel=tr.label("values"))
    sizes.set(xlim=(-38, 24), ylim=(1, 4e5))
    sizes.legend(loc=(0.56, 0.5))

    exact, exponents = scaled_gradient(share), range(0, 40, 3)
    for name in ("float16", "bfloat16"):
        dtype = getattr(torch, name)
        found = [scaled_gradient(share * 2.0**k, dtype) / 2.0**k for k in exponents]
        error = torch.tensor([relative_error(gradient, exact) for gradient in found])
        errors.semilogy(exponents, error, "o-", color=COLOURS[name], markersize=4, label=name)
        if broken := [k for k, value in zip(exponents, error, strict=True) if not value < math.inf]:
            label = tr.label("{format}: not finite", format=name)
            errors.semilogy(broken, [1] * len(broken), "X", color=RED, label=label)
    errors.set(title=LABELS["window"])
    errors.set(xlabel=tr.label("log₂ of the loss scale"), ylabel=tr.label("relative error"))
    errors.legend(loc="upper center")
    show_figure(figure, TEXT["scales_alt"])


@demo
def plot_scale_search(DynamicLossScaler: Callable[..., Any]) -> None:
    yours = scaled_run(DynamicLossScaler, in_order("unscale check clip step"))
    figure, axes = new_figure(height=3.2)
    torchs = [attempt["scale"] for attempt in torch_scaled_run()]
    axes.plot(torchs, color=GREY, lw=7, alpha=0.3, drawstyle="steps-mid", label="GradScaler")
    for applied, style, colour, label in (
        (True, "o", BLUE, tr.label("yours: applied")),
        (False, "X", RED, tr.label("yours: skipped")),
    ):
        chosen = {i: row["scale"] for i, row in enumerate(yours) if row["applied"] == applied}
        axes.plot(list(chosen), list(chosen.values()), style, color=colour, label=label)
    axes.set_yscale("log", base=2)
    axes.set(title=LABELS["search"], xlabel=tr.label("attempt"), ylabel=tr.label("loss scale"))
    axes.legend(ncols=3)
    show_figure(figure, TEXT["search_alt"])


@demo
def plot_orders(scaled_optimizer_step: Callable[..., bool]) -> None:
    figure, panels = new_figure(1, 2, height=3.2, sharey=True)
    for axes, name in zip(panels, RATES, strict=True):
        runs = {tr.label("yours"): scaled_run(TorchScaler, scaled_optimizer_step, name)}
        runs |= {label: torch_scaled_run(order, name) for order, label in LABELS["orders"].items()}
        for (label, attempts), colour in zip(runs.items(), (BLUE, ORANGE, RED), strict=True):
            losses = [attempt["loss"] for attempt in attempts]
            axes.plot(losses, color=colour, label=label)
            if math.isnan(losses[-1]):
                last = sum(map(math.isfinite, losses)) - 1
                axes.plot(last, losses[last], "X", color=colour, markersize=11)
        axes.set(title=LABELS["orders_title"].format(optimizer=name), xlabel=tr.label("attempt"))
    panels[0].set_ylabel(tr.label("training loss"))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    show_figure(figure, TEXT["orders_alt"])


@demo
def plot_master_weights(MasterWeights: Callable[..., Any]) -> None:
    runs = {
        "bfloat16": (plain_adamw_run(torch.bfloat16), RED),
        tr.label("bfloat16 with your masters"): (adamw_run(torch.bfloat16, MasterWeights), BLUE),
        "float32": (plain_adamw_run(torch.float32), GREEN),
    }
    watched = (plain_adamw_run(torch.float32)[2][-1] - 1).abs().argmax()
    figure, (weight, loss) = new_figure(1, 2)
    for label, ((_, losses, history), colour) in runs.items():
        style = "--" if label == "float32" else "-"
        weight.plot(history[:, watched], style, color=colour, label=label)
        loss.plot(losses, style, color=colour)
    weight.set(title=LABELS["one_weight"], xlabel=tr.label("update"), ylabel=tr.label("weight"))
    loss.set(title=LABELS["losses"], xlabel=tr.label("update"), ylabel=tr.label("training loss"))
    weight.legend()
    show_figure(figure, TEXT["masters_alt"])


def plot_stochastic_rounding(paths: Tensor, rounding: Callable[[Tensor], Tensor]) -> None:
    """`paths` has a row for each step and a column for each weight."""
    figure, (toy, real) = new_figure(1, 2)
    toy.plot(paths[:, :12].float(), color=PURPLE, alpha=0.35, linewidth=1, drawstyle="steps-post")
    toy.plot(paths.float().mean(dim=1), color="black", label=LABELS["mean_path"])
    toy.axhline(paths[0, 0].item(), color=RED, label=tr.label("rounded to nearest"))
    toy.set(title=LABELS["paths"], xlabel=tr.label("step"), ylabel=tr.label("weight"))
    toy.legend(loc="lower left")

    exact = plain_adamw_run(torch.float32)[2]
    stochastic = adamw_run(torch.bfloat16, partial(RoundingStep, rounding=rounding))[2]
    for history, style, colour, label in (
        (plain_adamw_run(torch.bfloat16)[2], "-", RED, "bfloat16"),
        (stochastic, "-", PURPLE, tr.label("bfloat16, rounded stochastically")),
        (exact, "--", GREEN, "float32"),
    ):
        real.plot(history.mean(dim=1), style, color=colour, label=label)
    real.set(title=LABELS["mean_weight"], xlabel=tr.label("update"), ylabel=tr.label("mean weight"))
    real.legend()
    show_figure(figure, TEXT["stochastic_alt"])
