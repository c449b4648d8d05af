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
from ._ops import (
    can_use_fused_inplace_qknorm_rope,
    can_use_fused_qknorm_rope_store,
    can_use_store_cache,
    can_use_store_kv_index,
    can_use_topk,
    fused_inplace_qknorm_rope,
    fused_qknorm_rope_store,
    plan_topk_v2,
    store_cache,
    store_kv_index,
    topk_transform_512,
    topk_transform_512_v2,
)
from ._params import Param, boolean, choice, dtype, integer, pdl
from ._plans import Plan, plan_manifest, plan_model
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
    "Plan",
    "Prewarmed",
    "Specialization",
    "Stats",
    "Template",
    "ToolchainError",
    "UnsupportedError",
    "boolean",
    "builtin",
    "can_use_fused_inplace_qknorm_rope",
    "can_use_fused_qknorm_rope_store",
    "can_use_store_cache",
    "can_use_store_kv_index",
    "can_use_topk",
    "choice",
    "dtype",
    "fused_inplace_qknorm_rope",
    "fused_qknorm_rope_store",
    "integer",
    "load_jit",
    "pdl",
    "plan_manifest",
    "plan_model",
    "plan_topk_v2",
    "preload",
    "prewarm",
    "register_torch_ops",
    "stats",
    "store_cache",
    "store_kv_index",
    "topk_transform_512",
    "topk_transform_512_v2",
]
