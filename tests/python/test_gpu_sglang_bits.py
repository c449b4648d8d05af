"""Each hooked function against SGLang's own kernel, bit for bit, on millions of elements.

Another order of sums changes a few results in a million. Any NaN counts as any other.
"""

import contextlib
import itertools
import os
import shutil
import sys
from functools import partial

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)
if not (shutil.which("nvcc") and shutil.which("ninja")):
    pytest.skip("SGLang's own kernels need nvcc and ninja", allow_module_level=True)
with contextlib.suppress(ImportError):
    import sgl_kernel  # noqa: F401

from sglang_rig import (
    AOT_NORMS,
    activation,
    clamp,
    current,
    diffusion,
    field_copy,
    norm,
    original,
    rope,
    sampling,
    undoing_hooks,
)

import kjit.sglang

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
DTYPES = (BF16, FP16)
HEAD_DIMS = (64, 128, 256)
TOKENS, HEADS, KV_HEADS = 4099, 12, 4

# Each is a build of SGLang's, so not every combination is here.
ROPES = [(64, True, FP16), (64, False, BF16), (128, True, BF16), (128, False, FP16), (256, True, BF16)]
DIFFUSION = [
    # head_dim, rope_dim, is_neox, dtype, the table's dtype, round_norm_before_rope
    (128, 128, False, BF16, FP32, False),
    (128, 128, True, BF16, FP32, False),
    (128, 128, False, BF16, FP32, True),
    (128, 96, True, BF16, BF16, True),
    (128, 128, False, BF16, BF16, False),
    (64, 64, True, FP16, FP16, True),
    (64, 32, False, FP16, FP16, False),
    (256, 128, True, FP16, FP32, True),
    (256, 256, False, BF16, FP32, False),
]


def cases(names, values):
    def label(case):
        return "-".join(str(value).removeprefix("torch.") for value in case)

    return pytest.mark.parametrize(names, [pytest.param(*case, id=label(case)) for case in values])


@pytest.fixture(scope="module", autouse=True)
def _built_and_installed():
    from sglang.kernels.jit.utils import parallel_compile

    parallel_compile(
        [
            *(partial(norm._jit_qknorm_module, *case) for case in itertools.product(HEAD_DIMS, DTYPES)),
            *(partial(rope._jit_fused_rope_module, is_neox, dim, dtype, dtype) for dim, is_neox, dtype in ROPES),
            *(partial(diffusion._jit_qknorm_rope_module, *case, False, False) for case in DIFFUSION),
            *(partial(activation.activation_module, dtype, fast_math=True) for dtype in DTYPES),
            *(partial(sampling._jit_argmax_module, dtype) for dtype in (*DTYPES, FP32)),
            *(partial(clamp._jit_clamp_position_module, dtype) for dtype in (torch.int32, torch.int64)),
            field_copy._jit_small_field_copy_module,
        ]
    )
    with undoing_hooks(), torch.no_grad():
        kjit.sglang.install()
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def randn(*shape, dtype):
    return torch.randn(shape, device="cuda").to(dtype)


def activations(*shape, dtype):
    """Rows of very different sizes, and at the start some with every kind of special value."""
    x = (torch.randn(shape, device="cuda") * randn(*shape[:-1], 1, dtype=FP32).mul(1.5).exp()).to(dtype)
    limits = torch.finfo(dtype)
    x[0], x[1] = 0.0, -0.0
    x[2] *= limits.tiny / 4
    x[3] = randn(*shape[1:], dtype=dtype) * limits.tiny**0.5
    for row, value in enumerate([limits.max, float("inf"), -float("inf"), float("nan")], start=4):
        x[row, ..., 5] = value
    return x


def differing(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    as_bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[ours.element_size()]
    return (ours.view(as_bits) != theirs.view(as_bits)) & ~(ours.isnan() & theirs.isnan())


def assert_same_bits(ours, theirs):
    reports = []
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        wrong = differing(a, b)
        if count := int(wrong.sum()):
            rows = wrong.reshape(len(wrong), -1).any(1).nonzero().flatten()
            first = [(place, a[tuple(place)].item(), b[tuple(place)].item()) for place in wrong.nonzero()[:3].tolist()]
            where = f"in {len(rows)} rows, from {rows[:10].tolist()}; (place, kjit, SGLang) = {first}"
            reports.append(f"tensor {index}: {count} of {a.numel()} elements differ, {where}")
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


def compare(name, run, *tensors):
    """`run(function, *tensors)` gives results, or writes them in place. Each side has its own copies."""
    served = kjit.sglang.status()[name].served
    outcomes = []
    for function in (current(name), original(name)):
        copies = [tensor.clone() for tensor in tensors]
        result = run(function, *copies)
        outcomes.append(copies if result is None else [*copies, result])
    assert kjit.sglang.status()[name].served == served + 1, kjit.sglang.status()[name]
    assert_same_bits(*outcomes)


def packed(head_dim, dtype):
    return activations(TOKENS, HEADS + 2 * KV_HEADS, head_dim, dtype=dtype)


def split(qkv):
    return qkv.split([HEADS, KV_HEADS, KV_HEADS], dim=1)


def table_and_positions(rope_dim, dtype=FP32, index_dtype=torch.int64):
    angles = 100 * torch.rand(5000, rope_dim // 2, device="cuda")
    positions = torch.randint(5000, (TOKENS,), device="cuda", dtype=index_dtype)
    angles[0], positions[:16:2] = 0, 0  # a sine of exactly 0 shows how signed zeros and infinities are multiplied
    return torch.cat([angles.cos(), angles.sin()], dim=1).to(dtype), positions


def empty_caches(head_dim, dtype):
    return torch.zeros(2, TOKENS + 9, KV_HEADS * head_dim, dtype=dtype, device="cuda")


@cases("head_dim, dtype", itertools.product(HEAD_DIMS, DTYPES))
def test_qknorm(head_dim, dtype):
    weights = randn(2, head_dim, dtype=dtype)
    compare("fused_inplace_qknorm", lambda f, qkv: f(*split(qkv)[:2], *weights, 1e-6), packed(head_dim, dtype))


@pytest.mark.parametrize("heads_per_rope", [1, 2])
@cases("rope_dim, is_neox, dtype", ROPES)
def test_rope(rope_dim, is_neox, dtype, heads_per_rope):
    table, positions = table_and_positions(rope_dim, index_dtype=torch.int64 if is_neox else torch.int32)

    def run(function, qkv):
        function(*(x[..., :rope_dim] for x in split(qkv)[:2]), table, positions, is_neox=is_neox)

    compare("apply_rope_inplace", run, packed(heads_per_rope * rope_dim, dtype))


@cases("head_dim, is_neox, dtype", ROPES)
def test_rope_with_a_store(head_dim, is_neox, dtype):
    table, positions = table_and_positions(head_dim)
    slots = torch.randperm(TOKENS, device="cuda")  # slot 0 among them, which this function writes

    def run(function, qkv, caches):
        q, k, v = split(qkv)
        function(q, k, v.flatten(1), *caches, table, positions, slots, is_neox=is_neox)

    compare("apply_rope_inplace_with_kvcache", run, packed(head_dim, dtype), empty_caches(head_dim, dtype))


@cases("kv_dtype, scale", [(None, None), *itertools.product([torch.float8_e4m3fn, torch.float8_e5m2], [None, 0.3])])
@pytest.mark.parametrize("norm_kind", ["rms", "none"])
@cases("head_dim, is_neox, dtype", ROPES)
def test_the_one_launch_against_sglangs_steps(head_dim, is_neox, dtype, norm_kind, kv_dtype, scale):
    kv_dtype = kv_dtype or dtype
    table, positions = table_and_positions(head_dim)
    slots = torch.randperm(TOKENS, device="cuda") + 1
    weights = randn(2, head_dim, dtype=dtype).unbind() if norm_kind == "rms" else (None, None)
    scale = scale and torch.tensor(scale, device="cuda")
    ours = packed(head_dim, dtype)
    theirs = ours.clone()
    our_caches, their_caches = (empty_caches(head_dim, dtype if kv_dtype == dtype else torch.uint8) for _ in range(2))

    scales = {} if scale is None else {"k_scale": scale, "v_scale": scale}
    kjit.fused_qknorm_rope_store(
        *split(ours), *weights, table, positions, *our_caches, slots,
        is_neox=is_neox, norm=norm_kind, kv_dtype=kv_dtype, arithmetic="sglang", **scales,
    )  # fmt: skip
    q, k, v = split(theirs)
    if norm_kind == "rms":
        original("fused_inplace_qknorm")(q, k, *weights, 1e-6)
    original("apply_rope_inplace")(q, k, table, positions, is_neox=is_neox)
    for cache, x in zip(their_caches, (k, v), strict=True):
        cache[slots] = (x if scale is None else x.clone().div_(scale)).to(kv_dtype).flatten(1).view(cache.dtype)
    assert_same_bits([ours, *our_caches.view(kv_dtype).float()], [theirs, *their_caches.view(kv_dtype).float()])


@cases("head_dim, rope_dim, is_neox, dtype, table_dtype, rounded", DIFFUSION)
def test_diffusion_norm_and_rope(head_dim, rope_dim, is_neox, dtype, table_dtype, rounded):
    table, positions = table_and_positions(rope_dim, table_dtype)
    weights = randn(2, head_dim, dtype=dtype)

    def run(function, qkv):
        function(*split(qkv)[:2], *weights, table, positions, is_neox=is_neox, round_norm_before_rope=rounded)

    compare("fused_inplace_qknorm_rope", run, packed(head_dim, dtype))


@cases("kind, dtype", itertools.product(["silu", "gelu", "gelu_tanh"], DTYPES))
def test_activation_of_every_gate_value(kind, dtype):
    gates = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16, device="cuda").view(dtype).view(64, 1024).repeat(64, 1)
    x = torch.cat([gates, activations(*gates.shape, dtype=dtype)], dim=1)
    compare("run_activation", lambda function, x: function(kind, x, None), x)


@cases("tokens, width", [(8, 16), (33, 2880), (1031, 14336)])
def test_activation_of_other_shapes(tokens, width):
    x = activations(tokens, 2, 2 * width, dtype=BF16)
    compare("run_activation", lambda function, x: function("silu", x, None), x)


@pytest.mark.skipif("sgl_kernel" not in sys.modules, reason="needs sglang-kernel")
@cases("width, dtype", itertools.product([64, 128, 256, 896, 1024, 1152, 2880, 4096, 5120, 16384], DTYPES))
@pytest.mark.parametrize("name", AOT_NORMS)
def test_norm_against_sgl_kernels_own(name, width, dtype, monkeypatch):
    monkeypatch.setattr("sgl_kernel.elementwise._has_flashinfer", False)
    monkeypatch.setenv("KJIT_SGLANG_FAST", "1")  # so that a difference is counted here, and not avoided by the hook
    weight = randn(width, dtype=dtype)
    for rows in ((1 << 23) // width, 9):
        inputs = [activations(rows, width, dtype=dtype) for _ in range(1 + ("add" in name))]
        compare(name, lambda function, *inputs: function(*inputs, weight, 1e-6), *inputs)


@cases("rows, vocabulary", [(8, 16), (9, 32000), (32, 151936), (300, 262144)])
@cases("dtype, index_dtype", [(FP32, torch.int64), (BF16, torch.int32), (FP16, torch.int64)])
def test_argmax(dtype, index_dtype, rows, vocabulary):
    logits = randn(rows, vocabulary, dtype=dtype)
    logits[0], logits[1], logits[2] = 1.0, -float("inf"), float("nan")
    logits[3, ::3] = float("nan")
    logits[4, 7::5] = float("inf")
    logits[5] = -1.0
    logits[5, 3], logits[5, -1] = -0.0, 0.0
    logits[6, :9], logits[6, 9:] = float("nan"), -float("inf")
    compare("argmax", lambda function, logits: function(logits, index_dtype=index_dtype), logits)


@cases("count, dtype", itertools.product([1, 33, 5000], [torch.int32, torch.int64]))
def test_clamp_position(count, dtype):
    lengths = torch.randint(-2, 9, (count,), dtype=dtype, device="cuda")
    compare("clamp_position_cuda", lambda function, lengths: function(lengths), lengths)


def test_field_copy():
    def make(dtype, *shape):
        return torch.randint(-100, 100, shape, device="cuda").to(dtype)

    pairs = [
        (make(torch.int64, 33), make(torch.int32, 33)),
        (make(torch.int32, 7), make(torch.int64, 7) << 20),
        (make(torch.int8, 5, 9), make(torch.int8, 5, 12)[:, 1:10]),
        (make(BF16, 3, 2048), make(BF16, 3, 2048)),
        (make(FP32, 64), make(FP32, 128)[::2]),
        (make(torch.int64, 0), make(torch.int64, 0)),
        (make(torch.int64, 4), make(torch.int64, 4).cpu().pin_memory()),
    ]

    def run(function, *targets):
        fields = field_copy._describe(targets, [source for _, source in pairs], allow_pinned_src=True)
        assert function(targets[0], torch.tensor(fields))

    compare("small_field_copy", run, *(target for target, _ in pairs))
