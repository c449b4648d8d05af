"""The README's chart: kjit's speed over SGLang's, for every op."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .report import describe
from .results import SECTIONS, SGLANG, Cell, Run
from .summary import compare, grouped, ratios

_BAR, _INK, _FAINT = "#2f7ed8", "#1f2328", "#6e7781"


def _draw_bar(axes: Axes, y: float, cells: Sequence[Cell]) -> None:
    """A bar from 1x to the geometric mean, and a dot for each cell."""
    if found := compare(cells, SGLANG):
        axes.barh(y, found.mean - 1, left=1, height=0.46, color=_BAR)
        axes.scatter([r for r, _ in ratios(cells, SGLANG)], [y + 0.37] * found.cells, s=7, color=_INK, alpha=0.4, lw=0)
        axes.text(max(found.mean, 1), y, f" {found.mean:.2f}x", va="center", fontweight="bold", color=_INK)


def _draw_panel(axes: Axes, title: str, ops: Sequence[str], cells: Sequence[Cell]) -> None:
    found = [r for r, _ in ratios(cells, SGLANG)]
    low, high = min(1.0, *found), max(2.0, *found)
    for op, own in grouped(cells, lambda cell: cell["op"]).items():
        _draw_bar(axes, ops.index(op), own)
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
    by_section = grouped(run["cells"], lambda cell: cell["section"])
    panels = {s: by_section[s] for s in ("gemm", "kernel") if ratios(by_section.get(s, []), SGLANG)}
    if not panels:
        raise ValueError("nothing to draw: no cell has times for both kjit and SGLang")
    ops = list(dict.fromkeys(cell["op"] for cells in panels.values() for cell in cells))
    figure = Figure(figsize=(10, 1.6 + 0.4 * len(ops)), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, (section, cells) in zip(grid[0], panels.items(), strict=True):
        _draw_panel(axes, f"Kernel time, {SECTIONS[section]}", ops, cells)
    grid[0][0].set_yticks(range(len(ops)), ops)
    grid[0][0].set_ylim(len(ops) - 0.4, -0.5)
    figure.suptitle("kjit's speedup over SGLang", x=0.005, ha="left", fontweight="bold", color=_INK)
    footer = f"Log scale. Bars are geometric means; each dot is one shape.\n{describe(run)}"
    figure.supxlabel(footer, x=0.005, ha="left", fontsize=8, color=_FAINT)
    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kjit"}):
        figure.savefig(path, metadata={"Date": None}, dpi=150)
