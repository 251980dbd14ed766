"""Figures of singular values: those of real updates, and what Newton-Schulz does to them."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from update_dynamics._figures import BLUE, GREY, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table
from update_dynamics.locale import Translator

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
tr = Translator(__file__)
POLYNOMIALS = {"muon": (3.4445, -4.775, 2.0315), "textbook": (1.5, -0.5, 0.0)}
STEPS = 5
# Units that never fire make some singular values zero, which a logarithmic axis cannot show.
SMALLEST_SHOWN = 1e-4


def directions_holding(share: float, spectrum: Tensor) -> int:
    """How many of the largest singular values hold that share of the sum of squares."""
    squares = spectrum.square()
    return int((squares.cumsum(0) < share * squares.sum()).sum()) + 1


def plot_spectra(spectra: Mapping[str, Tensor]) -> None:
    """Each spectrum is of a square matrix, in units of its RMS."""
    size = len(next(iter(spectra.values())))
    even = torch.full((size,), math.sqrt(size))
    figure, axes = new_figure(width=7)
    for name, spectrum in spectra.items():
        axes.plot(range(1, size + 1), spectrum, "o-", markersize=3, label=tr.label(name))
    axes.plot(range(1, size + 1), even, "--", color=GREY, label=LABELS["even"])
    axes.set(**LABELS["spectra"], ylim=(0, size))
    axes.legend()
    show_figure(figure, TEXT["spectra_alt"])
    show_table(
        {TEXT["matrix"]: name, "s₁ / r": f"{spectrum[0]:.1f}"}
        | {TEXT["directions"]: directions_holding(0.9, spectrum)}
        for name, spectrum in {**spectra, TEXT["even"]: even}.items()
    )


def on_numbers(values: Tensor, coefficients: tuple[float, float, float]) -> Tensor:
    a, b, c = coefficients
    for _ in range(STEPS):
        values = a * values + b * values**3 + c * values**5
    return values


@demo
def plot_newton_schulz(newton_schulz: Callable[..., Tensor], gradient: Tensor) -> None:
    gradient = gradient.double()
    u, values, vt = torch.linalg.svd(gradient / gradient.norm(), full_matrices=False)
    shown = values > SMALLEST_SHOWN
    figure, (spectrum, mapping) = new_figure(1, 2, height=3.8)

    # Greys, since the right panel's colours mean something else.
    for steps, shade in {0: "0.75", 1: "0.55", 2: "0.35", STEPS: "0"}.items():
        after = torch.linalg.svdvals(newton_schulz(gradient, steps))
        label = LABELS["steps"].format(steps=steps)
        spectrum.semilogy(range(1, len(after) + 1), after, color=shade, label=label)
    spectrum.set(**LABELS["flattening"], ylim=(SMALLEST_SHOWN, 2))
    spectrum.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)

    starts = torch.logspace(math.log10(SMALLEST_SHOWN), 0, 2000)
    for (name, coefficients), colour in zip(POLYNOMIALS.items(), (RED, BLUE), strict=True):
        after = (u.T @ newton_schulz(gradient, STEPS, coefficients) @ vt.T).diagonal()
        mapping.semilogx(starts, on_numbers(starts, coefficients), color=colour, linewidth=1)
        mapping.plot(
            values[shown], after[shown], "o", color=colour, markersize=4, label=LABELS[name]
        )
    mapping.set(**LABELS["mapping"])
    mapping.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False)
    show_figure(figure, TEXT["newton_schulz_alt"])

    tiny = torch.diag(torch.tensor([1, 1e-5], dtype=torch.float64))
    rows = []
    for name, coefficients in POLYNOMIALS.items():
        after = newton_schulz(tiny, STEPS, coefficients).diagonal()
        rows.append(
            {TEXT["polynomial"]: TEXT[name], "a⁵": coefficients[0] ** STEPS}
            | {TEXT["lift"]: after[1] / tiny[1, 1], TEXT["one_becomes"]: after[0]}
        )
    show_table(rows, number_format=".3g")
