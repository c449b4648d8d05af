"""In a block-FP8 model, the norm or the SiLU before a linear layer also quantizes that layer's input.

SGLang's block-FP8 layers take `(q, scales)` in place of a matrix, and then skip their own quantization.
"""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.compiler import is_compiling

from .. import _ops
from .._ops import Tensor
from . import _fp8, _layers, _norms
from ._attention import FusedAttention
from ._hook import REFUSALS, DeclinedError, LayerTally
from ._known_code import DIGESTS, require

_GROUP_SIZE = 128
_GEMMS = "sglang.srt.layers.quantization.fp8_utils"

TALLY = LayerTally("fused_fp8")


def _require_known(*functions: object) -> None:
    for function in functions:
        require(function, *DIGESTS)


def _wants_columns(linear: Any) -> bool:
    """The layout of the scales that the layer's GEMM would make for itself."""
    method, gemms = linear.quant_method, sys.modules[_GEMMS]
    gemm = method.w8a8_block_fp8_linear
    _require_known(linear.forward, method.apply, gemm)
    if (
        list(method.weight_block_size) != [_GROUP_SIZE, _GROUP_SIZE]
        or method.use_mxfp8
        or method.block_fp8_as_mxfp8
        or not getattr(linear, "input_is_parallel", True)
    ):
        raise DeclinedError("the linear layer doesn't quantize its whole input in groups of 128")
    if gemm is gemms.triton_w8a8_block_fp8_linear:
        if linear.weight.shape[1] == _GROUP_SIZE:
            raise DeclinedError("the linear layer's input is one group wide, for which SGLang has another kernel")
        return False
    fits = gemms._deepgemm_block_fp8_supported(linear.weight.shape, method.weight_block_size, torch.bfloat16)
    if not fits or gemms._fp8_block_gemv_enabled():
        raise DeclinedError("the linear layer's GEMM is not always DeepGEMM's")
    return True


class _Fused:
    """Stands in for the `forward` of the module whose result `linear` reads."""

    kernel: str

    def __init__(self, module: Any, linear: Any) -> None:
        from sglang.srt.runtime_context import get_forward

        _require_known(module.forward, module._forward_method or module._resolve_forward_method())
        self.module, self.linear, self.original = module, linear, module.forward
        self.by_columns = _wants_columns(linear)
        self.need = _fp8.need(self.kernel, _GROUP_SIZE, torch.bfloat16)
        self._context = get_forward

    def install(self, refusal: str) -> None:
        """Unless there is a reason why the kernel can't be used."""
        if refusal:
            TALLY.leave_alone(refusal)
        else:
            self._replace()
            TALLY.fused += 1

    def _replace(self) -> None:
        self.module.forward = self

    def __call__(self, x: Tensor, *args: Any, **kwargs: Any) -> Any:
        # Under sequence parallelism the linear layer gathers or scatters 16-bit rows.
        if not (is_compiling() or kwargs or x.ndim != 2 or self._context().sp_active):
            try:
                if result := self.fused(x, *args):
                    TALLY.served += 1
                    return result
            except REFUSALS as refusal:
                TALLY.note_refusal(refusal)
        return self.original(x, *args, **kwargs)

    def fused(self, x: Tensor, *args: Any) -> tuple[Tensor, Tensor] | None:
        raise NotImplementedError


class FusedSilu(_Fused):
    """Its result goes straight to the down projection."""

    kernel = "silu_and_mul_fp8"

    def fused(self, x: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
        outputs = _fp8.new_outputs(x, x.shape[1] // 2, _GROUP_SIZE, by_columns=self.by_columns)
        return _ops.silu_and_mul_fp8(x, *outputs)


class FusedNorm(_Fused):
    """Its result passes through code that expects a 16-bit matrix, so it writes that too.

    The linear layer gets the quantized one if that very tensor is what reaches it.
    """

    kernel = "rmsnorm_fp8"

    def __init__(self, module: Any, linear: Any) -> None:
        super().__init__(module, linear)
        if module.cast_x_before_out_mul or module.variance_size_override or module.use_jit_rmsnorm:
            raise DeclinedError("the norm is not sglang-kernel's")
        self._project = linear.forward
        self._last: tuple[Tensor, tuple[Tensor, Tensor]] | None = None

    def _replace(self) -> None:
        super()._replace()
        self.linear.forward = self.project

    def fused(self, x: Tensor, residual: Tensor | None = None, *more: Any) -> tuple[Tensor, Tensor] | None:
        weight, eps = self.module.weight.data, self.module.variance_epsilon
        if residual is None or any(each is not None for each in more) or not _norms.adds_on_kjit(x, weight):
            return None
        outputs = _fp8.new_outputs(x, x.shape[1], _GROUP_SIZE, by_columns=self.by_columns)
        self._last = x, _ops.rmsnorm_fp8(x, weight, *outputs, residual=residual, out=x, eps=eps)
        return x, residual

    def project(self, input_: Tensor) -> Any:
        if is_compiling():
            return self._project(input_)
        last, self._last = self._last, None
        return self._project(last[1] if last and last[0] is input_ else input_)


def _candidates(layer: Any, attention: list[FusedAttention]) -> Iterator[tuple[type[_Fused], Any, Any]]:
    """Only code that kjit knows is sure to leave a result alone on its way to the linear layer."""
    if any(forward.layer is layer.self_attn for forward in attention):
        yield FusedNorm, layer.input_layernorm, layer.self_attn.qkv_proj
    if hasattr(mlp := layer.mlp, "down_proj"):
        _require_known(mlp.forward)
        yield FusedNorm, layer.post_attention_layernorm, mlp.gate_up_proj
        yield FusedSilu, mlp.act_fn, mlp.down_proj


def fused_forwards(modules: list[Any], attention: list[FusedAttention], runner: Any) -> Iterator[_Fused]:
    """For each place where one launch gives the bits of SGLang's two. `TALLY` gets the reason for the others."""
    for layer in modules:
        if not (hasattr(layer, "post_attention_layernorm") and any(map(_fp8.group_size_of, layer.modules()))):
            continue
        with TALLY.examining():
            _layers.check_settings()
            _require_known(layer.forward)
            # Given fp8, the GEMMs return bf16. Blackwell's take other scales.
            if runner.dtype != torch.bfloat16 or torch.cuda.get_device_capability()[0] != 9:
                raise DeclinedError("the model doesn't run in bf16 on Hopper")
            for kind, module, linear in _candidates(layer, attention):
                if _fp8.group_size_of(linear):
                    yield kind(module, linear)
