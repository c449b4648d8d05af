"""What Dynamo traces in place of a typed op: allocate the outputs, then call a custom op that writes them."""

import itertools
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from . import _native
from ._errors import UnsupportedError
from ._host import value_text
from ._torch import USER_OPS, register_torch_ops
from ._torch_views import guard_written_views

_Function = TypeVar("_Function")
_UNSIGNED = 0x20  # with a size in bytes, the DType that stands for one that kjit has no name for


class Argument(NamedTuple):
    name: str
    type: str  # in a PyTorch schema
    is_written: int
    may_be_absent: int
    output: str  # Python source for an output's dtype and shape


def _constant(function: _Function) -> _Function:
    """Dynamo runs it for real, and keeps the result."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@_constant
def dtype_code(dtype: Any) -> int:
    codes = {f"torch.{name}": code for code, name in _native.torch_dtype_names().items()}
    return codes.get(str(dtype), _UNSIGNED + int(dtype.itemsize))


@_constant
def _dtype_name(code: int) -> str:
    return _native.torch_dtype_names()[code]


@_constant
def real(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("q", bits))[0])


@_constant
def _text(value: object) -> str:
    return value_text(value)


def product(sizes: Iterable[int]) -> int:
    total = 1
    for size in sizes:
        total = total * size
    return total


def size_from_end(tensor: Any, place: int) -> Any:
    """1 for a dimension that the tensor lacks, so that the call goes on to the op's own error."""
    return tensor.shape[-place] if tensor.dim() >= place else 1


def next_pow2(size: int) -> int:
    power = 1
    while power < size:  # guards a symbol to the range that gives this power
        power *= 2
    return power


def untraceable() -> NoReturn:
    raise UnsupportedError("torch.compile can't size an output by a stride or an alignment; pass it in")


def _declare(name: str, dispatch: Callable[..., None], arguments: Sequence[Argument]) -> str:
    """Gives the op's name in `torch.ops.kjit`. Inductor caches by that name, so it follows from the schema."""
    # PyTorch passes these as keywords beside its own, such as `mode` and `self`.
    fields = ", ".join(
        f"{argument.type}{f'(a{place}!)' * argument.is_written}{'?' * argument.may_be_absent} arg_{argument.name}"
        for place, argument in enumerate(arguments)
    )
    for count in itertools.count():
        unique = f"{name}_{zlib.crc32(fields.encode()):08x}_{count}"
        if USER_OPS.setdefault(unique, (f"{unique}({fields}) -> ()", dispatch))[1] is dispatch:
            break
    return unique


def traced(op: object, name: str, dispatch: Callable[..., None], arguments: Sequence[Argument]) -> Callable[..., Any]:
    unique = _declare(name, dispatch, arguments)
    # By name, since Dynamo may make a symbol of an index.
    names = tuple(argument.name for argument in arguments)
    words = tuple(argument.name for argument in arguments if argument.type == "str")
    inputs = tuple(argument.name for argument in arguments if argument.type == "Tensor" and not argument.output)
    required = tuple(argument.name for argument in arguments if not argument.may_be_absent and not argument.output)
    writes = any(argument.is_written for argument in arguments)

    @_constant
    def encode(index: int, word: str) -> int:
        return _native.encode_value(op, index, word)

    def key(index: int, value: object) -> object:
        return encode(index, value) if isinstance(value, str) else value

    # The extension wrote the source, which calls the functions above and holds no text of the user's.
    outputs = {one.name: eval(f"lambda a, key: {one.output}", globals()) for one in arguments if one.output}

    def call(*args: object, **kwargs: object) -> Any:
        import torch
        from torch._dynamo.comptime import comptime

        if not writes:
            raise UnsupportedError(f"{name}: no tensor is mut or an output, so torch.compile would drop the call")
        if len(args) > len(names) or any(keyword not in names[len(args) :] for keyword in kwargs):
            raise TypeError(f"{name}: its arguments are {names}")
        given: dict[str, Any] = dict(zip(names, [*args, *[kwargs.get(one) for one in names[len(args) :]]]))  # noqa: B905
        for needed in required:
            if given[needed] is None:
                raise TypeError(f"{name}: {needed} is missing")
        for word in words:
            given[word] = None if given[word] is None else _text(given[word])
        for output, describe in outputs.items():
            if given[output] is None:
                code, shape = describe(list(given.values()), key)
                present = [given[tensor] for tensor in inputs if given[tensor] is not None]
                if not present:
                    raise TypeError(f"{name}: {output} is missing, and can only be allocated beside an input")
                like = ([tensor for tensor in present if not tensor.is_cpu] or present)[0]
                dtype = like.dtype if code == dtype_code(like.dtype) else getattr(torch, _dtype_name(code))
                given[output] = like.new_empty(shape, dtype=dtype)
        register_torch_ops()
        getattr(torch.ops.kjit, unique)(*given.values())
        comptime(guard_written_views)
        made = [given[output] for output in outputs]
        return tuple(made) if len(made) > 1 else made[0] if made else None

    return call
