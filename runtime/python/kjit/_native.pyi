from collections.abc import Callable
from typing import Literal

from ._params import Param
from ._runtime import Stats

VERSION: str

# Templates and specs are capsules.
def add_template(
    name: str,
    file: bytes,
    source: str,
    entries: list[str],
    params: list[Param],
    defines: list[str],
    include_dirs: list[bytes],
    options: list[str],
    min_arch: str | int | None,
    arch_specific: bool,
    family_specific: bool,
    rules: list[str],
    dtypes: str,
    tuned_by: list[str],
    /,
) -> object: ...
def builtin_template(name: str, /) -> object: ...
def specialize(template: object, values: list[tuple[str, str]], /) -> object: ...
def spec_text(spec: object, /) -> str: ...
def refusal(spec: object, arch: str | int | None, /) -> str | None: ...
def ready(spec: object, device: int | None, /) -> bool: ...
def prewarm(
    specs: list[object], archs: list[str | int], jobs: int, /
) -> list[tuple[str, str, Literal["compiled", "cached", "failed"], str, float]]: ...
def preload(specs: list[object], device: int | None, /) -> None: ...
def plan_model(
    config: bytes,
    tp: int,
    dtype: str | None,
    kv_dtype: str | None,
    head_dim: int | None,
    kv_heads: int | None,
    rope_dim: int | None,
    index_dim: int | None,
    norm: str | None,
    neox: bool | None,
    /,
) -> tuple[list[object], list[str], list[str]]: ...
def plan_manifest(manifest: bytes, /) -> tuple[list[object], list[str], list[str]]: ...
def stats() -> Stats: ...
def launch(
    spec: object,
    entry: int,
    grid: object,
    block: object,
    cluster: object,
    shared_bytes: int,
    stream: int | None,
    /,
    *args: object,
) -> None: ...

# The built-in ops and their queries. _ops.py has their signatures.
def __getattr__(name: str) -> Callable[..., bool | None]: ...
