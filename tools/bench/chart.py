"""The README's chart: an SGLang server with and without kjit, and then each op's speedup."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from .report import describe
from .results import SECTIONS, SGLANG, Cell, Run
from .summary import compare, grouped, ratios

_OURS, _STOCK, _INK, _FAINT = "#2f7ed8", "#afb8c1", "#1f2328", "#6e7781"
_TICKS = (0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20)
_SERVER_INCHES, _INCHES_PER_OP, _OPS_MARGIN_INCHES = 3.1, 0.31, 1.3


class _Pair(NamedTuple):
    """One figure of a stock server, and of the same server with kjit."""

    name: str
    stock: float
    ours: float


def _read_server(path: Path) -> tuple[dict[tuple[str, str], list[_Pair]], str]:
    """From the output of tools/bench/server: the panels, by title and the format of a value, and a caption."""
    try:
        content = json.loads(path.read_text())
        host = content["environment"]
        caption = f"{host['gpu']}, SGLang {host['versions']['sglang']}, random weights, Triton attention."
        if host["lacks"]:
            caption += f" Without {', '.join(host['lacks'])}, whose own compiles would add to both cold starts."
        timed = {(s["case"], s["variant"]): s for s in content["servers"] if s["timed"]}
        models: list[tuple[str, Any, Any]] = [
            (case, timed[case, "stock"], ours) for (case, variant), ours in timed.items() if variant == "kjit"
        ]
        panels = {
            ("Cold start to first reply", "{:.0f} s"): [
                _Pair(case, *(server["first_reply_s"] for server in both)) for case, *both in models
            ],
            ("nvcc builds", "{:.0f}"): [
                _Pair(case, *(len(server["nvcc_builds"]) for server in both)) for case, *both in models
            ],
            ("Decode step on the GPU", "{:.0f} µs"): [
                _Pair(f"{case}\nbatch {batch}", *(server["decode"][batch]["graph_us"] for server in both))
                for case, *both in models
                for batch in both[0]["decode"]
            ],
        }
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a complete results file of tools/bench/server") from error
    if not models:
        raise ValueError(f"{path} has no timed server with kjit")
    return panels, caption


def _style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", color=_INK, fontsize=11)
    axes.tick_params(length=0, labelcolor=_INK, labelsize=9)
    axes.spines[:].set_visible(False)


def _draw_pairs(axes: Axes, form: str, pairs: Sequence[_Pair]) -> None:
    """Bars start at zero, and each pair is scaled to its longer one."""
    for y, (_, stock, ours) in enumerate(pairs):
        speedup = f", {stock / ours:.2f}x" if ours else ""
        for offset, value, color, more in ((-0.2, stock, _STOCK, ""), (0.2, ours, _OURS, speedup)):
            length = value / (max(stock, ours) or 1)
            axes.barh(y + offset, length, height=0.36, color=color)
            label, weight = f" {form.format(value)}{more}", "bold" if color == _OURS else "normal"
            axes.text(length, y + offset, label, va="center", fontsize=9, fontweight=weight, color=_INK)
    axes.set(xlim=(0, 1.65), xticks=[], ylim=(len(pairs) - 0.5, -0.5))
    axes.set_yticks(range(len(pairs)), [pair.name for pair in pairs])


def _draw_server(part: SubFigure, path: Path) -> None:
    panels, caption = _read_server(path)
    grid = part.subplots(1, len(panels), width_ratios=[1, 0.7, 1.3])
    for axes, ((title, form), pairs) in zip(grid, panels.items(), strict=True):
        _draw_pairs(axes, form, pairs)
        _style(axes, title)
    part.suptitle("An SGLang server, with and without kjit", x=0.005, ha="left", fontweight="bold", color=_INK)
    part.supxlabel(caption, x=0.005, ha="left", fontsize=8, color=_FAINT)
    keys = [Patch(color=_STOCK, label="Stock"), Patch(color=_OURS, label="With kjit")]
    part.legend(handles=keys, loc="upper right", ncols=2, frameon=False, borderaxespad=0, labelcolor=_INK)


def _draw_speedups(axes: Axes, ops: Sequence[str], cells: Sequence[Cell], low: float, high: float) -> None:
    """For each op a bar from 1x to the geometric mean, and a dot for each cell."""
    for op, own in grouped(cells, lambda cell: cell["op"]).items():
        if found := compare(own, SGLANG):
            y = ops.index(op)
            axes.barh(y, found.mean - 1, left=1, height=0.5, color=_OURS)
            axes.scatter([r for r, _ in ratios(own, SGLANG)], [y + 0.42] * found.cells, s=7, c=_INK, alpha=0.4, lw=0)
            label = f" {found.mean:.2f}x"
            axes.text(max(found.mean, 1), y, label, va="center", fontsize=9, fontweight="bold", color=_INK)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [f"{tick:g}x" for tick in _TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(low / 1.03, high * 1.1), ylim=(len(ops) - 0.3, -0.5), axisbelow=True)
    axes.set_yticks(range(len(ops)), ops)
    axes.axvline(1, color=_INK, linewidth=0.9)
    axes.grid(axis="x", color=_FAINT, alpha=0.2)


def draw(run: Run, server: Path | None, path: Path) -> None:
    by_section = grouped(run["cells"], lambda cell: cell["section"])
    panels = {name: by_section[name] for name in ("gemm", "kernel") if ratios(by_section.get(name, []), SGLANG)}
    if not panels:
        raise ValueError("nothing to draw: no cell has times for both kjit and SGLang")
    shown = [cell for cells in panels.values() for cell in cells]
    ops, found = list(dict.fromkeys(cell["op"] for cell in shown)), [r for r, _ in ratios(shown, SGLANG)]
    heights = [*([_SERVER_INCHES] if server else []), _OPS_MARGIN_INCHES + _INCHES_PER_OP * len(ops)]
    figure = Figure(figsize=(10, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights, hspace=0.04)[:, 0]
    if server:
        _draw_server(parts[0], server)
    grid = parts[-1].subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (section, cells) in zip(grid, panels.items(), strict=True):
        _draw_speedups(axes, ops, cells, min(1.0, *found), max(2.0, *found))
        _style(axes, SECTIONS[section][0].upper() + SECTIONS[section][1:])
    parts[-1].suptitle("Each op's speedup over SGLang's", x=0.005, ha="left", fontweight="bold", color=_INK)
    footer = f"Log scale. Bars are geometric means, and each dot is one shape.\n{describe(run)}"
    parts[-1].supxlabel(footer, x=0.005, ha="left", fontsize=8, color=_FAINT)
    # With a fixed salt and no date, the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "kjit"}):
        figure.savefig(path, metadata={"Date": None}, dpi=150)
