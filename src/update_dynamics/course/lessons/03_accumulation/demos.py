"""This lesson's figures. Those that take an answer draw what that answer computes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from update_dynamics._figures import BLUE, GREEN, GREY, ORANGE, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table
from update_dynamics.experiment.tiny import EOS_ID, IGNORE_INDEX, PAD_ID, TokenBatch
from update_dynamics.experiment.training import micro_batches as split
from update_dynamics.experiment.training import relative_error, take_gradient, train_with_monitor
from update_dynamics.locale import Translator, translatable

from .runs import (
    Epoch,
    accumulate_mean_of_means,
    budget_batches,
    fresh_model,
    held_out_loss,
    shares_in_updates,
    training_curves,
)
from .toy import ToyModel, accumulate_in_one_pass, toy_batches

__all__ = [
    "ToyModel",
    "budget_batches",
    "fresh_model",
    "held_out_loss",
    "split",
    "take_gradient",
    "toy_batches",
    "train_with_monitor",
]

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
tr = Translator(__file__)
_MICRO_BATCHES, _WINDOW_SIZE = 6, 4


def _token_name(token: int) -> str:
    names = {
        EOS_ID: "EOS",
        PAD_ID: tr.label("pad"),
        IGNORE_INDEX: "−100",
        ord(" "): tr.label("space"),
    }
    return names.get(token) or chr(token)


def draw_shift(batch: TokenBatch) -> None:
    inputs, labels = batch["input_ids"].tolist(), batch["labels"].tolist()
    figure, panels = new_figure(len(labels), 1, height=1.15 * len(labels) + 0.4)
    for panel, tokens, row in zip(panels, inputs, labels, strict=True):
        panel.axis("off")
        panel.set(xlim=(-1.3, len(row) - 0.5), ylim=(-0.6, 1.6))
        panel.text(-1.25, 1, tr.label("input"), va="center", color=GREY)
        panel.text(-1.25, 0, tr.label("label"), va="center", color=GREY)
        for at, (token, label) in enumerate(zip(tokens, row, strict=True)):
            is_target = at > 0 and label != IGNORE_INDEX
            box = {"boxstyle": "round", "facecolor": "#CDEBE2", "edgecolor": GREEN}
            look = {"bbox": box} if is_target else {"color": GREY}
            panel.text(at, 1, _token_name(token), ha="center", va="center")
            panel.text(at, 0, _token_name(label), ha="center", va="center", **look)
            if is_target:
                arrow = {"arrowstyle": "->", "color": GREEN, "shrinkA": 13, "shrinkB": 15}
                panel.annotate("", (at, 0), (at - 1, 1), arrowprops=arrow)
    figure.suptitle(LABELS["shift"])
    show_figure(figure, TEXT["shift_alt"])


@demo
def plot_logit_gradients(masked_mean_loss: Callable[..., Tensor], batch: TokenBatch) -> None:
    output = fresh_model()(**batch)
    logits = output.logits.detach().requires_grad_()
    loss = masked_mean_loss(logits, batch["labels"].clone())
    sizes = torch.autograd.grad(loss, logits)[0].norm(dim=-1)

    figure, axes = new_figure(height=2.3)
    image = axes.imshow(sizes, cmap="Blues", vmin=0, vmax=2 * sizes.max(), aspect="auto")
    for row, tokens in enumerate(batch["input_ids"].tolist()):
        for at, token in enumerate(tokens):
            axes.text(at, row, _token_name(token), ha="center", va="center")
    axes.grid(False)
    axes.set(
        title=LABELS["logits"],
        xlabel=tr.label("position"),
        ylabel=tr.label("sequence"),
        yticks=range(len(sizes)),
    )
    figure.colorbar(image, label="‖∂L/∂logits‖")
    show_figure(figure, TEXT["logits_alt"])
    show_table([{tr("your loss"): loss, tr("the model's own"): output.loss}], number_format=".6f")


@demo
def plot_accumulation_errors(accumulate_window: Callable[..., Any], texts: list[str]) -> None:
    model = fresh_model()
    accumulate_mean_of_means(model, split(texts, len(texts)))
    full = take_gradient(model)
    sizes = (4, 2, 1)
    ways = [
        (tr.label("mean of means"), accumulate_mean_of_means, ORANGE),
        (tr.label("your window"), accumulate_window, BLUE),
    ]

    figure, (elements, errors) = new_figure(1, 2)
    shown = full.abs().argsort(descending=True)[:3000:3]
    for offset, (name, accumulate, colour) in zip((-0.2, 0.2), ways, strict=True):
        heights = []
        for size in sizes:
            accumulate(model, split(texts, size))
            gradient = take_gradient(model)
            heights.append(relative_error(gradient, full))
        places = [place + offset for place in range(len(sizes))]
        errors.bar_label(errors.bar(places, heights, 0.4, color=colour), fmt="%.1g")
        elements.plot(full[shown], gradient[shown], ".", color=colour, markersize=4, label=name)
    elements.set(title=LABELS["elements"], xlabel=tr.label("in one piece"))
    elements.set_ylabel(tr.label("in {count} pieces", count=len(texts)))
    elements.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=1, label=tr.label("equal"))
    reach = full[shown].abs().quantile(0.97).item()
    elements.set(xlim=(-reach, reach), ylim=(-3 * reach, 3 * reach))
    elements.legend(markerscale=3, loc="upper left")
    errors.set(
        title=LABELS["errors"], ylabel=tr.label("relative error"), yscale="log", ylim=(1e-9, 30)
    )
    errors.set_xticks(range(len(sizes)), [len(texts) // size for size in sizes])
    errors.set_xlabel(tr.label("pieces"))
    show_figure(figure, TEXT["errors_alt"])


def plot_update_contents(epochs: Mapping[str, Epoch]) -> None:
    tables = [shares_in_updates(epoch, _MICRO_BATCHES, _WINDOW_SIZE) for epoch in epochs.values()]
    heights = [len(table) for table in tables]
    figure, panels = new_figure(
        len(tables),
        height=0.3 * sum(heights) + 0.45 * len(tables) + 0.5,
        height_ratios=heights,
        sharex=True,
        squeeze=False,
    )
    for panel, title, shares in zip(panels[:, 0], epochs, tables, strict=True):
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=0.9, aspect="auto")
        for row, column in shares.nonzero().tolist():
            panel.text(column, row, f"{shares[row, column]:.2g}", ha="center", va="center")
        for row, total in enumerate(shares.sum(1).tolist()):
            colour = GREEN if abs(total - 1) < 1e-4 else RED
            label = tr.label("sum {total:.2g}", total=total)
            panel.text(shares.shape[1] - 0.4, row, label, va="center", color=colour)
        panel.axvline(_MICRO_BATCHES - 0.5, color=GREY, linestyle="--")
        panel.grid(False)
        panel.set(title=tr.label(title), ylabel=tr.label("update"))
        panel.set_yticks(range(len(shares)), range(1, len(shares) + 1))
    panel.set_xticks(range(2 * _MICRO_BATCHES), 2 * list(range(1, _MICRO_BATCHES + 1)))
    panel.set_xlabel(LABELS["contents_axis"])
    show_figure(figure, TEXT["contents_alt"])


@demo
def plot_your_windows(train_in_windows: Callable[..., Any]) -> None:
    def epoch(*arguments: Any) -> None:
        train_in_windows(*arguments, accumulate_in_one_pass)

    plot_update_contents({translatable("your loop"): epoch})


def plot_forgetting_to_clear(epoch: Callable[..., None]) -> None:
    figure, (losses, moves) = new_figure(1, 2)
    loops = (tr.label("cleared"), True, BLUE), (tr.label("never cleared"), False, RED)
    for name, clear, colour in loops:
        held_out, distances = training_curves(partial(epoch, clear=clear), window_size=2)
        losses.plot(held_out, color=colour, label=name)
        moves.plot(range(1, len(held_out)), distances, ".-", color=colour)
    losses.set(
        title=LABELS["uncleared_loss"], xlabel=tr.label("update"), ylabel=tr.label("held-out loss")
    )
    moves.set(
        title=LABELS["uncleared_moves"], xlabel=tr.label("update"), ylabel="‖Δθ‖", ylim=(0, None)
    )
    for panel in (losses, moves):
        panel.locator_params(axis="x", integer=True)
    losses.legend()
    show_figure(figure, TEXT["uncleared_alt"])


def plot_noise_and_memory(noise: Mapping[int, float], plans: Sequence[Mapping[str, Any]]) -> None:
    figure, (spread, memory) = new_figure(1, 2)
    sizes = torch.tensor(list(noise))
    law = noise[min(noise)] * (min(noise) / sizes).sqrt()
    spread.loglog(sizes, law, "--", color=GREY, label=tr.label("1 / √size"))
    spread.loglog(sizes, list(noise.values()), "o", label=tr.label("measured"))
    spread.set(title=LABELS["noise"], xlabel=tr.label("effective batch (sequences)"))
    spread.set_ylabel(tr.label("noise ÷ ‖mean gradient‖"))
    spread.minorticks_off()
    spread.set_xticks(sizes, sizes.tolist())
    spread.set_yticks(law[::2], [f"{value:.2g}" for value in law[::2]])
    spread.legend()
    heights = [plan["activations (MB)"] for plan in plans]
    memory.bar_label(memory.bar(range(len(plans)), heights, color=GREEN), fmt="%.1f")
    memory.set_xticks(range(len(plans)), [f"{p['micro-batch']} × {p['window']}" for p in plans])
    memory.set(
        title=LABELS["memory"],
        xlabel=tr.label("micro-batch × window"),
        ylabel=tr.label("activations (MB)"),
    )
    memory.margins(y=0.1)
    show_figure(figure, TEXT["budget_alt"])
