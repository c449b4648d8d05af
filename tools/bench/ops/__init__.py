"""The ops that the benchmark knows, by name. Those that take longest to build come last."""

from . import attention, batch, moe, rows, stores, topk

DEFAULT = [op.name for op in (*attention.OPS, *rows.OPS, *batch.OPS, *stores.OPS, *moe.OPS)]
OPS = {op.name: op for op in (*attention.OPS, *rows.OPS, *batch.OPS, *stores.OPS, *moe.OPS, *topk.OPS)}
