"""scikit-build-core, which also asks for NVIDIA's wheels where no toolkit has the CUDA headers."""

import os
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

# The places that FindCudaHeaders.cmake searches.
_VARIABLES = ["CudaHeaders_ROOT", "CUDA_HOME", "CUDA_PATH"]
_PLACES = ["/usr/local/cuda", "/opt/cuda", "/usr"]


def _has_headers(root: str | Path) -> bool:
    return all(Path(root, "include", header).exists() for header in ("cudaTypedefs.h", "nvrtc.h"))


def _has_toolkit() -> bool:
    return any(root and _has_headers(root) for root in [*map(os.environ.get, _VARIABLES), *_PLACES])


def _cuda_header_wheels() -> list[str]:
    return [] if _has_toolkit() else ["nvidia-cuda-runtime>=13,<14", "nvidia-cuda-nvrtc>=13,<14"]


def _show_cmake_the_wheels() -> None:
    """pip installs them apart from scikit-build-core, whose folder alone CMake is told of."""
    roots = [root for folder in sys.path if _has_headers(root := Path(folder, "nvidia", "cu13"))]
    if roots and not _has_toolkit():
        os.environ["CudaHeaders_ROOT"] = str(roots[0])  # noqa: SIM112


def build_wheel(*args: Any, **kwargs: Any) -> str:
    _show_cmake_the_wheels()
    return str(build.build_wheel(*args, **kwargs))


def build_editable(*args: Any, **kwargs: Any) -> str:
    _show_cmake_the_wheels()
    return str(build.build_editable(*args, **kwargs))


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *_cuda_header_wheels()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_editable(config_settings), *_cuda_header_wheels()]
