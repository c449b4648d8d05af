"""The ops that the benchmark knows, by name. Those that take longest to build come last."""

from . import attention, batch, rows, stores, topk

DEFAULT = [op.name for op in (*attention.OPS, *rows.OPS, *batch.OPS, *stores.OPS)]
OPS = {op.name: op for op in (*attention.OPS, *rows.OPS, *batch.OPS, *stores.OPS, *topk.OPS)}
