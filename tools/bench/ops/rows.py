"""The ops that take a row for each token: the gated activation, RMSNorm and argmax."""

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .. import limits
from ..sglang_loader import wrappers
from ..trial import ODD_TOKENS, TOKENS, Budget, Case, Launch, Op, Trial, over

_BATCHES = (1, 8, 64, 256)


@dataclass(frozen=True)
class Rows(Case):
    width: int

    @property
    def label(self) -> str:
        return f"{self.width} T={self.tokens}"


@dataclass(frozen=True)
class Activation(Rows):
    activation: str = "silu"

    def trial(self, budget: Budget) -> Trial:
        x = budget.inputs(self.tokens, 2 * self.width)
        out = x.new_zeros(len(x), self.tokens, self.width)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.act_and_mul, x[i], out[i], activation=self.activation, arithmetic="sglang")

        def sglang(i: int) -> Launch:
            return partial(getattr(wrappers("activation.activation"), f"{self.activation}_and_mul"), x[i], out[i])

        limit = partial(limits.in_place, x, 1.5)
        return Trial(sets=len(x), kjit=kjit, sglang=sglang, limits=limit, written=[out[0]], source=x, result=out)


@dataclass(frozen=True)
class RmsNorm(Rows):
    """Against sgl_kernel, which SGLang's norm layers call before Blackwell. It ships compiled."""

    norm: str = "rms"
    add: bool = False

    def trial(self, budget: Budget) -> Trial:
        x = budget.inputs(self.tokens, self.width)
        weights = budget.norm_weights(len(x), self.width)
        # With a residual, both it and x are updated in place.
        out, residual = (x, torch.randn_like(x)) if self.add else (torch.zeros_like(x), None)

        def kjit(package: Any, i: int) -> Launch:
            added = None if residual is None else residual[i]
            return partial(package.rmsnorm, x[i], weights[i], out[i], residual=added, norm=self.norm, eps=1e-6)

        def sglang(i: int) -> Launch:
            name = ("gemma_" if self.norm == "gemma" else "") + ("fused_add_rmsnorm" if self.add else "rmsnorm")
            function = getattr(importlib.import_module("sgl_kernel"), name)
            if residual is None:
                return partial(function, x[i], weights[i], 1e-6, out[i])
            return partial(function, x[i], residual[i], weights[i], 1e-6)

        return Trial(
            sets=len(x),
            kjit=kjit,
            sglang=sglang,
            limits=partial(limits.in_place, x, 4 if self.add else 2),
            written=[out[0]] if residual is None else [x[0], residual[0]],
            source=x,
            result=out,
        )


class Argmax(Rows):
    """With fp32 logits and int64 tokens, as SGLang's sampler has them."""

    def trial(self, budget: Budget) -> Trial:
        logits = budget.inputs(self.tokens, self.width, dtype=torch.float32)
        out = torch.full(logits.shape[:2], -1, device=budget.device)

        def call(library: Any, i: int) -> Launch:
            return partial(library.argmax, logits[i], out[i])

        return Trial(
            sets=len(logits),
            kjit=call,
            sglang=lambda i: call(wrappers("sampling.argmax_jit"), i),
            limits=partial(limits.read, logits),
            written=[out[0]],
            source=logits,
        )


OPS = (
    Op(
        "act_and_mul",
        {
            # Qwen3-8B and 0.6B; then an expert of Qwen3-30B-A3B, and Llama 3 70B.
            "silu": over(TOKENS, Activation(12288), Activation(3072))
            + over(ODD_TOKENS, Activation(768), Activation(28672)),
            # Gemma 3 1B and 12B.
            "gelu_tanh": over(TOKENS, Activation(6912, "gelu_tanh")) + over(ODD_TOKENS, Activation(15360, "gelu_tanh")),
            "gelu": over(ODD_TOKENS, Activation(8192, "gelu")),
        },
    ),
    Op(
        "rmsnorm",
        {
            "add": over(TOKENS, RmsNorm(4096, add=True), RmsNorm(1024, add=True))
            + over(ODD_TOKENS, RmsNorm(2560, add=True), RmsNorm(8192, add=True)),
            "plain": over(TOKENS, RmsNorm(4096)) + over(ODD_TOKENS, RmsNorm(1024)),
            "gemma_add": over(TOKENS, RmsNorm(3840, "gemma", add=True))
            + over(ODD_TOKENS, RmsNorm(1152, "gemma", add=True)),
            # Gemma 3 also normalizes each head of q and k with it.
            "gemma": over(TOKENS, RmsNorm(256, "gemma")) + over(ODD_TOKENS, RmsNorm(3840, "gemma")),
        },
    ),
    # The vocabularies of Qwen3, Mistral 7B and Gemma 3.
    Op("argmax", {"all": over(_BATCHES, Argmax(151936), Argmax(32000), Argmax(262144))}),
)
