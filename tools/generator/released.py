"""Where a released name, order or width differs from what the declaration gives. A new op needs no entry."""

from typing import NamedTuple


class Spelling(NamedTuple):
    python_name: str = ""
    python_positional: str = ""
    """The arguments that Python takes by position, in order."""
    python_renames: tuple[tuple[str, str], ...] = ()
    c_struct: str = ""
    c_first: str = ""
    """The struct's first members, in order. Those marked ":32" have 32 bits. Any others follow."""
    c_loose: str = ""
    """The arguments that the C function takes itself. A query has a C function only if they are named."""


_TOPK = "scores seq_lens page_tables out_page_indices"
_TOPK_IN_C = Spelling(c_struct="kjit_topk_args", c_first=f"{_TOPK} out_raw_indices page_size sorted")

SPELLINGS = {
    "can_use_store_cache": Spelling(python_renames=(("row_bytes", "size"),), c_loose="row_bytes v_row_bytes"),
    "qknorm_rope": Spelling(
        python_name="fused_inplace_qknorm_rope",
        c_first="q k q_weight k_weight cos_sin_cache positions head_dim rope_dim eps:32 is_neox:32 "
        "round_norm_before_rope:32",
    ),
    "can_use_qknorm_rope": Spelling(python_name="can_use_fused_inplace_qknorm_rope"),
    "qknorm_rope_store": Spelling(
        python_name="fused_qknorm_rope_store",
        c_first="q k v q_weight k_weight cos_sin_cache positions k_cache v_cache indices slots norm kv_dtype "
        "k_scale_tensor v_scale_tensor k_scale:32 v_scale:32 head_dim rope_dim eps:32 is_neox:32",
    ),
    "can_use_qknorm_rope_store": Spelling(python_name="can_use_fused_qknorm_rope_store"),
    "topk_v1": _TOPK_IN_C._replace(
        python_name="topk_transform_512", python_positional=f"{_TOPK} page_size out_raw_indices"
    ),
    "topk_v2": _TOPK_IN_C._replace(
        python_name="topk_transform_512_v2",
        python_positional=f"{_TOPK} page_size plan out_raw_indices",
        python_renames=(("plan", "metadata"),),
        c_loose="plan",
    ),
    "plan_topk_v2": Spelling(
        python_positional="seq_lens static_threshold",
        python_renames=(("plan", "out"),),
        c_loose="seq_lens plan static_threshold",
    ),
    "can_use_topk": Spelling(c_loose="topk version"),
}
