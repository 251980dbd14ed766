"""This lesson's figures and tables. Those that take an answer draw what that answer computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.colors import ListedColormap, to_rgb
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from update_dynamics._figures import BLUE, GREEN, GREY, ORANGE, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table
from update_dynamics.locale import Translator

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
tr = Translator(__file__)
TokenBatch = dict[str, Tensor]

_PALE_BLUE, _PALE_ORANGE, _PALE_GREY = "#CFE5F3", "#F7CF7A", "#E4E4E4"
_STEP_COLOURS = ListedColormap(["white", _PALE_BLUE, _PALE_ORANGE, "#A8DDCB", "#EBC6DA"])
_SHOWN_EPOCHS = 6
_TRAINING_STEPS = 400


def line_model(w: float, b: float) -> nn.Module:
    """The model hours = w·size + b."""
    model = nn.Linear(1, 1)
    nn.init.constant_(model.weight, w)
    nn.init.constant_(model.bias, b)
    return model


def plot_pairings(*pairings: tuple[Tensor, Tensor]) -> None:
    figure, panels = new_figure(1, 2, height=3.1, sharey=True)
    for panel, pair, title in zip(panels, pairings, LABELS["pairings"], strict=True):
        sizes, hours = (column.flatten().numpy() for column in pair)
        slope, intercept = np.polyfit(sizes, hours, 1)
        label = LABELS["best_line"].format(slope=slope)
        ends = np.array([0, 11])
        panel.plot(ends, slope * ends + intercept, color=ORANGE, label=label)
        panel.plot(sizes, hours, "o", color=BLUE)
        panel.set(title=title, xlabel=tr.label("size"), ylim=(0, 27))
        panel.legend(loc="upper left")
    panels[0].set_ylabel(tr.label("hours"))
    show_figure(figure, TEXT["pairings_alt"])


@demo
def plot_orders(epoch_batches: Callable[..., list[list[int]]]) -> None:
    settings = [(False, None), (True, None), (True, torch.Generator().manual_seed(0))]
    figure, panels = new_figure(1, 3, width=10, height=2.9, sharey=True)
    for panel, (drop_last, generator), title in zip(
        panels, settings, LABELS["orders"], strict=True
    ):
        steps = np.zeros((_SHOWN_EPOCHS, 10), dtype=int)
        for row in steps:
            batches = epoch_batches(10, 3, drop_last=drop_last, generator=generator)
            for step, batch in enumerate(batches, 1):
                row[[int(index) for index in batch]] = step
        panel.imshow(steps, cmap=_STEP_COLOURS, vmin=0, vmax=4)
        for (epoch, task), step in np.ndenumerate(steps):
            colour = "black" if step else RED
            panel.text(task, epoch, step or "×", ha="center", va="center", color=colour)
        panel.set(title=title, xlabel=tr.label("index of the task"), xticks=range(10))
        panel.grid(False)
    panels[0].set_yticks(range(_SHOWN_EPOCHS), range(1, _SHOWN_EPOCHS + 1))
    panels[0].set_ylabel(tr.label("epoch"))
    figure.supxlabel(LABELS["orders_key"], fontsize=10, color=GREY)
    show_figure(figure, TEXT["orders_alt"])


@demo
def plot_scores(
    epoch_loss: Callable[..., float],
    mean_of_means: Callable[..., float],
    models: dict[str, nn.Module],
    tasks: TensorDataset,
) -> None:
    sizes = range(1, len(tasks) + 1)
    figure, panels = new_figure(1, 2, height=3.2, sharey=True)
    scores = mean_of_means, epoch_loss
    for panel, score, title in zip(panels, scores, LABELS["scores"], strict=True):
        for name, model in models.items():
            losses = [torch.as_tensor(score(model, DataLoader(tasks, n))).item() for n in sizes]
            panel.plot(sizes, losses, "o-", label=tr.label("model {name}", name=name))
        panel.set(title=title, xlabel=tr.label("batch size"), xticks=sizes)
    panels[0].set_ylabel(tr.label("reported loss"))
    panels[1].legend()
    show_figure(figure, TEXT["scores_alt"])


def loss_by_epoch(train: Callable[..., Any], tasks: TensorDataset, batch_size: int) -> list[float]:
    """The loss on all tasks after each epoch. Every batch size gets the same number of steps."""
    model, (sizes, hours) = line_model(0, 0), tasks.tensors
    optimizer = torch.optim.SGD(model.parameters(), lr=0.004)
    loader = DataLoader(tasks, batch_size, True, generator=torch.Generator().manual_seed(0))
    losses = []
    for _ in range(_TRAINING_STEPS // len(loader)):
        train(model, optimizer, loader, 1)
        losses.append(nn.functional.mse_loss(model(sizes), hours).item())
    return losses


@demo
def plot_training(train_epochs: Callable[..., Any], tasks: TensorDataset) -> None:
    figure, (by_epoch, by_step) = new_figure(1, 2, sharey=True)
    for batch_size, colour in ((1, ORANGE), (3, BLUE), (10, GREEN)):
        losses = loss_by_epoch(train_epochs, tasks, batch_size)
        epochs = np.arange(1, len(losses) + 1)
        label = tr.label("batch size {size}", size=batch_size)
        by_epoch.semilogy(epochs, losses, color=colour, label=label)
        by_step.semilogy(epochs * _TRAINING_STEPS / len(losses), losses, color=colour)
    by_epoch.set(
        title=LABELS["by_epoch"], xlabel=tr.label("epoch"), ylabel=tr.label("loss on all ten tasks")
    )
    by_epoch.set_xlim(0, _TRAINING_STEPS / len(tasks))
    by_epoch.legend()
    by_step.set(title=LABELS["by_step"], xlabel=tr.label("step"))
    show_figure(figure, TEXT["training_alt"])


@demo
def plot_collated(
    collate_tokens: Callable[..., TokenBatch], sequences: list[list[int]], eos_id: int
) -> None:
    batch = collate_tokens([list(sequence) for sequence in sequences], eos_id)
    figure, panels = new_figure(1, 3, width=10, height=2.3)
    for panel, name in zip(panels, ("input_ids", "attention_mask", "labels"), strict=True):
        values = batch[name].long().numpy()
        colours = np.full((*values.shape, 3), to_rgb(_PALE_GREY))
        for (row, place), value in np.ndenumerate(values):
            if place < len(sequences[row]):
                is_eos = sequences[row][place] == eos_id
                colours[row, place] = to_rgb(_PALE_ORANGE if is_eos else _PALE_BLUE)
            panel.text(place, row, value, ha="center", va="center")
        panel.pcolormesh(*map(np.arange, values.shape[::-1]), colours, ec="white", lw=2)
        panel.set(title=name, aspect="equal")
        panel.invert_yaxis()
        panel.axis("off")
    figure.supxlabel(LABELS["collated_key"], fontsize=10, color=GREY)
    show_figure(figure, TEXT["collated_alt"])


def compare_endings(batch: TokenBatch, labellings: dict[str, Tensor]) -> dict[str, dict[str, Any]]:
    """Train one small Llama for each set of labels, and let each finish the first text."""
    from .endings import LONGEST_REPLY, continue_text, train_to_recite

    figure, (losses, chances) = new_figure(1, 2, height=3.2)
    results, rows = {}, []
    for (name, labels), style in zip(labellings.items(), ("-", "--"), strict=True):
        model, loss, chance = train_to_recite(batch | {"labels": labels})
        losses.plot(loss, style, label=tr.label(name))
        chances.plot(chance, style)
        text, stopped = continue_text(model, batch["input_ids"][0, :2].tolist())
        ending = TEXT["stopped"] if stopped else TEXT["ran_on"].format(count=LONGEST_REPLY)
        rows.append({tr("labels"): name, tr("the model writes"): repr(text), tr("and"): ending})
        results[name] = {"loss": loss[-1], "chance": chance[-1], "text": text, "stopped": stopped}
    losses.set(
        title=LABELS["ending_loss"], xlabel=tr.label("step"), ylabel=tr.label("training loss")
    )
    losses.legend()
    chances.set(
        title=LABELS["ending_chance"], xlabel=tr.label("step"), ylabel=LABELS["ending_axis"]
    )
    show_figure(figure, TEXT["endings_alt"])
    show_table(rows)
    return results
