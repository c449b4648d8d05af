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

from . import libraries, report, results, summary
from .results import CONTENDERS, SECTIONS, SGLANG, Run

if TYPE_CHECKING:
    from .runner import Runner


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def _parser() -> argparse.ArgumentParser:
    selection = argparse.ArgumentParser(add_help=False)
    add = selection.add_argument
    add("--ops", nargs="+", metavar="OP", help="default: all")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="default: all")
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="default: all")
    add("--skip", nargs="+", choices=[*SECTIONS, *CONTENDERS], default=[], metavar="NAME",
        help="sections or contenders to leave out")  # fmt: skip
    add("--match", type=_pattern, default="", help="time the kernels whose 'group case' has this")
    add("--sglang-cache", type=Path, metavar="DIR", help="where SGLang keeps its built modules")

    files = argparse.ArgumentParser(add_help=False)
    files.add_argument("files", nargs="+", type=Path, help="results; for one SGLang, later files' cells win")

    parser = argparse.ArgumentParser(
        prog="bench", description="Times kjit beside SGLang, plain PyTorch and the card's limit."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", parents=[selection], help="measure").add_argument
    add("-o", "--output", type=Path, default=Path("bench.json"), help="default: %(default)s")
    add("--time-limit", type=float, default=math.inf, metavar="S", help="start no cell after this")
    add("--resume", action="store_true", help="keep the cells that the output has already")
    commands.add_parser("build", parents=[selection], help="only build the kernels a run needs")
    add = commands.add_parser("tables", parents=[files], help="print Markdown tables").add_argument
    add("--text", action="store_true", help="aligned text instead of Markdown")
    add("--summary", action="store_true", help="leave out the kernel time of each cell")
    add = commands.add_parser("chart", parents=[files], help="draw the speedups").add_argument
    add("-o", "--output", type=Path, default=Path("bench.svg"), help="default: %(default)s")
    return parser


def _runner(args: argparse.Namespace) -> "Runner":
    import torch

    from .ops import OPS
    from .runner import Runner, Selection
    from .trial import Budget

    if unknown := [name for name in args.ops or () if name not in OPS]:
        raise ValueError(f"no op named {unknown[0]}; there are {', '.join(OPS)}")
    selection = Selection(
        ops=[op for op in OPS.values() if not args.ops or op.name in args.ops],
        sections=[name for name in args.sections if name not in args.skip],
        contenders=[name for name in CONTENDERS if name in set(args.contenders) - set(args.skip)],
        match=args.match,
    )
    if not any(case for op in selection.ops for case in selection.cases(op)):
        raise ValueError(f"no case matches {args.match.pattern}")
    if not torch.cuda.is_available():
        raise ValueError("measuring needs a GPU, and PyTorch finds none")
    if args.sglang_cache:
        libraries.set_cache(SGLANG, str(args.sglang_cache.resolve()))
    torch.manual_seed(0)
    return Runner(selection, Budget())


def _run(args: argparse.Namespace) -> int:
    from .runner import CudaLostError, log

    earlier = results.load(args.output) if args.resume else None
    deadline = time.monotonic() + args.time_limit
    try:
        run = _runner(args).run(args.output, earlier, deadline)
    except CudaLostError:
        log("a fault took CUDA down; resuming in a new process")
        left = f"--time-limit={deadline - time.monotonic()}"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], "--resume", left])
    print(report.render([run], markdown=False, with_cells=False))
    return int(summary.kjit_failed(run["cells"]))


def _build(args: argparse.Namespace) -> int:
    failures = _runner(args).build()
    for failure in failures:
        print(failure, file=sys.stderr)
    return int(bool(failures))


def _merged(args: argparse.Namespace) -> list[Run]:
    return results.merge_by_release([results.load(path) for path in args.files])


def _tables(args: argparse.Namespace) -> int:
    print(report.render(_merged(args), markdown=not args.text, with_cells=not args.summary))
    return 0


def _chart(args: argparse.Namespace) -> int:
    from . import chart

    chart.draw(_merged(args), args.output)
    return 0


def main(argv: Sequence[str]) -> int:
    """Returns 1 if kjit failed or was wrong in any cell, and 2 for bad usage."""
    args = _parser().parse_args(argv)
    command = {"run": _run, "build": _build, "tables": _tables, "chart": _chart}[args.command]
    try:
        return command(args)
    except (OSError, ValueError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
