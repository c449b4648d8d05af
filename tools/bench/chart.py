"""The README's chart: kjit's speed over SGLang's, for every op."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .report import describe
from .results import SGLANG, Cell, Run, release
from .summary import compare, grouped, ratio

_BARS = ("#2f7ed8", "#e8913a", "#3fa66b")
_INK, _FAINT = "#1f2328", "#6e7781"
_ROW_HEIGHT = 0.88  # of the distance between ops
_KERNEL_TITLE = "Kernel time"

# Section, the group shown (all if None), and title.
_PANELS = (
    ("kernel", None, _KERNEL_TITLE),
    ("host", "no_grad", "Python call"),
    ("disk", "later kernel", "Disk hit"),
    ("cold", None, "Cold build"),
)


def _draw_bar(axes: Axes, y: float, lane: float, color: str, cells: Sequence[Cell]) -> None:
    """A bar from 1x to the geometric mean, and a dot for each cell where there are many."""
    found = compare(cells, SGLANG)
    if found is None:
        return
    axes.barh(y, found.mean - 1, left=1, height=0.52 * lane, color=color)
    if found.cells > 1:
        dots = [r for cell in cells if (r := ratio(cell, SGLANG)) is not None]
        axes.scatter(dots, [y + 0.42 * lane] * len(dots), s=7, color=_INK, alpha=0.4, linewidths=0)
    label = f" {found.mean:.{2 if found.mean < 10 else 0}f}x"
    axes.text(max(found.mean, 1), y, label, va="center", fontweight="bold", color=_INK)


def _draw_panel(axes: Axes, title: str, ops: Sequence[str], series: Sequence[Sequence[Cell]]) -> None:
    ratios = [r for cells in series for cell in cells if (r := ratio(cell, SGLANG)) is not None]
    low, high = min(1.0, *ratios), max(2.0, *ratios)
    lane = _ROW_HEIGHT / len(series)
    for index, cells in enumerate(series):
        for op, own in grouped(cells, lambda cell: cell["op"]).items():
            y = ops.index(op) + (index - (len(series) - 1) / 2) * lane
            _draw_bar(axes, y, lane, _BARS[index], own)
    axes.set_xscale("log")
    axes.set_xlim(low**1.1, high * (high / low) ** 0.4)
    steps = (1, 2, 5) if math.log10(high) < 1.3 else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=steps))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.axvline(1, color=_INK, linewidth=0.9, clip_on=False)
    axes.grid(axis="x", color=_FAINT, alpha=0.2)
    axes.set_axisbelow(True)
    axes.set_title(title, loc="left", color=_INK)
    axes.tick_params(length=0, labelcolor=_INK)
    axes.tick_params(axis="x", labelcolor=_FAINT, labelsize=9)
    axes.spines[:].set_visible(False)


def _shown(run: Run, section: str, group: str | None) -> list[Cell]:
    compared = (cell for cell in run["cells"] if ratio(cell, SGLANG) is not None)
    return [cell for cell in compared if cell["section"] == section and group in (None, cell["group"])]


def draw(runs: Sequence[Run], path: Path) -> None:
    """`runs` has one run for each version of SGLang, and each gets a color."""
    if len(runs) > len(_BARS):
        raise ValueError(f"a chart holds at most {len(_BARS)} versions of SGLang, not {len(runs)}")
    panels = {
        title: series
        for section, group, title in _PANELS
        if any(series := [_shown(run, section, group) for run in runs])
    }
    if not panels:
        raise ValueError("nothing to draw: no cell has times for both kjit and SGLang")
    ops = list(dict.fromkeys(cell["op"] for series in panels.values() for cells in series for cell in cells))
    figure = Figure(figsize=(10, 1.6 + (0.2 + 0.25 * len(runs)) * len(ops)), layout="constrained")
    widths = [1.8 if title == _KERNEL_TITLE else 1 for title in panels]
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=widths)
    for axes, (title, series) in zip(grid[0], panels.items(), strict=True):
        _draw_panel(axes, title, ops, series)
    grid[0][0].set_yticks(range(len(ops)), ops)
    grid[0][0].set_ylim(len(ops) - 0.4, -0.5)
    figure.suptitle("kjit's speedup over SGLang", x=0.005, ha="left", fontweight="bold", color=_INK)
    keys = [Patch(color=color, label=f"SGLang {release(run)}") for run, color in zip(runs, _BARS, strict=False)]
    figure.legend(handles=keys, loc="upper right", ncols=len(runs), frameon=False, borderaxespad=0, labelcolor=_INK)
    footer = "\n".join(["Log scale. Kernel bars are geometric means; each dot is one shape.", *map(describe, runs)])
    figure.supxlabel(footer, x=0.005, ha="left", fontsize=8, color=_FAINT)
    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kjit"}):
        figure.savefig(path, metadata={"Date": None}, dpi=150)
