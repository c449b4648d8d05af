"""What the Python package promises, as lines of text, and which of those lines a later package breaks.

A line is a signature, such as `kjit.builtin(name)`, or a plain fact, such as `kjit.IoError derives from OSError`.
"""

import ast
import dataclasses
import importlib
import inspect
import typing

MODULES = ("kjit", "kjit.sglang")
# Users only pass these on, so their fields are no promise.
OPAQUE = ("kjit.Param",)
PROTOCOLS = ("__call__", "__iter__", "__len__")


def _signature(name, function):
    signature = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def _describe_class(name, cls):
    if typing.is_typeddict(cls):
        yield from (f"{name} has the key {key}" for key in cls.__annotations__)
        return
    bases = [base.__name__ for base in cls.__mro__[1:] if base not in Exception.__mro__]
    yield from (f"{name} derives from {base}" for base in bases if not base.startswith("_"))
    if dataclasses.is_dataclass(cls):
        yield _signature(name, cls)
    if hasattr(cls, "_fields"):
        yield f"{name} unpacks as {', '.join(cls._fields)}"
    for member, value in inspect.getmembers(cls):
        if member.startswith("_") and member not in PROTOCOLS:
            continue
        if inspect.isfunction(value):
            yield _signature(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name}.{member} exists"


def describe():
    """The lines of the package that `import kjit` finds."""
    for module in map(importlib.import_module, MODULES):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            is_function = callable(value) and not inspect.isclass(value)
            yield _signature(name, value) if is_function else f"{name} exists"
            if inspect.isclass(value) and name not in OPAQUE:
                yield from _describe_class(name, value)


class _Parameters:
    def __init__(self, line):
        arguments = ast.parse(f"def f{line[line.index('(') :]}: pass").body[0].args
        self.positional = [argument.arg for argument in arguments.posonlyargs + arguments.args]
        self.by_name = {argument.arg for argument in arguments.args + arguments.kwonlyargs}
        self.all = {*self.positional, *self.by_name}
        self.has_args, self.has_kwargs = bool(arguments.vararg), bool(arguments.kwarg)
        defaults = dict(zip(reversed(self.positional), reversed(arguments.defaults), strict=False))
        defaults |= zip((argument.arg for argument in arguments.kwonlyargs), arguments.kw_defaults, strict=True)
        self.defaults = {name: ast.unparse(value) for name, value in defaults.items() if value}

    def take_every_call_of(self, old):
        # A positional parameter added before *args would take the first of them.
        positional = self.positional if old.has_args else self.positional[: len(old.positional)]
        return (
            positional == old.positional
            and self.by_name >= old.by_name
            and self.defaults.items() >= old.defaults.items()
            and self.all - old.all <= self.defaults.keys()
            and self.has_args >= old.has_args
            and self.has_kwargs >= old.has_kwargs
        )


def breaks(old_lines, new_lines):
    signatures = {line.partition("(")[0]: line for line in new_lines if "(" in line}
    for old in old_lines:
        if old in new_lines:
            continue
        new = signatures.get(old.partition("(")[0]) if "(" in old else None
        if new is None:
            yield f"no longer holds: {old}"
        elif not _Parameters(new).take_every_call_of(_Parameters(old)):
            yield f"{old} has become {new}"
