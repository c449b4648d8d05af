"""Finds the NVRTC that NVIDIA's wheels installed, as PyTorch's dependencies or on their own."""

import os
import re
import sys
from pathlib import Path

_LIBRARIES = {"13": "nvidia/cu13/lib/libnvrtc.so.13", "12": "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"}


def _installed(file: str) -> Path | None:
    for folder in filter(None, sys.path):
        path = Path(folder, file).absolute()
        if os.access(path, os.R_OK):
            return path
    return None


def _cuda_major_of_torch() -> str | None:
    path = _installed("torch/version.py")
    found = path and re.search(r"^cuda\b.*= *['\"](\d+)\.", path.read_text(encoding="utf-8"), re.MULTILINE)
    return found[1] if found else None


def cuda_roots() -> list[str]:
    """Folders with lib/ and include/, newest CUDA first unless PyTorch was built for another."""
    roots = {major: str(path.parents[1]) for major, file in _LIBRARIES.items() if (path := _installed(file))}
    # The driver can load what PyTorch's CUDA builds, but perhaps not what a newer one does.
    preferred = _cuda_major_of_torch() if len(roots) > 1 else None
    return [roots[major] for major in sorted(roots, key=lambda major: major != preferred)]
