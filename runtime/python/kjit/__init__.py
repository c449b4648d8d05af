"""CUDA kernel templates, compiled with NVRTC on first use and cached on disk.

Importing this package neither imports PyTorch nor initializes CUDA.
"""

from . import _native
from ._errors import (
    CompileError,
    DriverError,
    Error,
    InvalidArgumentError,
    IoError,
    NotCachedError,
    ToolchainError,
    UnsupportedError,
)
from ._ops import can_use_store_cache, store_cache
from ._params import Param, boolean, choice, dtype, integer, pdl
from ._runtime import Prewarmed, Stats, preload, prewarm, stats
from ._templates import Specialization, Template, builtin, load_jit
from ._torch import register_torch_ops

__version__ = _native.VERSION

__all__ = [
    "CompileError",
    "DriverError",
    "Error",
    "InvalidArgumentError",
    "IoError",
    "NotCachedError",
    "Param",
    "Prewarmed",
    "Specialization",
    "Stats",
    "Template",
    "ToolchainError",
    "UnsupportedError",
    "boolean",
    "builtin",
    "can_use_store_cache",
    "choice",
    "dtype",
    "integer",
    "load_jit",
    "pdl",
    "preload",
    "prewarm",
    "register_torch_ops",
    "stats",
    "store_cache",
]
