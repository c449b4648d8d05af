"""Tables of results, as text or Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .results import CONTENDERS, KJIT, LIMIT, PEERS, SECTIONS, SGLANG, SGLANG_FAST, Cell, Run, release
from .summary import compare, grouped, ratio

_KERNEL_SECTIONS = ("kernel", "behind")
_UNITS = {"disk": ("ms", 1e3), "cold": ("s", 1e6)}
_MAX_NOTE_CHARACTERS = 300


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int  # leading columns that hold names; the rest align right

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = [
            " ".join(
                entry.ljust(width) if i < self.labels else entry.rjust(width)
                for i, (entry, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        ]
        return "\n".join([f"== {self.title}", *body])

    def markdown(self) -> str:
        rule = ["---" if i < self.labels else "--:" for i in range(len(self.header))]
        body = [f"| {' | '.join(line)} |" for line in (self.header, rule, *self.rows)]
        return "\n".join([f"### {self.title}", "", *body, ""])


def _number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def _time(cell: Cell, contender: str, unit_us: float) -> str:
    result = cell["results"].get(contender, {})
    if "us" not in result:
        return "failed" if "error" in result else "-"
    return _number(result["us"] / unit_us) + ("!" if result.get("wrong") else "")


def _ratio(value: float | None, other: str) -> str:
    if value is None:
        return "-"
    return f"{value:.0%}" if other == LIMIT else f"{_number(value)}x"


def _heading(other: str) -> str:
    return "of limit" if other == LIMIT else f"vs {other.removeprefix('sglang_')}"


def _present(cells: Sequence[Cell], names: Sequence[str]) -> list[str]:
    return [name for name in names if any(name in cell["results"] for cell in cells)]


def _cell_table(cells: Sequence[Cell], subject: str, names: dict[str, list[str]]) -> Table:
    """A row for each cell. `names` gives the leading columns."""
    section = cells[0]["section"]
    unit, unit_us = _UNITS.get(section, ("µs", 1.0))
    timed = _present(cells, CONTENDERS)
    others = _present(cells, (SGLANG, SGLANG_FAST, LIMIT)) if KJIT in timed else []
    rows = [
        [
            *labels,
            *(_time(cell, name, unit_us) for name in timed),
            *(_ratio(ratio(cell, name), name) for name in others),
        ]
        for cell, *labels in zip(cells, *names.values(), strict=True)
    ]
    header = [*names, *timed, *map(_heading, others)]
    return Table(f"{subject}: {SECTIONS[section]}, {unit}", header, rows, len(names))


def kernel_tables(cells: Sequence[Cell]) -> list[Table]:
    """Every kernel time: a table for each op and arrangement."""
    timed = [cell for cell in cells if cell["section"] in _KERNEL_SECTIONS]
    return [
        _cell_table(own, op, {"group": [c["group"] for c in own], "case": [c["case"] for c in own]})
        for (op, _), own in grouped(timed, lambda c: (c["op"], c["section"])).items()
    ]


def _summary_row(cells: Sequence[Cell], peers: Sequence[str], with_limit: bool) -> list[str]:
    right = sum(ratio(cell, KJIT) is not None for cell in cells)
    count = str(right) if right == len(cells) else f"{right} of {len(cells)}"
    row = [cells[0]["op"], cells[0]["group"], count]
    for peer in peers:
        found = compare(cells, peer)
        row.append(_ratio(found.mean if found else None, peer))
        if peer == SGLANG:
            row.append(f"{_ratio(found.worst, peer)} at {found.worst_case}" if found else "-")
        elif peer == SGLANG_FAST:
            row.append(_ratio(found.worst if found else None, peer))
    if with_limit:
        found = compare(cells, LIMIT)
        row.append(_ratio(found.mean if found else None, LIMIT))
    return row


def _summary_table(cells: Sequence[Cell]) -> Table:
    peers, with_limit = _present(cells, PEERS), bool(_present(cells, [LIMIT]))
    header = ["op", "group", "cells"]
    for peer in peers:
        header += [_heading(peer), "worst"] if peer in (SGLANG, SGLANG_FAST) else [_heading(peer)]
    if with_limit:
        header.append(_heading(LIMIT))
    groups = grouped(cells, lambda c: (c["op"], c["group"]))
    rows = [_summary_row(own, peers, with_limit) for own in groups.values()]
    return Table(f"Geometric means: {SECTIONS[cells[0]['section']]}", header, rows, 2)


def overview_tables(cells: Sequence[Cell]) -> list[Table]:
    """The means of the kernel times, and the sections that have a cell or two for each op."""
    tables = []
    for section in SECTIONS:
        own = [cell for cell in cells if cell["section"] == section]
        if own and section not in _KERNEL_SECTIONS:
            names = {"op": [c["op"] for c in own], "when": [c["group"] for c in own]}
            tables.append(_cell_table(own, "Each op", names))
        elif _present(own, [KJIT]):
            tables.append(_summary_table(own))
    return tables


def _joined(tables: dict[str, Table]) -> Table:
    """Tables of one title as one, their columns marked with their keys and their rows matched by name."""
    first = next(iter(tables.values()))
    labels, header = first.labels, first.header[: first.labels]
    rows = {tuple(row[:labels]): row[:labels] for table in tables.values() for row in table.rows}
    for version, table in tables.items():
        header += [f"{name} ({version})" for name in table.header[labels:]]
        own = {tuple(row[:labels]): row[labels:] for row in table.rows}
        for name, row in rows.items():
            row.extend(own.get(name, ["-"] * (len(table.header) - labels)))
    return Table(first.title, header, list(rows.values()), labels)


def _side_by_side(runs: Sequence[Run]) -> list[Table]:
    """The overview with a set of columns for each version of SGLang. kjit's times are each run's own."""
    by_title: dict[str, dict[str, Table]] = {}
    for run in runs:
        for table in overview_tables(run["cells"]):
            by_title.setdefault(table.title, {})[release(run)] = table
    return [_joined(tables) for tables in by_title.values()]


def notes(cells: Sequence[Cell]) -> list[str]:
    """A line for each distinct error, refusal or wrong output, with the first case to show it."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for cell in cells:
        for name, result in cell["results"].items():
            place = f"{cell['group']} {cell['case']}"
            if "error" in result:
                what = "failed: " + " ".join(result["error"].split())[:_MAX_NOTE_CHARACTERS]
            elif "skipped" in result:
                what = f"skipped: {result['skipped']}"
            elif result.get("wrong"):
                what, place = "gave a wrong output (!)", f"{place}, {result['wrong']} wrong"
            else:
                continue
            places.setdefault((cell["op"], name, what), []).append(place)
    return [
        f"{op}: {name} {what} [{found[0]}{f'; {len(found) - 1} more' if found[1:] else ''}]"
        for (op, name, what), found in places.items()
    ]


def describe(run: Run) -> str:
    return ", ".join(value if name == "gpu" else f"{name} {value}" for name, value in run["environment"].items())


def render(runs: Sequence[Run], markdown: bool, with_cells: bool) -> str:
    """`runs` has one run for each version of SGLang."""
    tables = _side_by_side(runs) if runs[1:] else overview_tables(runs[0]["cells"])
    remarks: list[str] = []
    for run in runs:
        mark = f"SGLang {release(run)}, " if runs[1:] else ""
        if with_cells:
            tables += [replace(table, title=mark + table.title) for table in kernel_tables(run["cells"])]
        remarks += [f"- {mark}{note}" for note in notes(run["cells"])]
    return "\n".join(
        [
            *(describe(run) + ("\n" if markdown else "") for run in runs),
            *(table.markdown() if markdown else table.text() for table in tables),
            *remarks,
        ]
    )
