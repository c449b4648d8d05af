"""The README's chart: kjit's speed over SGLang's, for every op."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .report import describe
from .results import SGLANG, Cell, Run
from .summary import compare, grouped, ratio

_BAR, _INK, _FAINT = "#2f7ed8", "#1f2328", "#6e7781"

# Section, the group shown (all if None), and title.
_PANELS = (
    ("kernel", None, "Kernel time"),
    ("host", "no_grad", "Python call"),
    ("disk", "later kernel", "Disk hit"),
    ("cold", None, "Cold build"),
)


def _draw_panel(axes: Axes, title: str, ops: Sequence[str], cells: Sequence[Cell]) -> None:
    """A bar from 1x to each op's geometric mean, and a dot for each cell where there are many."""
    by_op = grouped(cells, lambda cell: cell["op"])
    ratios = [r for cell in cells if (r := ratio(cell, SGLANG)) is not None]
    low, high = min(1.0, *ratios), max(2.0, *ratios)
    for row, op in enumerate(ops):
        found = compare(by_op.get(op, []), SGLANG)
        if found is None:
            continue
        axes.barh(row, found.mean - 1, left=1, height=0.46, color=_BAR)
        if found.cells > 1:
            dots = [r for cell in by_op[op] if (r := ratio(cell, SGLANG)) is not None]
            axes.scatter(dots, [row + 0.36] * len(dots), s=7, color=_INK, alpha=0.4, linewidths=0)
        label = f" {found.mean:.{2 if found.mean < 10 else 0}f}x"
        axes.text(max(found.mean, 1), row, label, va="center", fontweight="bold", color=_INK)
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


def draw(run: Run, path: Path) -> None:
    compared = [cell for cell in run["cells"] if ratio(cell, SGLANG) is not None]
    panels = {
        title: own
        for section, group, title in _PANELS
        if (own := [c for c in compared if c["section"] == section and group in (None, c["group"])])
    }
    if not panels:
        raise ValueError("nothing to draw: no cell has times for both kjit and SGLang")
    ops = list(dict.fromkeys(cell["op"] for cell in compared))
    figure = Figure(figsize=(10, 1.6 + 0.45 * len(ops)), layout="constrained")
    widths = [1.8 if own[0]["section"] == "kernel" else 1 for own in panels.values()]
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=widths)
    for axes, (title, own) in zip(grid[0], panels.items(), strict=True):
        _draw_panel(axes, title, ops, own)
    grid[0][0].set_yticks(range(len(ops)), ops)
    grid[0][0].set_ylim(len(ops) - 0.4, -0.5)
    figure.suptitle("kjit's speedup over SGLang", x=0.005, ha="left", fontweight="bold", color=_INK)
    footer = f"Log scale. Kernel bars are geometric means; each dot is one shape.\n{describe(run)}"
    figure.supxlabel(footer, x=0.005, ha="left", fontsize=8, color=_FAINT)
    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kjit"}):
        figure.savefig(path, metadata={"Date": None}, dpi=150)
