"""One look for every figure. Nothing here touches pyplot or matplotlib's global settings."""

from io import BytesIO
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from .locale.fonts import chinese_font

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#666666",
)


def new_figure(
    rows: int = 1, columns: int = 1, *, width: float = 9.0, height: float = 3.4, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from `plt.subplots`. It is opaque, so dark themes can show it."""
    figure = Figure(figsize=(width, height), dpi=100, layout="constrained", facecolor="white")
    axes = figure.subplots(rows, columns, **subplots)
    for panel in figure.axes:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def with_chinese_font(figure: Figure) -> Figure:
    """Add a font, if there is one, for the glyphs that the usual one lacks."""
    if family := chinese_font():
        for text in figure.findobj(Text):
            text.set_fontfamily([*text.get_fontfamily(), family])
    return figure


def to_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    with_chinese_font(figure).savefig(buffer, format="png")
    return buffer.getvalue()
