"""The benchmark's JSON file.

A cell is one case in one section, with a result per contender. Merging replaces whole cells, so
the two sides of a ratio always come from the same run.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

KJIT = "kjit"
SGLANG = "sglang"
LIMIT = "limit"
CONTENDERS = (KJIT, SGLANG, LIMIT)

GPU_SECTIONS = ("kernel", "gemm")
SECTIONS = {
    "kernel": "back to back",
    "gemm": "behind a GEMM",
    "host": "Python call",
    "disk": "disk hit",
    "cold": "cold build",
}


class Result(TypedDict, total=False):
    us: float
    noise_us: float  # the standard error of `us`
    wrong: int  # output elements that differ from the expected ones
    unchecked: bool
    error: str
    fatal: bool  # the error left CUDA unusable


class Cell(TypedDict):
    op: str
    section: str
    group: str
    case: str
    results: dict[str, Result]


class Run(TypedDict):
    environment: dict[str, str]
    cells: list[Cell]


def key(cell: Cell) -> tuple[str, str, str, str]:
    return cell["op"], cell["section"], cell["group"], cell["case"]


def median(samples: Sequence[Result]) -> Result:
    """Of repeats of one measurement. A sample that has no time speaks for all."""
    failures = [sample for sample in samples if "us" not in sample]
    return failures[0] if failures else sorted(samples, key=lambda sample: sample["us"])[len(samples) // 2]


def save(run: Run, path: Path) -> None:
    """Replaces the file in one step, so a run that is killed leaves valid JSON."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(run))
    partial.replace(path)


def load(path: Path) -> Run:
    try:
        content = json.loads(path.read_text())
        return Run(environment=content["environment"], cells=content["cells"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a results file of this benchmark") from error


def _require_one(what: str, values: Iterable[str]) -> None:
    if len(distinct := sorted(set(values) - {""})) > 1:
        raise ValueError(f"can't merge runs on different {what}: {' and '.join(distinct)}")


def merge(runs: Sequence[Run]) -> Run:
    """Joins runs on the same card model. Of two measurements of a cell, the later run's stays."""
    _require_one("cards", (run["environment"]["gpu"] for run in runs))
    _require_one("versions of SGLang", (run["environment"].get("SGLang", "") for run in runs))
    environment = {name: value for run in runs for name, value in run["environment"].items()}
    cells = {key(cell): cell for run in runs for cell in run["cells"]}
    return Run(environment=environment, cells=list(cells.values()))
