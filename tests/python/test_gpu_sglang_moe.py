"""The hooks around a layer of experts, against SGLang's own kernels."""

import os
import shutil
from functools import partial

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)
if not (shutil.which("nvcc") and shutil.which("ninja")):
    pytest.skip("SGLang's own kernels need nvcc and ninja", allow_module_level=True)

from sglang_rig import activation, align, current, original, router, undoing_hooks
from test_gpu_sglang_bits import BF16, FP32, activations, assert_same_bits, cases, compare, randn

import kjit.sglang

# experts, k, groups, kept groups, scoring, the logits' dtype, the bias's
ROUTERS = [
    (128, 8, 1, 1, "softmax", BF16, None),
    (512, 10, 1, 1, "softmax", BF16, None),
    (384, 6, 1, 1, "softmax", FP32, BF16),
    (256, 8, 8, 4, "sigmoid", FP32, FP32),
    (160, 8, 1, 1, "sigmoid", FP32, FP32),
]


@pytest.fixture(scope="module", autouse=True)
def _built_and_installed():
    from sglang.kernels.jit.utils import parallel_compile

    options = {"muse_spark": False, "token_bias": False}
    parallel_compile(
        [
            *(
                partial(router._jit_route_warp_module, *c[:6], c[6] or FP32, has_bias=bool(c[6]), **options)
                for c in ROUTERS
            ),
            partial(align._jit_moe_align_module, torch.int32, True, False, True, single_cta=True),
            partial(align._jit_moe_align_module, torch.int32, True, False, True),
            partial(activation.activation_module, BF16, fast_math=True),
        ]
    )
    torch.manual_seed(0)
    with undoing_hooks(), torch.no_grad():
        kjit.sglang.install()
        yield


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"renormalize": False},
        {"renormalize_epsilon": 1e-20, "routed_scaling_factor": 2.5, "apply_routed_scaling_factor_on_output": True},
        {"num_fused_shared_experts": 1, "routed_scaling_factor": 2.827},
    ],
    ids=["plain", "unnormalized", "scaled", "shared"],
)
@cases("experts, k, groups, kept, scoring, dtype, bias_dtype", ROUTERS)
def test_the_router_gives_sglangs_bits(experts, k, groups, kept, scoring, dtype, bias_dtype, options):
    logits = activations(20011, experts, dtype=dtype)
    logits[100:200] = logits[100:200].round()
    bias = randn(experts, dtype=bias_dtype).mul(4).round().div(32) if bias_dtype else None
    valid = torch.tensor(20000, dtype=torch.int32, device="cuda")
    topk = k + options.get("num_fused_shared_experts", 0)
    options = options | {"num_expert_group": groups, "topk_group": kept, "num_token_non_padded": valid}
    served = kjit.sglang.status()["moe_route_warp"].served
    ours, theirs = (side("moe_route_warp")(logits, bias, topk, scoring, **options) for side in (current, original))
    assert kjit.sglang.status()["moe_route_warp"].served == served + 1
    assert_same_bits(ours, theirs)


def aligned(function, ids, experts, block_size, *scratch):
    """With each expert's assignments in ascending order, which neither side promises."""
    blocks = -(-(ids.numel() + (experts + 1) * (block_size - 1)) // block_size)
    order, block_experts, total = (ids.new_full((size,), 77) for size in (blocks * block_size, blocks, 2))
    flags = {"pad_sorted_token_ids": True, "write_inactive_prefix_count": True, "pad_expert_ids": True}
    function(ids, experts + 1, block_size, order, block_experts, total, *scratch, **flags)
    keys = block_experts.long().repeat_interleave(block_size) * 2**32 + order
    return [keys[: total[0]].sort().values, order == ids.numel(), block_experts, total]


@pytest.mark.parametrize("tokens", [1, 33, 128, 129, 20011])
@pytest.mark.parametrize(("experts", "block_size"), [(128, 16), (257, 64)])
def test_the_alignment_is_sglangs(tokens, experts, block_size):
    ids = torch.randint(-1, experts, (tokens, 8), dtype=torch.int32, device="cuda")
    name, *scratch = ["moe_align_single_cta"] if tokens <= 33 else ["jit_moe_align_block_size", ids.new_empty(1024)]
    ours = aligned(current(name), ids, experts, block_size, *scratch)
    assert kjit.sglang.status()[name].handed_back == {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(align, "moe_align_single_cta", original("moe_align_single_cta"))
        assert_same_bits(ours, aligned(original(name), ids, experts, block_size, *scratch))


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("rows", [48, 4096])
@pytest.mark.parametrize("name", ["silu", "gelu", "gelu_tanh"])
def test_the_filtered_activation_gives_sglangs_bits(name, rows, is_sorted):
    step = 16 if is_sorted else 1
    ids, order = (torch.randint(-1, 3, (n,), dtype=torch.int32, device="cuda") for n in (rows // step, rows))
    total = ids.new_tensor([rows - 16])
    options = {"sorted_token_ids": order + 1, "num_tokens_post_padded": total, "num_valid_tokens": 3}
    compare(
        "run_activation",
        lambda function, x, out: function(name, x, out, ids, step, **options if is_sorted else {}),
        activations(rows, 1536, dtype=BF16),
        randn(rows, 768, dtype=BF16),
    )
