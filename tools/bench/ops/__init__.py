"""The ops that the benchmark knows, by name. Those that take longest to build come last."""

from . import qknorm_rope, qknorm_rope_store, store_cache, store_kv_index, topk

OPS = {
    op.name: op
    for op in (
        store_cache.OP,
        store_kv_index.OP,
        qknorm_rope.OP,
        qknorm_rope_store.OP,
        topk.V1,
        topk.V2,
    )
}
