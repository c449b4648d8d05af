"""The schemas of `torch.ops.kjit`, which saved graphs name and call by position."""

import torch

import kjit


def describe():
    kjit.register_torch_ops()
    return sorted(str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("kjit::"))


def _is_written(argument):
    return argument.alias_info is not None and argument.alias_info.is_write


def _takes_all_of(new, old):
    """An argument may become optional, or gain a default."""
    return (
        (new.name, new.kwarg_only, _is_written(new)) == (old.name, old.kwarg_only, _is_written(old))
        and str(new.type) in (str(old.type), f"Optional[{old.type}]")
        and (not old.has_default_value() or (new.has_default_value() and new.default_value == old.default_value))
    )


def _extends(new, old):
    return (
        len(new.arguments) >= len(old.arguments)
        and all(map(_takes_all_of, new.arguments, old.arguments))
        and all(argument.has_default_value() for argument in new.arguments[len(old.arguments) :])
        and [str(result.type) for result in new.returns] == [str(result.type) for result in old.returns]
    )


def breaks(old_lines, new_lines):
    schemas = {(schema.name, schema.overload_name): schema for schema in map(torch._C.parse_schema, new_lines)}
    for old in map(torch._C.parse_schema, old_lines):
        new = schemas.get((old.name, old.overload_name))
        if new is None:
            yield f"{old.name} is gone"
        elif not _extends(new, old):
            yield f"{old} has become {new}"
