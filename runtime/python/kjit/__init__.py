"""CUDA kernel templates, compiled with NVRTC on first use and cached on disk.

Importing this package neither imports PyTorch nor initializes CUDA.
"""

from . import _native, _ops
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
from ._ops import *  # noqa: F403
from ._params import Param, boolean, choice, dtype, floating, integer, pdl
from ._plans import Plan, plan_manifest, plan_model
from ._runtime import Prewarmed, Stats, preload, prewarm, stats
from ._specialization import EntryPoint, Inspection, Specialization, TensorMap, tensor_map
from ._templates import Template, builtin, load_jit
from ._torch import register_torch_ops
from ._tuning import Trial, Tuning, tune
from ._typed_ops import Op, op

__version__ = _native.VERSION

__all__ = [
    "CompileError",
    "DriverError",
    "EntryPoint",
    "Error",
    "Inspection",
    "InvalidArgumentError",
    "IoError",
    "NotCachedError",
    "Op",
    "Param",
    "Plan",
    "Prewarmed",
    "Specialization",
    "Stats",
    "Template",
    "TensorMap",
    "ToolchainError",
    "Trial",
    "Tuning",
    "UnsupportedError",
    "boolean",
    "builtin",
    "choice",
    "dtype",
    "floating",
    "integer",
    "load_jit",
    "op",
    "pdl",
    "plan_manifest",
    "plan_model",
    "preload",
    "prewarm",
    "register_torch_ops",
    "stats",
    "tensor_map",
    "tune",
]
__all__ += _ops.__all__
