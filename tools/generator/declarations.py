"""The declarations, as `kjit list --json` gives them."""

from dataclasses import dataclass
from typing import Any

from .released import SPELLINGS, Spelling

REQUIRED: Any = object()


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    doc: str = ""
    written: bool = False
    nullable: bool = False
    default: Any = REQUIRED
    words: tuple[str, ...] = ()
    new_shape: str = ""
    new_dtype: str = ""


@dataclass(frozen=True)
class Function:
    name: str
    is_query: bool
    doc: str
    arguments: list[Argument]
    spelling: Spelling

    @property
    def python_name(self) -> str:
        return self.spelling.python_name or self.name


@dataclass(frozen=True)
class Kernel:
    name: str
    is_public: bool
    params: list[str]
    functions: list[Function]


def _function(about: Any) -> Function:
    arguments = [Argument(**argument) for argument in about["arguments"]]
    return Function(about["name"], about["query"], about["doc"], arguments, SPELLINGS.get(about["name"], Spelling()))


def read_kernels(listing: Any) -> list[Kernel]:
    return [
        Kernel(
            about["name"],
            about["public"],
            [param["name"] for param in about["params"]],
            [_function(function) for function in about["functions"]],
        )
        for about in listing["kernels"]
    ]
