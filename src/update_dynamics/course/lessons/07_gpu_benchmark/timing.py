"""A GPU's queue, drawn and timed in simulation."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from update_dynamics._figures import BLUE, GREY, ORANGE, RED, new_figure
from update_dynamics.course.notebook import demo, demo_labels, demo_text, show_figure, show_table

from .simulated_cuda import Kernel, SimulatedCuda

TEXT, LABELS = demo_text(__file__), demo_labels(__file__)
LONG_KERNELS, SHORT_KERNELS = [Kernel(2, 10)] * 4, [Kernel(1, 0.25)] * 40
EARLIER_MS = (0, 30)


def _busy_gpu(earlier_ms: float) -> SimulatedCuda:
    cuda = SimulatedCuda()
    cuda.queue([Kernel(0, earlier_ms)])
    return cuda


def plot_queue() -> None:
    figure, panels = new_figure(2, 1, height=3.8, sharex=True)
    for panel, title, earlier_ms in zip(panels, LABELS["queue_titles"], EARLIER_MS, strict=True):
        cuda = _busy_gpu(earlier_ms)
        cuda.queue(LONG_KERNELS)
        for lane, (spans, colour) in enumerate([(cuda.launches, ORANGE), (cuda.runs, BLUE)]):
            begins, widths = zip(*((begin, end - begin) for begin, end in spans[1:]), strict=True)
            bars = panel.barh(lane, widths, 0.6, begins, color=colour, edgecolor="white")
            numbers = range(1, len(bars) + 1)
            panel.bar_label(bars, numbers, label_type="center", color="white" if lane else "black")
        if earlier_ms:
            bars = panel.barh(1, earlier_ms, 0.6, color=GREY, edgecolor="white")
            panel.bar_label(bars, [LABELS["queue_earlier"]], label_type="center", color="white")
        panel.axvline(cuda.now(), color=RED, linestyle="--")
        panel.text(cuda.now() + 0.7, 0, LABELS["queue_returns"], color=RED, va="center")
        panel.set_yticks([0, 1], LABELS["queue_lanes"])
        panel.set(title=title, ylim=(1.5, -0.5))
    panels[1].set(xlabel=LABELS["queue_axis"], xlim=(0, 72))
    show_figure(figure, TEXT["queue_alt"])


@demo
def compare_timers(time_update: Callable[..., dict[str, float]]) -> None:
    def yours(update: Callable[[], None], cuda: SimulatedCuda) -> float:
        return time_update(update, cuda, cuda.clock)["ms"]

    updates = zip(TEXT["timer_updates"], (LONG_KERNELS, SHORT_KERNELS), strict=True)
    rows = []
    for (name, kernels), earlier_ms in product(updates, EARLIER_MS):
        row: list[Any] = [name, earlier_ms]
        for timer in (_stopwatch, _stopwatch_that_waits_after, _events_that_wait_after, yours):
            cuda = _busy_gpu(earlier_ms)
            row.append(timer(partial(cuda.queue, kernels), cuda))
        rows.append(dict(zip(TEXT["timer_columns"], row, strict=True)))
    show_table(rows)


def _stopwatch(update: Callable[[], None], cuda: SimulatedCuda) -> float:
    started = cuda.now()
    update()
    return cuda.now() - started


def _stopwatch_that_waits_after(update: Callable[[], None], cuda: SimulatedCuda) -> float:
    started = cuda.now()
    update()
    cuda.synchronize()
    return cuda.now() - started


def _events_that_wait_after(update: Callable[[], None], cuda: SimulatedCuda) -> float:
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    start.record()
    update()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)
