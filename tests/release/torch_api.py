"""The schemas of `torch.ops.kjit`, which saved graphs name and call by position."""

import torch

import kjit


def describe():
    kjit.register_torch_ops()
    return sorted(str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("kjit::"))


def _traits(argument):
    default = repr(argument.default_value) if argument.has_default_value() else "required"
    is_written = argument.alias_info is not None and argument.alias_info.is_write
    return argument.name, str(argument.type), argument.kwarg_only, is_written, default


def _extends(new, old):
    kept, added = new.arguments[: len(old.arguments)], new.arguments[len(old.arguments) :]
    return (
        len(kept) == len(old.arguments)
        and all(
            _traits(now) == _traits(was) or _traits(was) == (*_traits(now)[:-1], "required")
            for was, now in zip(old.arguments, kept, strict=True)
        )
        and all(argument.has_default_value() for argument in added)
        and list(map(_traits, new.returns)) == list(map(_traits, old.returns))
    )


def breaks(old_lines, new_lines):
    schemas = {(schema.name, schema.overload_name): schema for schema in map(torch._C.parse_schema, new_lines)}
    for old in map(torch._C.parse_schema, old_lines):
        new = schemas.get((old.name, old.overload_name))
        if new is None:
            yield f"{old.name} is gone"
        elif not _extends(new, old):
            yield f"{old} has become {new}"
