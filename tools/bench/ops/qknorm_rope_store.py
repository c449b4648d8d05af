"""qknorm_rope_store on views into a fused QKV tensor, against the two launches it replaces."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from .. import limits
from ..libraries import Library
from ..results import KJIT
from ..trial import Budget, Launch, Op
from .caches import DTYPE, Caches
from .qknorm_rope import RopeCase, RopeTrial
from .store_cache import plain_store


@dataclass(frozen=True)
class RopeStoreCase(RopeCase):
    fused_qkv: bool = True

    def smallest(self) -> "RopeStoreCase":
        return replace(self, q_heads=8, tokens=1)

    def trial(self, budget: Budget) -> "RopeStoreTrial":
        return RopeStoreTrial(self, budget)


def _in_turn(rope: Launch, store: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    rope()
    store(*arguments)


class RopeStoreTrial(RopeTrial):
    def __init__(self, case: RopeStoreCase, budget: Budget) -> None:
        super().__init__(case, budget)
        width = case.k_heads * case.head_dim
        self.caches = Caches([width, width], len(self.inputs), case.tokens, budget)
        caches = self.caches.tensors
        self.store_arguments = [
            (k, v, *caches, slots)
            for k, v, slots in zip(self.k.flatten(2), self.v.flatten(2), self.caches.slots, strict=True)
        ]
        self.fused_arguments = [
            (q, k, v, *rest, *caches, slots)
            for (q, k, *rest), v, slots in zip(self.arguments, self.v, self.caches.slots, strict=True)
        ]

    def launches(self, library: Library) -> list[Launch]:
        if library.name == KJIT:
            self.require(library, "can_use_fused_qknorm_rope_store")
            fused = library.function("fused_qknorm_rope_store")
            return [partial(fused, *a, is_neox=self.case.is_neox) for a in self.fused_arguments]
        store = library.function("store_cache", plain_store)
        return [
            partial(_in_turn, rope, store, arguments)
            for rope, arguments in zip(super().launches(library), self.store_arguments, strict=True)
        ]

    def limits(self) -> list[list[Launch]]:
        # The op reads q, k and v, and writes q, k and two cache rows. A pass in place has as much
        # traffic when it covers half of that.
        case = self.case
        elements = case.tokens * case.head_dim * (2 * case.q_heads + 5 * case.k_heads) // 2
        rows = torch.randn(len(self.inputs), elements, dtype=DTYPE, device=self.inputs.device)
        return limits.in_place(rows)

    def count_wrong(self, first_launch: Launch, library: Library) -> int:
        self.caches.clear()
        wrong = super().count_wrong(first_launch, library)
        return wrong + self.caches.count_wrong([self.k[0], self.v[0]])


_MODELS = (
    RopeStoreCase(128, 128, True, 32, 8),
    RopeStoreCase(128, 128, False, 32, 8),
    RopeStoreCase(128, 64, True, 32, 8),
    RopeStoreCase(64, 64, True, 32, 8),
    RopeStoreCase(256, 256, True, 16, 4),
)

OP = Op(
    name="qknorm_rope_store",
    function="fused_qknorm_rope_store",
    groups={
        "decode": [replace(model, tokens=n) for model in _MODELS for n in (1, 32, 256)],
        "prefill": [replace(model, tokens=n) for model in _MODELS for n in (4096, 16384)],
        "between": [
            RopeStoreCase(128, 128, True, q_heads, k_heads, tokens)
            for q_heads, k_heads in ((8, 1), (28, 4))
            for tokens in (7, 100, 1500)
        ],
    },
    typical=_MODELS[0],
    composite=True,
)
