"""Makes a traced op write through views in the way that Inductor gets right, and without a copy.

This edits Dynamo's graph, where each tensor's node holds a fake tensor.
"""

import operator
from typing import Any, TypeAlias

from ._host import warn_once

Node: TypeAlias = Any

_RESHAPES = (operator.getitem, "view", "reshape", "flatten", "unflatten", "select", "narrow")
_ROWS = ("k", "v", "idx_k", "idx_v")
_CACHES = tuple(f"{name}_cache" for name in _ROWS)


def _fake(node: object) -> Any:
    """None for anything but a tensor's node."""
    value = getattr(node, "meta", {}).get("example_value")
    return value if hasattr(value, "untyped_storage") else None


def _last(graph: Any) -> Node:
    return next(iter(reversed(graph.nodes)))


def _source(node: Node) -> Node:
    """The tensor that `node` is made from and shares memory with, or None."""
    source: Node = node.args[0] if node.args else None
    while hasattr(source, "args") and source.args and _fake(source) is None:  # as split's tuple
        source = source.args[0]
    viewed = _fake(source)
    shares = viewed is not None and viewed.untyped_storage() is _fake(node).untyped_storage()
    return source if shares else None


def _is_misplaced(node: Node) -> bool:
    """Whether it is a view of an input that has an offset, which Inductor would add twice."""
    root = node
    while (source := _source(root)) is not None:
        root = source
    is_view = _fake(root).shape != _fake(node).shape
    return bool(root.op == "placeholder" and is_view and _fake(root).storage_offset() != 0)


def _in_pool(node: Node) -> Node:
    """The same view of the uint8 tensor that `node` is a view of, or None if there is none."""
    import torch

    source = _source(node)
    if node.target not in _RESHAPES or source is None or source is not node.args[0]:
        return None
    view, viewed = _fake(node), _fake(source)
    if viewed.dtype != view.dtype:
        is_alike = (viewed.shape, viewed.stride()) == (view.shape, view.stride())
        return source if viewed.dtype == torch.uint8 and is_alike else None
    pool = _in_pool(source)
    return pool and _add_bytes_node(node, node.op, node.target, (pool, *node.args[1:]), node.kwargs)


def _add_bytes_node(like: Node, *call: object) -> Node:
    """Adds a node, just before the store, whose value is that of `like` as uint8."""
    import torch

    with like.graph.inserting_before(_last(like.graph)):
        added = like.graph.create_node(*call)
    added.meta["example_value"] = _fake(like).view(torch.uint8)
    return added


def _store_into_pools(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments to replace, if this is a store into uint8 pools that are viewed as fp8.

    Inductor writes in place through any view of a graph's input but one that changes the dtype. For
    that it clones the whole input and copies it back.
    """
    import torch

    converts = "kv_dtype" in given  # The other stores copy rows that have the caches' dtype.
    caches = [name for name in _CACHES if _fake(given.get(name)) is not None]
    rows = [name for name in _ROWS if _fake(given.get(name)) is not None and not converts]
    if not caches or any(_is_misplaced(given[name]) for name in caches):
        return {}

    # A call that the op would refuse is left as it is.
    dtypes = {_fake(given[name]).dtype for name in caches + rows} | {given.get("kv_dtype")}
    if dtypes - {None} not in ({torch.float8_e4m3fn}, {torch.float8_e5m2}):
        return {}
    changes = {name: _in_pool(given[name]) for name in caches}
    if not all(changes.values()):
        return {}
    for name in rows:
        changes[name] = _add_bytes_node(given[name], "call_method", "view", (given[name], torch.uint8))
    return changes | ({"kv_dtype": _fake(given[caches[0]]).dtype} if converts else {})


def _pin_offset(node: Node) -> None:
    """Inductor takes a written view's offset for 0 if it is symbolic, so guard it to a constant."""
    from torch.fx.experimental.symbolic_shapes import free_symbols

    offset = _fake(node).storage_offset()
    if node.op != "placeholder":
        for symbol in free_symbols(offset):
            offset.node.shape_env.evaluate_expr(symbol)


def adapt_written_views(context: Any) -> None:
    """Takes the op call that Dynamo has just traced."""
    call = _last(context.graph())
    parameters = call.target.default._schema.arguments
    given = {parameter.name: value for parameter, value in zip(parameters, call.args, strict=False)}
    given |= _store_into_pools(given)
    call.args = tuple(given.values())
    guard_written_views(context)


def guard_written_views(context: Any) -> None:
    """The part of that which suits any op."""
    call = _last(context.graph())
    for parameter, node in zip(call.target.default._schema.arguments, call.args, strict=False):
        if not parameter.alias_info or _fake(node) is None:
            continue
        _pin_offset(node)
        if _is_misplaced(node):
            warn_once(
                f"{call.target.__name__}: {parameter.name} is a view of a compiled function's "
                "argument that has a storage offset, and Inductor may write it in the wrong "
                "place; make the view outside the function, or pass in the whole tensor"
            )
