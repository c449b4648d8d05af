"""SGLang's RMSNorms on kjit, wherever a trial shows that the bits are the same.

Which kernel is behind these functions depends on the GPU and on what is installed: sgl-kernel's own, whose arithmetic
kjit has, or FlashInfer's, or one that SGLang compiles.
"""

import inspect
from typing import Any, Literal

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._errors import NotCachedError
from .._ops import Tensor
from ._hook import (
    OPS,
    REFUSALS,
    Arguments,
    DeclinedError,
    Function,
    Hook,
    Keywords,
    decline_unknown,
    other_bits_allowed,
)

AOT_MODULE = "sgl_kernel"
_JIT_MODULE = f"{OPS}.layernorm.norm"

# Another order of sums moves about one bf16 result in 300,000, so this many elements show some 50 differences.
_TRIAL_ROUNDS = 4
_ELEMENTS_PER_ROUND = 1 << 22
_DECODE_ROWS = 16
_TRIAL_EPS = 1e-5
_CAST = "cast_x_before_out_mul"


def _out_of_place(norm: Literal["rms", "gemma"]) -> Function:
    def call(
        input: Tensor,  # noqa: A002
        weight: Tensor,
        eps: float = 1e-6,
        out: Tensor | None = None,
        enable_pdl: bool | None = None,
        *more: object,
        **unknown: object,
    ) -> Tensor:
        decline_unknown(more, unknown)
        if enable_pdl is False:
            raise DeclinedError("enable_pdl is off")
        return _ops.rmsnorm(input, weight, out, norm=norm, eps=eps)

    return call


def _with_residual(norm: Literal["rms", "gemma"]) -> Function:
    def call(
        input: Tensor,  # noqa: A002
        residual: Tensor,
        weight: Tensor,
        eps: float = 1e-6,
        enable_pdl: bool | None = None,
        *more: object,
        **unknown: object,
    ) -> None:
        decline_unknown(more, unknown)
        if enable_pdl is False:
            raise DeclinedError("enable_pdl is off")
        _ops.rmsnorm(input, weight, input, residual=residual, norm=norm, eps=eps)

    return call


def _jit_rmsnorm(
    input: Tensor,  # noqa: A002
    weight: Tensor,
    out: Tensor | None = None,
    eps: float = 1e-6,
    *more: object,
    cast_x_before_out_mul: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    if cast_x_before_out_mul:
        raise DeclinedError("cast_x_before_out_mul is set")
    _ops.rmsnorm(input, weight, input if out is None else out, eps=eps)


def _jit_fused_add_rmsnorm(
    input: Tensor,  # noqa: A002
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    *more: object,
    cast_x_before_out_mul: bool = False,
    **unknown: object,
) -> None:
    decline_unknown(more, unknown)
    if cast_x_before_out_mul:
        raise DeclinedError("cast_x_before_out_mul is set")
    _ops.rmsnorm(input, weight, input, residual=residual, eps=eps)


def _outputs(function: Function, batches: list[Tensor], weight: Tensor, options: Keywords, rows: int) -> list[Tensor]:
    """All that a norm writes or returns, when it is given copies of `batches` so many rows at a time."""
    copies = [batch.clone() for batch in batches]
    chunks = zip(*(copy.split(rows) for copy in copies), strict=True)
    results = [function(*chunk, weight, **options) for chunk in chunks]
    return copies if results[0] is None else [*copies, torch.cat(results)]


def _have_same_bits(ours: Function, theirs: Function, given: Keywords) -> bool:
    """On random rows like those of the call that has the arguments `given`."""
    x = given["input"]
    width = x.shape[1]
    rows = max(_ELEMENTS_PER_ROUND // max(width, 1), 1)
    options: Keywords = {"eps": _TRIAL_EPS} | ({_CAST: given[_CAST]} if _CAST in given else {})
    generator = torch.Generator(x.device).manual_seed(0)  # the global one is the sampler's

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=x.device, dtype=torch.float32)

    for turn in range(_TRIAL_ROUNDS):
        batches = [(random(rows, width) * random(rows, 1).exp()).to(x.dtype) for _ in range(1 + ("residual" in given))]
        # A library may choose its kernel by the number of rows.
        trial = batches, random(width).to(given["weight"].dtype), options, rows if turn else _DECODE_ROWS
        if not all(map(torch.equal, _outputs(ours, *trial), _outputs(theirs, *trial))):
            return False
    return True


def _kind(x: Tensor, weight: Tensor | None, casts: object) -> tuple[object, ...]:
    return x.shape[1], x.dtype, x.device, getattr(weight, "dtype", None), casts


class NormHook(Hook):
    """Tries each width and dtype against the original at its first call, which in a server is part of start-up."""

    def __init__(self, target: str, call: Function, name: str = "") -> None:
        super().__init__(target, call, name)
        self._weight_at = list(inspect.signature(call).parameters).index("weight")
        self.verdicts: dict[tuple[object, ...], str] = {}
        """Why calls stay with SGLang, or "", by all that a trial takes from a call."""

    def serve(self, original: Function, args: Arguments, kwargs: Keywords) -> Any:
        if is_compiling():
            raise DeclinedError("the call is being traced")
        x = args[0] if args else kwargs.get("input")
        # For heads, the originals have kernels that sum in another order.
        if x is None or x.ndim != 2:
            raise DeclinedError("input is not a matrix")
        weight = args[self._weight_at] if len(args) > self._weight_at else kwargs.get("weight")
        kind = _kind(x, weight, kwargs.get(_CAST, False))
        if kind not in self.verdicts:
            self.verdicts[kind] = "" if other_bits_allowed() else self._verdict(original, args, kwargs)
        if self.verdicts[kind]:
            raise DeclinedError(self.verdicts[kind])
        return self.call(*args, **kwargs)

    def _verdict(self, original: Function, args: Arguments, kwargs: Keywords) -> str:
        given = inspect.signature(self.call).bind(*args, **kwargs).arguments
        if given["input"].is_cuda and torch.cuda.is_current_stream_capturing():
            raise DeclinedError("it was first called during graph capture, where its bits can't be compared")
        try:
            if _have_same_bits(self.call, original, given):
                return ""
        except NotCachedError:
            raise
        except (*REFUSALS, torch.OutOfMemoryError) as failure:  # a trial is too dear to repeat at every call
            return str(failure)
        return "its bits differ from kjit's, which KJIT_SGLANG_FAST=1 would accept"


_ADD = NormHook(f"{AOT_MODULE}:fused_add_rmsnorm", _with_residual("rms"))
AOT_HOOKS = [
    NormHook(f"{AOT_MODULE}:rmsnorm", _out_of_place("rms")),
    _ADD,
    NormHook(f"{AOT_MODULE}:gemma_rmsnorm", _out_of_place("gemma")),
    NormHook(f"{AOT_MODULE}:gemma_fused_add_rmsnorm", _with_residual("gemma")),
]
JIT_HOOKS = [
    NormHook(f"{_JIT_MODULE}:rmsnorm", _jit_rmsnorm, "jit_rmsnorm"),
    NormHook(f"{_JIT_MODULE}:fused_add_rmsnorm", _jit_fused_add_rmsnorm, "jit_fused_add_rmsnorm"),
]


def adds_on_kjit(x: Tensor, weight: Tensor) -> bool:
    """Whether sglang-kernel's `fused_add_rmsnorm` has been tried on such rows, and kjit has taken it over."""
    return _ADD.verdicts.get(_kind(x, weight, casts=False)) == ""
