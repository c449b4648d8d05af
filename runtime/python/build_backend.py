"""scikit-build-core, which also asks for NVIDIA's wheels where no toolkit has the CUDA headers."""

import os
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_editable, build_sdist, build_wheel, get_requires_for_build_sdist

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def _cuda_header_wheels() -> list[str]:
    # The places that FindCudaHeaders.cmake searches.
    variables = map(os.environ.get, ["CudaHeaders_ROOT", "CUDA_HOME", "CUDA_PATH"])
    for root in filter(None, [*variables, "/usr/local/cuda", "/opt/cuda", "/usr"]):
        if all(Path(root, "include", header).exists() for header in ("cudaTypedefs.h", "nvrtc.h")):
            return []
    return ["nvidia-cuda-runtime>=13,<14", "nvidia-cuda-nvrtc>=13,<14"]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *_cuda_header_wheels()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [*build.get_requires_for_build_editable(config_settings), *_cuda_header_wheels()]
