"""The contenders, behind one way to ask for a function."""

import importlib
import importlib.metadata
import os
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from . import sglang_loader
from .results import KJIT, SGLANG, SGLANG_FAST, TORCH

# SGLang 1.0 reads the first of its two, and 0.5 the second.
_CACHE_VARIABLES = {KJIT: ["KJIT_CACHE_DIR"], SGLANG: ["SGLANG_JIT_CACHE_DIR", "TVM_FFI_CACHE_DIR"]}


class UnsupportedError(Exception):
    """A contender lacks the op or refuses the shape. That is reported, and is no failure."""


@dataclass(frozen=True)
class Library:
    """A contender. `api` has its functions as attributes, with kjit's names and arguments."""

    name: str
    api: object

    def function(self, name: str, plain: Callable[..., Any] | None = None) -> Callable[..., Any]:
        """The library's function of that name. For plain PyTorch that is `plain`."""
        found = plain if self.name == TORCH else getattr(self.api, name, None)
        if found is None:
            raise UnsupportedError(f"has no {name}")
        return found


def load(name: str) -> Library:
    """Imports a contender, or raises ImportError. Nothing is built yet."""
    if name == KJIT:
        return Library(name, importlib.import_module("kjit"))
    if name == SGLANG:
        return Library(name, SimpleNamespace(**sglang_loader.default_functions()))
    if name == SGLANG_FAST:
        return Library(name, SimpleNamespace(**sglang_loader.fast_functions()))
    if name == TORCH:
        return Library(name, None)
    raise ValueError(f"{name} is not a library")


def set_cache(name: str, directory: str) -> None:
    """Has a contender keep its builds there, in this process and its children."""
    os.environ.update(dict.fromkeys(_CACHE_VARIABLES[name], directory))


def version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "unknown"
