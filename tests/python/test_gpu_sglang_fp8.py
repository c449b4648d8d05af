"""The fp8 ops and the MLA store against SGLang's own kernels, bit for bit."""

import contextlib
import os
import shutil

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)
if not (shutil.which("nvcc") and shutil.which("ninja")) or torch.cuda.get_device_capability()[0] != 9:
    pytest.skip("needs Hopper, and nvcc and ninja for SGLang's own kernels", allow_module_level=True)
with contextlib.suppress(ImportError):
    import sgl_kernel  # noqa: F401

from sglang_rig import current, original, undoing_hooks

import kjit.sglang

BF16, FP16 = torch.bfloat16, torch.float16
QUANTIZE = "per_token_group_quant"
BATCHES = (13, 4099)  # one for each size of piece


@pytest.fixture(autouse=True)
def _installed():
    torch.manual_seed(0)
    with undoing_hooks(), torch.no_grad():
        kjit.sglang.install()
        yield


def activations(*shape, dtype):
    """Rows of very different sizes, and at the start some with every kind of special value."""
    x = (torch.randn(shape, device="cuda") * torch.randn(*shape[:-1], 1, device="cuda").mul(2).exp()).to(dtype)
    rows, limits = x.view(-1, shape[-1]), torch.finfo(dtype)
    rows[0], rows[1], rows[2] = 0.0, -0.0, float("nan")
    rows[3] *= limits.tiny / 4
    rows[4] *= 1e-10
    for row, value in enumerate([limits.max, float("inf"), -float("inf"), float("nan")], start=5):
        rows[row, 5] = value
    return x


def every_value(dtype):
    return torch.arange(-(1 << 15), 1 << 15, device="cuda").short().view(dtype)


def outputs(*shape, group_size=128, layout="rows"):
    """They start the same each time, so that what is left unwritten compares equal."""
    *stack, rows, width = shape
    q = torch.ones(shape, device="cuda").to(torch.float8_e4m3fn)
    if layout == "rows":
        return q, torch.ones(*stack, rows, width // group_size, device="cuda")
    padded = rows + (-rows % 4 if layout == "tma" else 0)
    return q, torch.ones(*stack, width // group_size, padded, device="cuda").mT[..., :rows, :]


def differing(ours, theirs):
    """For each pair of tensors, the elements whose bits differ."""
    as_bits = {1: torch.int8, 2: torch.int16, 4: torch.int32}
    pairs = zip(ours, theirs, strict=True)
    return [int((a.view(as_bits[a.element_size()]) != b.view(as_bits[b.element_size()])).sum()) for a, b in pairs]


def both(name, x, group_size=128, layout="rows", **options):
    """The outputs of the hooked function, which kjit must serve, and of SGLang's own."""
    width = x.shape[-1] // (2 if options.get("fuse_silu_and_mul") else 1)
    results = [outputs(*x.shape[:-1], width, group_size=group_size, layout=layout) for _ in range(2)]
    for function, given in zip((current(name), original(name)), results, strict=True):
        function(x, *given, group_size, **options)
    assert not kjit.sglang.status()[name].handed_back
    return results


@pytest.mark.parametrize(
    ("name", "dtype", "group_size", "layout", "scale_ue8m0"),
    [
        (QUANTIZE, BF16, 128, "rows", False),
        (QUANTIZE, BF16, 128, "columns", False),
        (QUANTIZE, BF16, 128, "tma", False),
        (QUANTIZE, FP16, 128, "rows", False),
        (QUANTIZE, FP16, 64, "tma", False),
        (QUANTIZE, BF16, 16, "rows", False),
        (QUANTIZE, BF16, 256, "tma", False),
        (QUANTIZE, BF16, 32, "rows", True),
        (f"{QUANTIZE}_8bit_v2", BF16, 128, "rows", True),
        (f"{QUANTIZE}_8bit_v2", FP16, 128, "rows", True),
    ],
)
def test_quantization(name, dtype, group_size, layout, scale_ue8m0):
    # Every value leads a group, so every scale occurs.
    led = (every_value(dtype)[:, None] * torch.rand(1 << 16, 256, device="cuda")).to(dtype)
    led[:, ::16] = every_value(dtype)[:, None]
    for x in (led, *(activations(tokens, 2304, dtype=dtype) for tokens in BATCHES)):
        assert differing(*both(name, x, group_size, layout, scale_ue8m0=scale_ue8m0)) == [0, 0]


def test_new_scales_have_the_layout_that_deepgemm_reads():
    x = activations(13, 1024, dtype=BF16)
    q, scales = current(QUANTIZE)(x, column_major_scales=True)
    assert (scales.shape, scales.stride()) == ((13, 8), (1, 16))
    assert differing((q, scales), both(QUANTIZE, x)[1]) == [0, 0]


@pytest.mark.parametrize(("dtype", "mode"), [(BF16, "legacy"), (FP16, "legacy"), (BF16, "dense")])
def test_sglangs_fused_silu(dtype, mode):
    # Every gate fills a group, whose scale then shows the last bit of its SiLU.
    gates = every_value(dtype)[:, None].expand(-1, 128)
    filled = torch.cat([gates, torch.ones_like(gates)], dim=1)
    for x in (filled, *(activations(tokens, 2 * 1408, dtype=dtype) for tokens in BATCHES)):
        assert differing(*both(QUANTIZE, x, fuse_silu_and_mul=True, silu_and_mul_mode=mode)) == [0, 0]


def test_masked_experts():
    counts = torch.tensor([300, 0, 1, 17, 299, 64], dtype=torch.int32, device="cuda")
    x = activations(6, 300, 2 * 768, dtype=BF16)
    assert differing(*both(QUANTIZE, x, layout="tma", fuse_silu_and_mul=True, masked_m=counts, expected_m=9)) == [0, 0]


def test_rows_sorted_by_expert():
    ids = torch.randint(1000, (4200,), dtype=torch.int32, device="cuda").clamp(max=600)
    end = torch.tensor([3000], dtype=torch.int32, device="cuda")
    x = activations(4099, 768, dtype=BF16)
    ours, theirs = both(QUANTIZE, x, sorted_token_ids=ids, num_tokens_post_padded=end, num_valid_tokens=600)
    # SGLang may write padding too.
    is_read = (ids[:4099] < 600) & (torch.arange(4099, device="cuda") < 3000)
    assert differing(*([q.view(torch.int8)[is_read], scales[is_read]] for q, scales in (ours, theirs))) == [0, 0]


def nan_as(dtype):
    return "nan" if dtype == BF16 else "max"


@pytest.mark.parametrize("dtype", [BF16, FP16])
@pytest.mark.parametrize("tokens", BATCHES)
def test_silu_and_mul_fp8_has_the_bits_of_sglangs_two_launches(tokens, dtype):
    x = activations(tokens, 2 * 3072, dtype=dtype)
    ours, theirs = outputs(tokens, 3072), outputs(tokens, 3072)
    kjit.silu_and_mul_fp8(x, *ours, nan_as=nan_as(dtype))
    original(QUANTIZE)(original("run_activation")("silu", x, None), *theirs)
    assert differing(ours, theirs) == [0, 0]


@pytest.mark.parametrize("dtype", [BF16, FP16])
@pytest.mark.parametrize("width", [1152, 4096, 7168, 12288])
@pytest.mark.parametrize("tokens", BATCHES)
def test_rmsnorm_fp8_has_the_bits_of_sglangs_two_launches(tokens, width, dtype):
    pytest.importorskip("sgl_kernel")
    x, residual = activations(tokens, width, dtype=dtype), activations(tokens, width, dtype=dtype)
    weight = torch.randn(width, device="cuda").to(dtype)
    ours, theirs, summed, out = outputs(tokens, width), outputs(tokens, width), residual.clone(), torch.empty_like(x)
    kjit.rmsnorm_fp8(x, weight, *ours, residual=summed, out=out, nan_as=nan_as(dtype))
    original("fused_add_rmsnorm")(x, residual, weight, 1e-6)
    original(QUANTIZE)(x, *theirs)
    assert differing((*ours, summed, out), (*theirs, residual, x)) == [0, 0, 0, 0]


@pytest.mark.parametrize(("nope", "rope", "dtype"), [(512, 64, BF16), (512, 64, torch.uint8), (528, 128, torch.uint8)])
@pytest.mark.parametrize("is_paged", [False, True])
def test_the_mla_store(nope, rope, dtype, is_paged):
    rows = torch.randint(255, (1000, 1, nope + rope), device="cuda").to(dtype)
    slots = torch.randperm(1024, device="cuda")[:1000]
    slots[::7] = 0
    pools = [rows.new_ones(64, 2, 16, 1, nope + rope) for _ in range(2)]
    for function, pool in zip((current("set_mla_kv_buffer"), original("set_mla_kv_buffer")), pools, strict=True):
        function(pool[:, 1] if is_paged else pool.view(-1, 1, nope + rope), slots, *rows.split([nope, rope], -1))
    assert torch.equal(*pools)
    assert kjit.sglang.status()["set_mla_kv_buffer"].served == 1
