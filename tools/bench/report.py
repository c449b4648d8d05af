"""Tables of results, as text or Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .results import GPU_SECTIONS, KJIT, LIMIT, SECTIONS, SGLANG, Cell, Run, key
from .summary import compare, grouped, ratio

_UNITS = {"host": ("µs", 1.0), "disk": ("ms", 1e3), "cold": ("s", 1e6)}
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


def _mark(cell: Cell, contender: str) -> str:
    result = cell["results"].get(contender, {})
    return "!" if result.get("wrong") else "?" if result.get("unchecked") else ""


def _time(cell: Cell, contender: str, unit_us: float = 1.0) -> str:
    result = cell["results"].get(contender, {})
    if "us" not in result:
        return "failed" if "error" in result else "-"
    return _number(result["us"] / unit_us) + _mark(cell, contender)


def _speedup(value: float | None) -> str:
    return "-" if value is None else f"{_number(value)}x"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def _noise(cell: Cell) -> str:
    """The standard error of the ratio, or of the one time that there is."""
    shares = [r["noise_us"] / r["us"] for r in cell["results"].values() if "noise_us" in r and r["us"] > 0]
    return f"{sum(share**2 for share in shares) ** 0.5:.1%}" if shares else "-"


def _on_gpu(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    by_section = grouped(cells, lambda cell: cell["section"])
    return {section: by_section[section] for section in GPU_SECTIONS if section in by_section}


def _kernel_table(op: str, sections: Mapping[str, Sequence[Cell]]) -> Table:
    header = ["group", "case"]
    rows = {(c["group"], c["case"]): [c["group"], c["case"]] for cells in sections.values() for c in cells}
    for section, cells in sections.items():
        header += [KJIT, SGLANG, "ratio", "of limit" if section == "kernel" else "noise"]
        for cell in cells:
            last = _share(ratio(cell, LIMIT)) if section == "kernel" else _noise(cell)
            entries = [_time(cell, KJIT), _time(cell, SGLANG), _speedup(ratio(cell, SGLANG)), last]
            rows[cell["group"], cell["case"]] += entries
        for row in rows.values():
            row.extend(["-"] * (len(header) - len(row)))
    return Table(f"{op}, µs: {', then '.join(SECTIONS[s] for s in sections)}", header, list(rows.values()), 2)


def kernel_tables(cells: Sequence[Cell]) -> list[Table]:
    """A table for each op, with the two arrangements side by side."""
    by_op = grouped(cells, lambda cell: cell["op"])
    return [_kernel_table(op, sections) for op, own in by_op.items() if (sections := _on_gpu(own))]


def _means_table(section: str, cells: Sequence[Cell]) -> Table:
    rows = []
    for names, own in grouped(cells, lambda cell: (cell["op"], cell["group"])).items():
        peer, limit = compare(own, SGLANG), compare(own, LIMIT)
        counted = peer.cells if peer else 0
        rows.append(
            [
                *names,
                str(counted) if counted == len(own) else f"{counted} of {len(own)}",
                _speedup(peer.mean if peer else None),
                f"{_speedup(peer.worst)} at {peer.worst_case}" if peer else "-",
                _share(limit.mean if limit else None),
            ]
        )
    header = ["op", "group", "cells", "ratio", "worst", "of limit"]
    width = len(header) if section == "kernel" else -1
    return Table(f"Geometric means: {SECTIONS[section]}", header[:width], [row[:width] for row in rows], 2)


def _host_table(section: str, cells: Sequence[Cell]) -> Table:
    unit, unit_us = _UNITS[section]
    rows = [
        [c["op"], c["group"], _time(c, KJIT, unit_us), _time(c, SGLANG, unit_us), _speedup(ratio(c, SGLANG))]
        for c in cells
    ]
    return Table(f"Each op: {SECTIONS[section]}, {unit}", ["op", "when", KJIT, SGLANG, "ratio"], rows, 2)


def overview_tables(cells: Sequence[Cell]) -> list[Table]:
    """The means of the kernel times, and the sections that have a cell or two for each op."""
    by_section = grouped(cells, lambda cell: cell["section"])
    return [
        *(_means_table(section, own) for section, own in _on_gpu(cells).items()),
        *(_host_table(section, by_section[section]) for section in _UNITS if section in by_section),
    ]


def variant_tables(base: Run, variants: Mapping[str, Run]) -> list[Table]:
    """A column for each variant of kjit, with its speedup over the times that SGLang has in `base`."""
    peers = {key(cell): cell["results"].get(SGLANG, {}) for cell in base["cells"]}

    def beside_peer(cell: Cell) -> Cell:
        return cell | {"results": cell["results"] | {SGLANG: peers.get(key(cell), {})}}

    columns = [{key(cell): beside_peer(cell) for cell in run["cells"]} for run in (base, *variants.values())]
    measured = {key(cell): cell for column in columns[1:] for cell in column.values()}
    tables = []
    for section, cells in _on_gpu(list(measured.values())).items():
        rows = []
        for (op, group), own in grouped(cells, lambda cell: (cell["op"], cell["group"])).items():
            found = [[column.get(key(cell)) for cell in own] for column in columns]
            for cell, *each in zip(own, *found, strict=True):
                speedups = [_speedup(ratio(c, SGLANG)) + _mark(c, KJIT) if c else "-" for c in each]
                rows.append([cell["case"], _time(cell, SGLANG), *speedups])
            means = [compare(filter(None, each), SGLANG) for each in found]
            rows.append([f"= {op} {group}", "", *(_speedup(mean.mean if mean else None) for mean in means)])
        tables.append(Table(f"Over SGLang: {SECTIONS[section]}", ["case", "µs", "base", *variants], rows, 1))
    return tables


def notes(cells: Sequence[Cell]) -> list[str]:
    """A line for each distinct error or wrong output, with the first case to show it."""
    places: dict[tuple[str, str, str], dict[str, None]] = {}
    for cell in cells:
        for name, result in cell["results"].items():
            place = f"{cell['group']} {cell['case']}"
            if "error" in result:
                what = "failed: " + " ".join(result["error"].split())[:_MAX_NOTE_CHARACTERS]
            elif result.get("wrong"):
                what, place = "gave a wrong output (!)", f"{place}, {result['wrong']} wrong"
            elif result.get("unchecked"):
                what = "was not checked (?)"
            else:
                continue
            places.setdefault((cell["op"], name, what), {})[place] = None
    return [
        f"- {op}: {name} {what} [{first}{f'; {len(more)} more' if more else ''}]"
        for (op, name, what), (first, *more) in places.items()
    ]


def describe(run: Run) -> str:
    return ", ".join(value if name == "gpu" else f"{name} {value}" for name, value in run["environment"].items())


def render(run: Run, markdown: bool, with_cells: bool) -> str:
    tables = overview_tables(run["cells"]) + (kernel_tables(run["cells"]) if with_cells else [])
    body = [table.markdown() if markdown else table.text() for table in tables]
    return "\n".join([describe(run) + ("\n" if markdown else ""), *body, *notes(run["cells"])])
