from collections.abc import Callable
from typing import Literal

from ._params import Param
from ._runtime import Stats
from ._tuning import TrialStatus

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
def add_op(
    template: object, name: str, signature: str, /, *parts: str | bool | None
) -> tuple[
    object,
    str,
    object,
    Callable[..., object],
    Callable[..., None],
    Callable[..., object],
    list[tuple[str, str, int, int, str]],
]: ...
def encode_value(op: object, param: int, text: str, /) -> int: ...
def torch_dtype_names() -> dict[int, str]: ...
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
    cooperative: bool | None,
    /,
    *args: object,
) -> None: ...
def occupancy(
    spec: object,
    entry: int,
    block: object,
    cluster: object,
    shared_bytes: int,
    device: int | None,
    stream: int | None,
    /,
) -> tuple[int, int]: ...
def write_variable(
    spec: object, name: str, value: object, offset: int | None, device: int | None, stream: int | None, /
) -> None: ...
def read_variable(spec: object, name: str, device: int | None, stream: int | None, /) -> bytes: ...
def tensor_map(
    tensor: object, box: object, steps: object, swizzle: int, l2_promotion: int, nan_fill: bool, /
) -> bytes: ...
def inspect(
    spec: object, arch: str | int | None, /
) -> tuple[list[tuple[str, str, int, int, int, int]], str, str, str, list[str], list[str], bytes]: ...
def ptx(spec: object, arch: str | int | None, /) -> str: ...
def source(spec: object, arch: str | int | None, /) -> str: ...
def reload(template: object, /) -> None: ...
def tune(
    op: object, examples: list[tuple[object, ...]], tolerance: float | None, again: bool, quiet: bool, /
) -> list[tuple[object, str, float, list[tuple[object, TrialStatus, float, str]], str]]: ...

# The built-in ops and their queries. _ops.py has their signatures.
def __getattr__(name: str) -> Callable[..., bool | None]: ...
