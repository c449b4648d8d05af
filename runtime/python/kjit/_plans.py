"""What to prewarm or preload, from a model's config or from a manifest."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._host import value_text
from ._specialization import Specialization
from ._templates import Path


@dataclass(frozen=True)
class Plan:
    """Distinct specializations. It iterates over them, so `prewarm` and `preload` take it as it is."""

    specs: tuple[Specialization, ...]
    origins: tuple[str, ...]
    """One for each spec: the config's fields, or the manifest's line."""
    notes: tuple[str, ...]
    """What was left out or may be missing, and why."""

    def __iter__(self) -> Iterator[Specialization]:
        return iter(self.specs)

    def __len__(self) -> int:
        return len(self.specs)


def _plan(specs: list[object], origins: list[str], notes: list[str]) -> Plan:
    return Plan(tuple(map(Specialization, specs)), tuple(origins), tuple(notes))


def _dtype_text(dtype: object) -> str | None:
    return None if dtype is None or value_text(dtype) == "auto" else value_text(dtype)


def plan_model(
    config: Path,
    *,
    tp: int = 1,
    dtype: object = None,
    kv_dtype: object = None,
    head_dim: int | None = None,
    kv_heads: int | None = None,
    rope_dim: int | None = None,
    index_dim: int | None = None,
    norm: Literal["rms", "gemma", "none"] | None = None,
    neox: bool | None = None,
) -> Plan:
    """The built-in specializations that serving a model can ask for.

    Args:
        config: A Hugging Face config.json, or a model's folder.
        tp: The attention's tensor-parallel size.
        dtype, kv_dtype: A name or a `torch.dtype`. None and "auto" give all that a server may pick.
        head_dim, kv_heads, rope_dim, index_dim, norm, neox: In place of what the config says or lacks.
    """
    dtypes = _dtype_text(dtype), _dtype_text(kv_dtype)
    shape = head_dim, kv_heads, rope_dim, index_dim
    return _plan(*_native.plan_model(os.fsencode(config), tp, *dtypes, *shape, norm, neox))


def plan_manifest(manifest: Path) -> Plan:
    """The specializations that a manifest lists, whether KJIT_RECORD wrote it or a person did."""
    return _plan(*_native.plan_manifest(os.fsencode(manifest)))
