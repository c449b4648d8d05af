"""QK norm, RoPE and the KV store, alone and fused, on views into one QKV projection."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import limits
from ..sglang_loader import wrappers
from ..trial import DTYPE, ODD_TOKENS, TOKENS, Budget, Case, Launch, Op, Trial, apart, over
from .stores import StoreCase

_FP8 = torch.float8_e4m3fn
_MAX_POSITION = 32768
_ROPE_BASE = 10000.0


@dataclass(frozen=True)
class Heads(Case):
    head_dim: int
    q_heads: int
    kv_heads: int
    rope_dim: int = 0  # if less than the head
    is_neox: bool = True

    @property
    def label(self) -> str:
        rotation = (f"/{self.rope_dim}" if self.rope_dim else "") + ("" if self.is_neox else " interleaved")
        return f"{self.q_heads}+{self.kv_heads}x{self.head_dim}{rotation} T={self.tokens}"


class Projection:
    """The tensors of a case, and SGLang's norm and RoPE on a set of them."""

    def __init__(self, case: Heads, budget: Budget) -> None:
        self._case = case
        device, heads = budget.device, [case.q_heads, case.kv_heads, case.kv_heads]
        self.qkv = budget.inputs(case.tokens, sum(heads) * case.head_dim)
        self.sets = len(self.qkv)
        self.q, self.k, self.v = self.qkv.unflatten(2, (-1, case.head_dim)).split(heads, dim=2)
        self.weights = budget.norm_weights(self.sets, 2, case.head_dim)
        rope_dim = case.rope_dim or case.head_dim
        exponents = torch.arange(0, rope_dim, 2, device=device) / rope_dim
        angles = torch.outer(torch.arange(_MAX_POSITION, device=device), _ROPE_BASE**-exponents)
        self.table = torch.cat([angles.cos(), angles.sin()], dim=1)
        self.positions = apart(torch.randint(_MAX_POSITION, (self.sets, case.tokens), device=device))

    def sglang_norm(self, i: int) -> Launch:
        return partial(wrappers("layernorm.norm").fused_inplace_qknorm, self.q[i], self.k[i], *self.weights[i])

    def sglang_rope(self, i: int) -> Launch:
        q, k = (x[i, ..., : self.table.shape[1]] for x in (self.q, self.k))
        rope = wrappers("attention.rope").apply_rope_inplace
        return partial(rope, q, k, self.table, self.positions[i], is_neox=self._case.is_neox)

    def trial(self, kjit: Callable[[Any, int], Launch], sglang: Callable[[int], Launch], *caches: Tensor) -> Trial:
        case = self._case
        # Counted in heads: q and k are read and written. A store also reads v, and writes a row of each cache.
        traffic: float = 2 * (case.q_heads + case.kv_heads)
        if caches:
            traffic += case.kv_heads * (1 + 2 * caches[0].element_size() / DTYPE.itemsize)
        return Trial(
            sets=self.sets,
            kjit=kjit,
            sglang=sglang,
            limits=partial(limits.in_place, self.qkv, traffic / (case.q_heads + 2 * case.kv_heads)),
            written=[self.qkv[0], *caches],
            source=self.qkv,
            result=self.q.flatten(2),
        )


class Norm(Heads):
    def trial(self, budget: Budget) -> Trial:
        p = Projection(self, budget)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.qknorm, p.q[i], p.k[i], *p.weights[i], arithmetic="sglang")

        return p.trial(kjit, p.sglang_norm)


class Rope(Heads):
    def trial(self, budget: Budget) -> Trial:
        p = Projection(self, budget)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.rope, p.q[i], p.k[i], p.table, p.positions[i], is_neox=self.is_neox)

        return p.trial(kjit, p.sglang_rope)


class NormRope(Heads):
    """Against the one kernel that SGLang's diffusion models call."""

    def trial(self, budget: Budget) -> Trial:
        p = Projection(self, budget)

        def call(library: Any, i: int, **options: str) -> Launch:
            arguments = (p.q[i], p.k[i], *p.weights[i], p.table, p.positions[i])
            return partial(library.fused_inplace_qknorm_rope, *arguments, is_neox=self.is_neox, **options)

        kjit = partial(call, arithmetic="sglang")
        return p.trial(kjit, lambda i: call(wrappers("diffusion.rope.qknorm_rope_jit"), i))


def _in_turn(*launches: Launch) -> None:
    for launch in launches:
        launch()


def _cast_and_store(store: Callable[..., None], k: Tensor, v: Tensor, *caches_and_slots: Tensor) -> None:
    store(k.to(_FP8).view(torch.uint8), v.to(_FP8).view(torch.uint8), *caches_and_slots)


@dataclass(frozen=True)
class NormRopeStore(Heads):
    """Against the fewest launches that SGLang's text models have: the norm, and then RoPE with the store.

    That kernel can't write fp8, so an fp8 cache takes RoPE alone, two casts and a store.
    """

    norm: str = "rms"
    fp8: bool = False

    @property
    def label(self) -> str:
        return ("no norm " if self.fp8 and self.norm == "none" else "") + super().label

    def parts(self) -> list[Case]:
        shape = (self.head_dim, self.q_heads, self.kv_heads, self.rope_dim, self.is_neox)
        norm: list[Case] = [] if self.norm == "none" else [Norm(*shape)]
        return [*norm, Rope(*shape), *([StoreCase(self.kv_heads * self.head_dim)] if self.fp8 else [])]

    def trial(self, budget: Budget) -> Trial:
        p = Projection(self, budget)
        widths = [self.kv_heads * self.head_dim] * 2
        caches, slots = budget.caches(widths, p.sets, self.tokens, torch.uint8 if self.fp8 else DTYPE)

        def kjit(package: Any, i: int) -> Launch:
            weights = (None, None) if self.norm == "none" else p.weights[i]
            return partial(
                package.fused_qknorm_rope_store,
                *(p.q[i], p.k[i], p.v[i], *weights, p.table, p.positions[i], *caches, slots[i]),
                is_neox=self.is_neox,
                norm=self.norm,
                kv_dtype=_FP8 if self.fp8 else None,
                reserved_skip_index=0,
                arithmetic="sglang",
            )

        def sglang(i: int) -> Launch:
            steps = [] if self.norm == "none" else [p.sglang_norm(i)]
            if self.fp8:
                store, k, v = wrappers("kvcache.kvcache").store_cache, p.k[i].flatten(1), p.v[i].flatten(1)
                steps += [p.sglang_rope(i), partial(_cast_and_store, store, k, v, *caches, slots[i])]
            else:
                rope = wrappers("attention.rope").apply_rope_inplace_with_kvcache
                arguments = (p.q[i], p.k[i], p.v[i], *caches, p.table, p.positions[i], slots[i])
                steps.append(partial(rope, *arguments, is_neox=self.is_neox))
            return partial(_in_turn, *steps)

        return p.trial(kjit, sglang, *caches)


# The head's size, and the numbers of query and KV heads.
_8B = (128, 32, 8)  # Qwen3-8B and Llama 3 8B
_QWEN3_06B = (128, 16, 8)
_LLAMA3_1B = (64, 32, 8)
_GEMMA3_4B = (256, 8, 4)
_SHARD = (128, 8, 1)  # an eighth of a 70B model

OPS = (
    Op("qknorm", {"all": over(TOKENS, Norm(*_8B)) + over(ODD_TOKENS, Norm(*_QWEN3_06B), Norm(*_GEMMA3_4B))}),
    Op(
        "rope",
        {
            "all": over(TOKENS, Rope(*_8B))
            + over(ODD_TOKENS, Rope(*_LLAMA3_1B), Rope(*_SHARD), Rope(128, 32, 2, rope_dim=64, is_neox=False))
        },
    ),
    Op(
        "qknorm_rope",
        {
            "all": over(TOKENS, NormRope(*_8B), NormRope(128, 24, 24, is_neox=False))
            + over(ODD_TOKENS, NormRope(*_LLAMA3_1B), NormRope(*_8B, rope_dim=96))
        },
    ),
    Op(
        "qknorm_rope_store",
        {
            "norm": over(TOKENS, NormRopeStore(*_8B), NormRopeStore(*_QWEN3_06B))
            + over(ODD_TOKENS, NormRopeStore(*_SHARD), NormRopeStore(*_GEMMA3_4B)),
            "no_norm": over(TOKENS, NormRopeStore(*_8B, norm="none"), NormRopeStore(*_LLAMA3_1B, norm="none"))
            + over(ODD_TOKENS, NormRopeStore(*_SHARD, norm="none")),
            "fp8": over(TOKENS, NormRopeStore(*_8B, fp8=True))
            + over(ODD_TOKENS, NormRopeStore(*_8B, norm="none", fp8=True)),
        },
    ),
)
