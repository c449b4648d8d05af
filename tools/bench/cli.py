"""The command line. PyTorch and matplotlib are imported only by the commands that need them."""

import argparse
import math
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from . import report, results, summary
from .results import CONTENDERS, GPU_SECTIONS, SECTIONS, Run

if TYPE_CHECKING:
    from .runner import Selection


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def _parser() -> argparse.ArgumentParser:
    files = argparse.ArgumentParser(add_help=False)
    files.add_argument("files", nargs="+", type=Path, help="results; later files' cells win")

    parser = argparse.ArgumentParser(prog="bench", description="Times kjit beside SGLang and the card's limit.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", help="measure").add_argument
    add("-o", "--output", type=Path, default=Path("bench.json"), help="default: %(default)s")
    add("--ops", nargs="+", metavar="OP", help="default: all but top-k, which SGLang takes minutes to build")
    add("--sections", nargs="+", choices=SECTIONS, default=GPU_SECTIONS, help="default: kernel gemm")
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="default: all")
    add("--match", type=_pattern, default="", help="time the kernels whose 'op group case' has this")
    add("--no-check", action="store_true", help="don't compare kjit's outputs with SGLang's")
    add("--time-limit", type=float, default=math.inf, metavar="S", help="start no case after this")
    add("--resume", action="store_true", help="keep the cells that the output has already")
    add = commands.add_parser("tables", parents=[files], help="print Markdown tables").add_argument
    add("--text", action="store_true", help="aligned text instead of Markdown")
    add("--summary", action="store_true", help="leave out the kernel time of each cell")
    add = commands.add_parser("compare", help="set variants of kjit side by side").add_argument
    add("base", type=Path, help="results that have SGLang's times")
    add("variants", nargs="+", type=Path, help="results from the same machine")
    add = commands.add_parser("chart", parents=[files], help="draw the speedups").add_argument
    add("-o", "--output", type=Path, default=Path("bench.svg"), help="default: %(default)s")
    add("--server", type=Path, metavar="FILE", help="results of tools/bench/server, to draw above the ops")
    return parser


def _selection(args: argparse.Namespace) -> "Selection":
    from .ops import DEFAULT, OPS
    from .runner import Selection

    names = args.ops or DEFAULT
    if unknown := [name for name in names if name not in OPS]:
        raise ValueError(f"no op named {unknown[0]}; there are {', '.join(OPS)}")
    ops = [op for op in OPS.values() if op.name in names]
    selection = Selection(ops, args.sections, args.contenders, args.match, check=not args.no_check)
    if not any(case for op in ops for case in selection.cases(op)):
        raise ValueError(f"no case matches {args.match.pattern}")
    return selection


def _run(args: argparse.Namespace) -> int:
    import torch

    from .measure import CudaLostError
    from .runner import Runner, environment, log
    from .timing import Timer
    from .trial import Budget

    start, selection = time.monotonic(), _selection(args)
    if not torch.cuda.is_available():
        raise ValueError("measuring needs a GPU, and PyTorch finds none")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    run = Run(environment=environment(), cells=[])
    if args.resume:
        run = results.merge([results.load(args.output), run])
    runner, deadline = Runner(selection, Budget(), run, args.output), start + args.time_limit
    try:
        if not args.resume:
            runner.build()
        runner.measure(Timer(), deadline)
    except CudaLostError:
        log("a fault took CUDA down; resuming in a new process")
        left = f"--time-limit={deadline - time.monotonic()}"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], "--resume", left])
    print(report.render(run, markdown=False, with_cells=False), flush=True)
    log(f"done after {time.monotonic() - start:.1f} s")
    return int(summary.kjit_failed(run["cells"]))


def _merged(paths: Sequence[Path]) -> Run:
    return results.merge([results.load(path) for path in paths])


def _tables(args: argparse.Namespace) -> int:
    print(report.render(_merged(args.files), markdown=not args.text, with_cells=not args.summary))
    return 0


def _compare(args: argparse.Namespace) -> int:
    _merged([args.base, *args.variants])  # refuses runs on different cards
    variants = {path.stem: results.load(path) for path in args.variants}
    for table in report.variant_tables(results.load(args.base), variants):
        print(table.text())
    for name, run in variants.items():
        for note in report.notes(run["cells"]):
            print(f"{note} in {name}")
    return 0


def _chart(args: argparse.Namespace) -> int:
    from . import chart

    chart.draw(_merged(args.files), args.server, args.output)
    return 0


def main(argv: Sequence[str]) -> int:
    """Returns 1 if kjit failed or was wrong in any cell, and 2 for bad usage."""
    args = _parser().parse_args(argv)
    command = {"run": _run, "tables": _tables, "compare": _compare, "chart": _chart}[args.command]
    try:
        return command(args)
    except (OSError, ValueError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
