"""qknorm_rope: in-place RMSNorm and RoPE on q and k, against an in-place negation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .. import limits
from ..libraries import Library, UnsupportedError
from ..results import TORCH
from ..trial import Budget, Case, Launch, Op, Trial
from .caches import DTYPE

TOKENS = (1, 32, 256, 4096, 16384)

_EPS = 1e-6
_MAX_POSITION = 32768
_ROPE_BASE = 10000.0
# One rounding to the output type, and fp32's error where the two products nearly cancel.
_RELATIVE_TOLERANCE = torch.finfo(DTYPE).eps / 2
_ABSOLUTE_TOLERANCE = 1e-4


def norm_rope(x: Tensor, weight: Tensor, cos_sin: Tensor, is_neox: bool) -> Tensor:
    """Normalizes and rotates x [T, H, D] in the precision of cos_sin [T, rope_dim]."""
    x = x.to(cos_sin.dtype)
    x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + _EPS) * weight
    cos, sin = cos_sin[:, None].chunk(2, dim=-1)
    rotary = x[..., : cos_sin.shape[-1]]
    a, b = rotary.chunk(2, dim=-1) if is_neox else (rotary[..., 0::2], rotary[..., 1::2])
    new_a, new_b = a * cos - b * sin, b * cos + a * sin
    a.copy_(new_a)
    b.copy_(new_b)
    return x


def plain_norm_rope(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    table: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
) -> None:
    cos_sin = table[positions]
    q.copy_(norm_rope(q, q_weight, cos_sin, is_neox))
    k.copy_(norm_rope(k, k_weight, cos_sin, is_neox))


@dataclass(frozen=True)
class RopeCase(Case):
    head_dim: int
    rope_dim: int
    is_neox: bool
    q_heads: int
    k_heads: int
    tokens: int = 1
    fused_qkv: bool = False  # q and k are views into one projection

    @property
    def label(self) -> str:
        dims = str(self.head_dim) + (f"/{self.rope_dim}" if self.rope_dim < self.head_dim else "")
        style = "neox" if self.is_neox else "intl"
        return f"{dims} {style} {self.q_heads}+{self.k_heads} T={self.tokens}"

    def smallest(self) -> "RopeCase":
        return replace(self, q_heads=8, k_heads=8, tokens=1, fused_qkv=False)

    def trial(self, budget: Budget) -> "RopeTrial":
        return RopeTrial(self, budget)


class RopeTrial(Trial):
    def __init__(self, case: RopeCase, budget: Budget) -> None:
        self.case = case
        device, tokens, dim = budget.device, case.tokens, case.head_dim
        self.read_bytes = tokens * (case.q_heads + case.k_heads) * dim * DTYPE.itemsize
        sets = budget.sets(self.read_bytes)
        heads = [case.q_heads, case.k_heads, case.k_heads if case.fused_qkv else 0]
        self.inputs = torch.randn(sets, tokens * sum(heads) * dim, dtype=DTYPE, device=device)
        if case.fused_qkv:
            self.q, self.k, self.v = torch.split(self.inputs.view(sets, tokens, -1, dim), heads, dim=2)
        else:
            parts = torch.split(self.inputs, [tokens * count * dim for count in heads], dim=1)
            self.q, self.k, self.v = (
                part.view(sets, tokens, count, dim) for part, count in zip(parts, heads, strict=True)
            )
        self.original = [x[0].clone() for x in (self.q, self.k, self.v)]
        self.weights = (1 + 0.1 * torch.randn(2, dim, device=device)).to(DTYPE).unbind()
        exponents = torch.arange(0, case.rope_dim, 2, device=device) / case.rope_dim
        angles = torch.outer(torch.arange(_MAX_POSITION, device=device), _ROPE_BASE**-exponents)
        self.table = torch.cat([angles.cos(), angles.sin()], dim=1)
        self.positions = torch.randint(_MAX_POSITION, (sets, tokens), device=device)
        self.arguments = [
            (q, k, *self.weights, self.table, positions)
            for q, k, positions in zip(self.q, self.k, self.positions, strict=True)
        ]

    def require(self, library: Library, query: str) -> None:
        case = self.case
        shape = (case.head_dim, case.rope_dim, case.is_neox, DTYPE)
        if library.name != TORCH and not library.function(query)(*shape):
            raise UnsupportedError(f"refuses head_dim={case.head_dim} rope_dim={case.rope_dim}")

    def launches(self, library: Library) -> list[Launch]:
        self.require(library, "can_use_fused_inplace_qknorm_rope")
        rope = library.function("fused_inplace_qknorm_rope", plain_norm_rope)
        return self.bind(rope, is_neox=self.case.is_neox)

    def limits(self) -> list[list[Launch]]:
        return limits.in_place(self.inputs[:, : self.read_bytes // DTYPE.itemsize])

    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        q, k, v = self.q[0], self.k[0], self.v[0]
        for x, original in zip((q, k, v), self.original, strict=True):
            x.copy_(original)
        first_launch()
        wrong = int((v != self.original[2]).sum())
        cos_sin = self.table[self.positions[0]].double()
        for x, original, weight in zip((q, k), self.original[:2], self.weights, strict=True):
            expected = norm_rope(original, weight, cos_sin, self.case.is_neox)
            close = torch.isclose(x.double(), expected, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)
            wrong += int((~close).sum())
        return wrong


def _cases(*models: RopeCase, tokens: tuple[int, ...] = TOKENS) -> list[RopeCase]:
    return [replace(model, tokens=count) for model in models for count in tokens]


OP = Op(
    name="qknorm_rope",
    function="fused_inplace_qknorm_rope",
    groups={
        "grid": _cases(
            RopeCase(128, 128, True, 32, 8),
            RopeCase(128, 128, False, 24, 24),
            RopeCase(64, 64, True, 32, 8),
            RopeCase(256, 256, True, 16, 8),
        ),
        "partial": _cases(
            RopeCase(128, 96, True, 32, 8),
            RopeCase(128, 64, True, 32, 8),
            RopeCase(256, 64, True, 16, 2),
        ),
        "strided": _cases(
            RopeCase(128, 128, True, 32, 8, fused_qkv=True),
            RopeCase(128, 128, False, 24, 24, fused_qkv=True),
        ),
        "between": _cases(
            RopeCase(128, 128, True, 8, 1),
            RopeCase(128, 128, True, 28, 4),
            RopeCase(96, 96, True, 32, 8),
            tokens=(7, 100, 1500),
        ),
    },
    typical=RopeCase(128, 128, True, 32, 8),
)
