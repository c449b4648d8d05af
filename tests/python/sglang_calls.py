"""A valid call of each hooked function, on tensors that are only an address, and a stand-in for SGLang's builds."""

from unittest.mock import Mock

import pytest
import torch
from calls import calls
from sglang_rig import (
    activation,
    align,
    clamp,
    current,
    deep_select,
    diffusion,
    field_copy,
    kv_index,
    kvcache,
    mla,
    norm,
    rope,
    router,
    sampling,
    topk,
    undoing_hooks,
)
from stand_in import DLTensor, ExchangeArray

import kjit.sglang

DTYPES = vars(torch) | {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
DTYPES["fp8_e4m3"] = torch.float8_e4m3fn
NAMES = {DTYPES[name]: name for name in ("bf16", "fp16", "fp32", "fp8_e4m3")}


class View(DLTensor):
    """`view` is an ExchangeArray's description, and a PyTorch tensor's method."""

    def __call__(self, *shape):
        return self.tensor.new_empty(torch.empty(self.tensor.shape, device="meta").view(shape).shape)


class Tensor(ExchangeArray):
    """As much of a PyTorch tensor as the wrappers touch."""

    is_cuda = True

    def __init__(self, *shape, dtype="bf16", **options):
        super().__init__(*shape, dtype=dtype, **options)
        self.shape, self.ndim, self.dtype, self._name, self.source = shape, len(shape), DTYPES[dtype], dtype, None
        self.view = View.from_buffer(self.view)
        self.view.tensor = self

    def size(self, dim):
        return self.shape[dim]

    def get_device(self):
        return 0

    def dim(self):
        return self.ndim

    def numel(self):
        return torch.Size(self.shape).numel()

    def element_size(self):
        return self.dtype.itemsize

    def new_empty(self, *shape, dtype=None):
        shape = shape[0] if isinstance(shape[0], tuple | list) else shape
        return Tensor(
            *shape, dtype=self._name if dtype is None else NAMES.get(dtype, str(dtype).removeprefix("torch."))
        )

    def clone(self):
        copy = self.new_empty(self.shape)
        copy.source = self
        return copy

    def view_as(self, other):
        return self.view(*other.shape)


def arguments(name, make=Tensor):
    ours = calls(make)

    def pick(op, *keys):
        return {key: ours[op][key] for key in keys}

    rotate = pick("fused_inplace_qknorm_rope", "q", "k", "positions", "is_neox")
    rotate["cos_sin_cache"] = make(16, 64, dtype="fp32")
    store = pick("store_cache", "v", "k_cache", "v_cache") | {"out_loc": make(3, dtype="int64")}
    field = [0x7000_0000, 0x7100_0000, 1, 8, 8, 8, 2]  # source, destination, rows, columns, their strides, 4 bytes each
    ids, *outputs = pick("moe_align", "ids", "sorted", "block_experts", "total").values()
    aligned = dict(zip(("sorted_token_ids", "expert_ids", "num_tokens_post_pad"), outputs, strict=True))
    aligned |= {"topk_ids": ids, "block_size": 4, "pad_sorted_token_ids": True}
    x, q, scales = pick("quantize_fp8", "x", "q", "scales").values()
    quantize = {"input": x, "output_q": q, "output_s": scales, "group_size": 128}
    latent = zip(("cache_k_nope", "cache_k_rope", "kv_buffer", "loc"), ours["store_mla"].values(), strict=True)
    scores, lengths, picks, starts = pick("topk_select", "scores", "seq_lens", "out_indices", "row_starts").values()
    window = {"scores": scores, "seq_lens": lengths, "row_starts": starts}
    paged = {"page_table": make(3, 16, dtype="int32"), "page_size": 64}
    deep = {"input": scores, "topk": 512, "end": lengths}
    theirs = {
        "moe_route_warp": {"scores": make(3, 128, dtype="bf16"), "bias": None, "topk": 8, "scoring_func": "softmax"},
        "moe_align_single_cta": aligned | {"num_buckets": 8},
        "jit_moe_align_block_size": aligned | {"num_experts": 9, "cumsum_buffer": make(10, dtype="int32")},
        "per_token_group_quant": quantize,
        "per_token_group_quant_8bit_v2": quantize,
        "set_mla_kv_buffer": dict(latent),
        "fused_inplace_qknorm": pick("fused_inplace_qknorm_rope", "q", "k", "q_weight", "k_weight"),
        "apply_rope_inplace": rotate,
        "apply_rope_inplace_with_kvcache": rotate | store,
        "run_activation": {"op_name": "silu", "input": make(3, 256, dtype="bf16"), "out": make(3, 128, dtype="bf16")},
        "argmax": {"logits": make(3, 1024, dtype="fp32"), "out": make(3, dtype="int32")},
        "clamp_position_cuda": {"seq_lens": make(3, dtype="int64")},
        "small_field_copy": {"anchor": make(8, dtype="int32"), "desc": torch.tensor(field)},
        "topk_transform_paged": ours["topk_transform_512"],
        "topk_transform_paged_v2": ours["topk_transform_512_v2"],
        "topk_transform_ragged_v2": window | {"out_offsets": starts, "out_indices": picks},
        "topk_transform_packed_v2": window
        | pick("topk_select", "page_tables", "page_size")
        | {"out_page_indices": picks, "row_to_batch": ours["topk_select"]["row_to_table"]},
        "topk_transform_bf16_small": {"scores": scores, "seq_lens": lengths, "out_page_indices": picks} | paged,
        "deep_select_topk": deep | {"output_idx": picks, "idx_oob_fill_value": -1},
        "topk_page_transform": deep | paged,
        "plan_topk_v2": pick("plan_topk_v2", "seq_lens"),
    }
    return (ours | theirs)[name]


def call(name, **changes):
    return current(name)(**arguments(name) | changes)


@pytest.fixture(name="theirs", autouse=True)
def theirs_fixture(monkeypatch):
    """Stands where SGLang would run nvcc. It lists "build" for each module asked for, and each launch."""
    events = []

    class Module:
        def __getattr__(self, name):
            return lambda *args: events.append((name, args))

    def loader():
        def load(*_, **__):
            events.append("build")
            return Module()

        return load

    for module, name in [
        (kvcache, "_jit_kvcache_module"),
        (kv_index, "_jit_module"),
        (norm, "_jit_qknorm_module"),
        (rope, "_jit_fused_rope_module"),
        (activation, "activation_module"),
        (router, "_jit_route_warp_module"),
        (align, "_jit_moe_align_module"),
        (mla, "set_mla_kv_buffer_module"),
        (sampling, "_jit_argmax_module"),
        (clamp, "_jit_clamp_position_module"),
        (field_copy, "_jit_small_field_copy_module"),
        (diffusion, "_jit_qknorm_rope_module"),
        (topk, "_jit_topk_v1_module"),
        (topk, "_jit_topk_v2_module"),
        (topk, "_jit_topk_bf16_small_module"),
    ]:
        monkeypatch.setattr(module, name, loader())
    monkeypatch.setattr(align, "_cta_limits", lambda _: (32, 8))
    monkeypatch.setattr(router, "torch", Mock())  # it allocates its outputs

    def launch_deep_select(*args, **_):
        events.extend(["build", ("topk", args)])
        return None, None

    monkeypatch.setattr(deep_select, "_launch_topk_impl", launch_deep_select)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "empty_like", lambda like, real=torch.empty_like, **options: (
        like.clone() if isinstance(like, Tensor) else real(like, **options)
    ))  # fmt: skip
    with undoing_hooks(), torch.no_grad():
        yield events


@pytest.fixture
def installed(driver):
    kjit.sglang.install()
