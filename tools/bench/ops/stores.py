"""The stores: rows to random slots of a cache, against a contiguous copy."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import limits
from ..sglang_loader import wrappers
from ..trial import DTYPE, ODD_TOKENS, TOKENS, Budget, Case, Launch, Op, Trial, over

_HEAD_BYTES = 256


@dataclass(frozen=True)
class StoreCase(Case):
    row_bytes: int

    @property
    def label(self) -> str:
        return f"{self.row_bytes}B T={self.tokens}"

    def trial(self, budget: Budget) -> Trial:
        width = self.row_bytes // DTYPE.itemsize
        kv = budget.inputs(2, self.tokens, width)
        caches, slots = budget.caches([width, width], len(kv), self.tokens)

        def call(library: Any, i: int) -> Launch:
            return partial(library.store_cache, *kv[i], *caches, slots[i])

        return Trial(
            sets=len(kv),
            kjit=call,
            sglang=lambda i: call(wrappers("kvcache.kvcache"), i),
            limits=partial(limits.copy, kv),
            written=caches,
            source=kv.view(len(kv), self.tokens, -1),
        )


@dataclass(frozen=True)
class IndexCase(Case):
    kv_heads: int
    has_idx_v: bool

    @property
    def label(self) -> str:
        return f"{self.kv_heads}x{_HEAD_BYTES}B {'idx_kv' if self.has_idx_v else 'idx_k'} T={self.tokens}"

    def trial(self, budget: Budget) -> Trial:
        head = _HEAD_BYTES // DTYPE.itemsize
        widths = [self.kv_heads * head] * 2 + [head] * (2 if self.has_idx_v else 1)
        inputs = budget.inputs(self.tokens, sum(widths))
        caches, slots = budget.caches(widths, len(inputs), self.tokens)

        def call(library: Any, i: int) -> Launch:
            parts = inputs[i].flatten().split([self.tokens * width for width in widths])
            k, v, idx_k, *rest = (part.view(self.tokens, -1) for part in parts)
            idx_v = (rest[0], caches[3]) if rest else (None, None)
            arguments = (k, v, *caches[:2], idx_k, caches[2], *idx_v, slots[i])
            return partial(library.store_kv_index, *arguments, num_kv_heads=self.kv_heads, head_bytes=_HEAD_BYTES)

        return Trial(
            sets=len(inputs),
            kjit=call,
            sglang=lambda i: call(wrappers("kvcache.minimax_store_kv_index"), i),
            limits=partial(limits.copy, inputs),
            written=caches,
            source=inputs,
        )


@dataclass(frozen=True)
class MlaCase(Case):
    nope_bytes: int
    rope_bytes: int

    @property
    def label(self) -> str:
        return f"{self.nope_bytes}+{self.rope_bytes}B T={self.tokens}"

    def trial(self, budget: Budget) -> Trial:
        widths = [size // DTYPE.itemsize for size in (self.nope_bytes, self.rope_bytes)]
        rows = budget.inputs(self.tokens, sum(widths))
        (cache,), slots = budget.caches([sum(widths)], len(rows), self.tokens)

        def kjit(package: Any, i: int) -> Launch:
            return partial(package.store_mla, *rows[i].split(widths, -1), cache, slots[i], reserved_skip_index=0)

        def sglang(i: int) -> Launch:
            store = wrappers("kvcache.set_mla_kv_buffer").set_mla_kv_buffer
            return partial(store, cache, slots[i], *rows[i].split(widths, -1))

        limit = partial(limits.copy, rows)
        return Trial(sets=len(rows), kjit=kjit, sglang=sglang, limits=limit, written=[cache], source=rows)


OPS = (
    Op(
        "store_cache",
        {"all": over(TOKENS, *map(StoreCase, (2048, 256, 8192))) + over(ODD_TOKENS, StoreCase(1024))},
    ),
    Op(
        "store_kv_index",
        {"all": over(TOKENS, IndexCase(4, False), IndexCase(4, True)) + over(ODD_TOKENS, IndexCase(1, False))},
    ),
    # DeepSeek's rows in bf16, in fp8, and in V3.2's fp8 with scales.
    Op(
        "store_mla",
        {"all": over(TOKENS + ODD_TOKENS, MlaCase(1024, 128)) + over(ODD_TOKENS, MlaCase(512, 64), MlaCase(528, 128))},
    ),
)
