"""The specializations behind the hooks. Asking for one by name, unlike a can-use query, tells why the answer is no."""

import functools
import operator
from typing import NamedTuple

from torch.compiler import is_compiling

from .._errors import Error, NotCachedError
from .._ops import DType
from .._runtime import preload
from .._specialization import Specialization
from .._templates import builtin
from ._hook import DeclinedError


class Need(NamedTuple):
    """A specialization that has not been held to its template's rules yet."""

    kernel: str
    values: tuple[tuple[str, object], ...]

    def spec(self) -> Specialization:
        return builtin(self.kernel)(**dict(self.values))


def _need(kernel: str, **values: object) -> Need:
    return Need(kernel, tuple(values.items()))


def store_cache(k_row_bytes: int, v_row_bytes: int) -> Need:
    return _need("store_cache", row_bytes=k_row_bytes, v_row_bytes=v_row_bytes or k_row_bytes)


def qknorm(head_dim: int, dtype: DType) -> Need:
    return _need("qknorm", head_dim=head_dim, dtype=dtype, arithmetic="sglang")


def rope(rope_dim: int, is_neox: bool, dtype: DType) -> Need:
    return _need("rope", rope_dim=rope_dim, is_neox=is_neox, dtype=dtype)


def qknorm_rope(head_dim: int, rope_dim: int, is_neox: bool, dtype: DType, table: DType, rounded: bool) -> Need:
    layout = {"head_dim": head_dim, "rope_dim": rope_dim, "is_neox": is_neox, "dtype": dtype}
    return _need("qknorm_rope", **layout, cache_dtype=table, round_norm_before_rope=rounded, arithmetic="sglang")


def qknorm_rope_store(head_dim: int, rope_dim: int, is_neox: bool, dtype: DType, kv_dtype: DType, norm: str) -> Need:
    layout = {"head_dim": head_dim, "rope_dim": rope_dim, "is_neox": is_neox, "dtype": dtype}
    return _need("qknorm_rope_store", **layout, kv_dtype=kv_dtype, norm=norm, arithmetic="sglang")


def act_and_mul(dtype: DType) -> Need:
    return _need("act_and_mul", dtype=dtype)


def moe_act_and_mul(dtype: DType) -> Need:
    return _need("moe_act_and_mul", dtype=dtype)


def moe_route(experts: int, k: int, dtype: DType) -> Need:
    return _need("moe_route", experts=experts, k=k, dtype=dtype)


def rmsnorm(dtype: DType) -> Need:
    return _need("rmsnorm", dtype=dtype)


def argmax(dtype: DType) -> Need:
    return _need("argmax", dtype=dtype)


def store_kv_index(head_bytes: int) -> Need:
    return _need("store_kv_index", head_bytes=head_bytes)


ARGMAX = argmax("fp32")
CLAMP_POSITION = _need("clamp_position")
MOE_ALIGN = _need("moe_align")
COPY_FIELDS = _need("copy_fields")
TOPK = _need("topk_v2")


def refusal(need: Need) -> str:
    """Loads the kernel, and gives "" or why that failed. A miss under KJIT_NO_COMPILE is raised."""
    try:
        preload([need.spec()])
    except NotCachedError:
        raise
    except Error as error:
        return str(error)
    return ""


# A server asks again at every layer of every step.
_remembered_refusal = functools.cache(refusal)


def _is_miss(kernel: str, values: tuple[tuple[str, object], ...]) -> bool:
    try:
        refusal(Need(kernel, values))
    except NotCachedError:
        return True
    return False


vars(_is_miss)["_dynamo_marked_constant"] = True


def decline(need: Need) -> None:
    """For when a query has said no: SGLang is then asked in its turn, unless it was a miss under KJIT_NO_COMPILE.

    That is raised. Dynamo would turn it into an error of its own, so while tracing this returns instead: kjit's op
    goes into the graph, and raises the miss when it runs.
    """
    if not is_compiling():
        raise DeclinedError(_remembered_refusal(need) or f"kjit can't use {need.kernel}")
    # A size that Dynamo holds as a symbol is pinned to its value.
    values = tuple((name, operator.index(v) if type(v) is int else v) for name, v in need.values)
    if not _is_miss(need.kernel, values):
        raise DeclinedError(f"kjit can't use {need.kernel}")
