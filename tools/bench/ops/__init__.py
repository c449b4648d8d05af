"""The ops that the benchmark knows, by name. Those that take longest to build come last."""

from . import attention, batch, fp8, moe, rows, stores, topk

DEFAULT = [op.name for module in (attention, rows, batch, stores, moe, fp8) for op in module.OPS]
OPS = {op.name: op for module in (attention, rows, batch, stores, moe, fp8, topk) for op in module.OPS}
