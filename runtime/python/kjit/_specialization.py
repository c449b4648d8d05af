"""A template with its parameters' values: building it, launching it and looking at it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from . import _native
from ._ops import Arch

Dim3: TypeAlias = int | Sequence[int]


class EntryPoint(NamedTuple):
    """What one `__global__` function uses, as ptxas reports it."""

    expression: str
    symbol: str
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_bytes: int


@dataclass(frozen=True)
class Inspection:
    """A build's inputs and outputs. `sources` names each file that the compiler was given."""

    entries: list[EntryPoint]
    arch: str
    key: str
    compiler: str
    options: list[str]
    sources: list[str] = field(repr=False)
    cubin: bytes = field(repr=False)


class TensorMap(bytes):
    """The 128 bytes of a `CUtensorMap`, from `tensor_map`. It keeps its `tensor` alive."""

    tensor: object


def tensor_map(
    tensor: object,
    box: Sequence[int],
    *,
    swizzle: int = 0,
    l2_promotion: int = 0,
    steps: Sequence[int] = (),
    nan_fill: bool = False,
) -> TensorMap:
    """A TMA descriptor, for a kernel that takes a `const __grid_constant__ CUtensorMap`.

    Args:
        box: The tile that one copy moves, in the order of the tensor's dimensions. A kernel gives
            its coordinates the other way round.
        swizzle: In shared memory, in bytes: 0, 32, 64 or 128.
        l2_promotion: How many bytes L2 fetches at a time: 0, 64, 128 or 256.
        steps: Takes every n-th element of each dimension.
        nan_fill: What lies outside the tensor reads as NaN rather than 0.
    """
    encoded = TensorMap(_native.tensor_map(tensor, box, steps, swizzle, l2_promotion, bool(nan_fill)))
    encoded.tensor = tensor
    return encoded


def ordinal_of(device: Any) -> Any:
    """A CUDA `torch.device` as its ordinal. Anything else is left for the extension to judge."""
    return device.index if getattr(device, "type", None) == "cuda" else device


class Specialization:
    """A template with a value for each parameter. It is built when it is first needed."""

    __slots__ = ("_spec",)

    def __init__(self, spec: object) -> None:
        self._spec = spec

    def __repr__(self) -> str:
        return f"<kjit.Specialization {_native.spec_text(self._spec)}>"

    def can_use(self, arch: Arch | None = None) -> bool:
        """Applies the template's rules, then builds it. Given an arch, this needs no GPU."""
        return self.refusal(arch) is None

    def refusal(self, arch: Arch | None = None) -> str | None:
        """Why `can_use` says no, or None if it says yes."""
        return _native.refusal(self._spec, arch)

    def ready(self, device: Any = None) -> bool:
        """Whether a launch would now be a hit. If not, it is built and loaded in the background.

        This never waits, so a server can use its fallback meanwhile. If the build fails it stays
        False, and `refusal` tells why. `device` is as for `kjit.preload`.
        """
        return _native.ready(self._spec, ordinal_of(device))

    def launch(
        self,
        *args: object,
        grid: Dim3,
        block: Dim3,
        cluster: Dim3 = 1,
        shared_bytes: int = 0,
        entry: int = 0,
        stream: int | None = None,
        cooperative: bool | None = None,
    ) -> None:
        """Launches on the tensors' device, once the arguments have been checked.

        Args:
            args: A tensor, None or a `ctypes.c_void_p` for a pointer; a number that fits for a
                scalar; a bytes-like or ctypes object for a struct. A host tensor must be pinned.
            entry: The entry point, by its place in `entries`.
            stream: A `CUstream`. By default, the current stream of the first tensor's library.
            cooperative: Makes all blocks resident at once. None is an error for a kernel that
                synchronizes its grid; False says that this launch won't.
        """
        _native.launch(self._spec, entry, grid, block, cluster, shared_bytes, stream, cooperative, *args)

    def blocks_per_multiprocessor(
        self, *, block: Dim3, shared_bytes: int = 0, entry: int = 0, device: Any = None
    ) -> int:
        """The occupancy of such a launch. It is 0 if not even one block fits."""
        return _native.occupancy(self._spec, entry, block, 1, shared_bytes, ordinal_of(device), None)[0]

    def resident_blocks(
        self,
        *,
        block: Dim3,
        cluster: Dim3 = 1,
        shared_bytes: int = 0,
        entry: int = 0,
        device: Any = None,
        stream: int | None = None,
    ) -> int:
        """How many blocks of such a launch run at once: the largest cooperative grid."""
        return _native.occupancy(self._spec, entry, block, cluster, shared_bytes, ordinal_of(device), stream)[1]

    def write(
        self, name: str, value: object, *, offset: int | None = None, device: Any = None, stream: int | None = None
    ) -> None:
        """Sets a `__device__` or `__constant__` variable, in the stream's order.

        Args:
            name: As in C++, such as "table" or "ns::counts<4>".
            value: A contiguous tensor on the GPU or the host, or a bytes-like or ctypes object. Its
                bytes are copied as they are.
            offset: In bytes. Without it, the value must be the size of the whole variable.
        """
        _native.write_variable(self._spec, name, value, offset, ordinal_of(device), stream)

    def read(self, name: str, *, device: Any = None, stream: int | None = None) -> bytes:
        """A `__device__` or `__constant__` variable's bytes, once the stream's work is done."""
        return _native.read_variable(self._spec, name, ordinal_of(device), stream)

    def inspect(self, arch: Arch | None = None) -> Inspection:
        """Builds if need be, and tells each entry point's registers and spills. Given an arch, it needs no GPU."""
        built = _native.inspect(self._spec, arch)
        return Inspection([EntryPoint(*entry) for entry in built[0]], *built[1:])

    def ptx(self, arch: Arch | None = None) -> str:
        """Always compiles: the cache holds no PTX."""
        return _native.ptx(self._spec, arch)

    def source(self, arch: Arch | None = None) -> str:
        """What kjit generates around the template, under its options and entry points. Compiles nothing."""
        return _native.source(self._spec, arch)
