"""Parses each device header of FlashInfer or SGLang through kjit: as it is, or else with host code guarded."""

import argparse
import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import kjit

from .guard import guard_host_code

_SUFFIXES = {".cuh", ".h", ".hpp", ".inl", ".inc"}
_END = "the survey got to the end"
_ERROR = re.compile(r"^(\S+)\(\d+\): (?:catastrophic )?error(?: #\S+)?: (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Library:
    package: str
    root: str  # In the package. It holds all the library's own sources.
    headers: str  # Which of them to parse.
    include_dirs: Sequence[str]  # Under the root.
    third_party: Sequence[str]  # Further include folders, of which FlashInfer's package has copies.
    options: Sequence[str]  # The macros that its own JIT defines.


LIBRARIES = {
    "flashinfer": Library(
        "flashinfer-python",
        "flashinfer/data/include",
        "flashinfer/**/*.cuh",
        ["."],
        ["cutlass/include", "cccl/cub", "cccl/libcudacxx/include", "cccl/thrust"],
        ["-DNDEBUG", *(f"-DFLASHINFER_ENABLE_{name}" for name in ("F16", "BF16", "FP8_E4M3", "FP8_E5M2"))],
    ),
    "sglang": Library(
        "sglang",
        "sglang/kernels/jit",
        "csrc/**/*.cuh",
        ["include", "csrc"],
        ["cutlass/include", "include"],
        ["-DSGL_CUDA_ARCH=900"],
    ),
}


def first_error(header: Path, include_dirs: Sequence[Path], options: Sequence[str]) -> str | None:
    """The source ends in an error of our own, so that NVRTC stops after parsing it."""
    source = f'#include "{header}"\nstatic_assert(false, "{_END}");\n__global__ void survey() {{}}'
    options = [*options, "--device-int128"]
    template = kjit.load_jit(
        "survey", source=source, entries=["survey"], include_dirs=include_dirs, options=options, arch_specific=True
    )
    log = template().refusal(90) or ""
    error = _ERROR.search(log)
    if error is None:
        return log.partition("\n")[0]
    return None if _END in error[2] else f"{error[1]}: {error[2]}"


def guarded_copy(root: Path, copy: Path) -> Path:
    shutil.copytree(root, copy)
    texts = {path: path.read_text(errors="replace") for path in sorted(copy.rglob("*")) if path.suffix in _SUFFIXES}
    for path, text in guard_host_code(texts).items():
        path.write_text(text)
    return copy


def survey(library: Library, root: Path, headers: Sequence[str]) -> dict[str, str | None]:
    """Each header's first error."""
    flashinfer = Path(str(distribution("flashinfer-python").locate_file("flashinfer/data")))
    include_dirs = [root / folder for folder in library.include_dirs]
    include_dirs += [flashinfer / folder for folder in library.third_party]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        errors = threads.map(lambda header: first_error(root / header, include_dirs, library.options), headers)
        return dict(zip(headers, errors, strict=True))


def report(title: str, errors: dict[str, str | None]) -> None:
    causes = Counter(filter(None, errors.values()))
    print(f"{title}: {len(errors) - causes.total()} of {len(errors)} headers parse. The commonest first errors:")
    for cause, count in causes.most_common(12):
        print(f"{count:6}  {cause}", flush=True)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("tools/survey", description=__doc__)
    parser.add_argument("library", choices=LIBRARIES, help="must be installed, as must flashinfer-python")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth header")
    parser.add_argument("-o", "--output", type=Path, help="write each header's first error here, as JSON")
    args = parser.parse_args(arguments)
    if args.every < 1:
        parser.error("--every must be 1 or more")
    library = LIBRARIES[args.library]
    try:
        package, _ = distribution(library.package), distribution("flashinfer-python")
    except PackageNotFoundError as missing:
        parser.error(f"run: pip install --no-deps {missing.name}")

    os.environ.setdefault("KJIT_LOG", "off")
    root = Path(str(package.locate_file(library.root)))
    headers = [str(path.relative_to(root)) for path in sorted(root.glob(library.headers))[:: args.every]]
    as_is = survey(library, root, headers)
    report(f"{library.package} {package.version}, as it is", as_is)
    with tempfile.TemporaryDirectory() as scratch:
        copy = guarded_copy(root, Path(scratch, "guarded"))
        guarded = as_is | survey(library, copy, [header for header, error in as_is.items() if error])
    report(f"{library.package} {package.version}, guarded", guarded)
    if args.output:
        args.output.write_text(json.dumps({"as-is": as_is, "guarded": guarded}, indent=1))
