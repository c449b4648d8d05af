"""SGLang's stores, diffusion RoPE and top-k on a real GPU, hooked and not, against plain PyTorch."""

import os
import shutil

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

from sglang_rig import TARGETS, current, kvcache, original, topk, undoing_hooks

import kjit.sglang

PAGE = 64


@pytest.fixture(autouse=True)
def _installed():
    torch.manual_seed(0)
    with undoing_hooks(), torch.no_grad():
        assert all(found.active for found in kjit.sglang.install().values())
        yield


def needs_nvcc():
    if not (shutil.which("nvcc") and shutil.which("ninja")):
        pytest.skip("SGLang's own kernels need nvcc and ninja")


@pytest.fixture(params=["kjit", "sglang"])
def function(request, monkeypatch):
    """Both sides are held to the same expectation. kjit's side fails if a call goes on to SGLang."""
    if request.param == "sglang":
        needs_nvcc()
        yield original
        return
    for module, _ in TARGETS.values():
        monkeypatch.setattr(module, "load_jit", None)
    yield current
    assert set(kjit.sglang.status().values()) == {(True, "")}


def randn(*shape):
    return torch.randn(shape, device="cuda").bfloat16()


def stored(rows, cache, slots):
    return cache.index_put((slots,), rows)


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
def test_store_cache_skips_slot_0(function, index_dtype):
    k, v = randn(9, 3, 1024)[:, 1:].unbind(1)
    caches = randn(40, 1024), randn(40, 1024)
    slots = torch.tensor([5, 39, 1, 17, 22, 8, 30, 0, 0], device="cuda")
    expected = [stored(rows[:7], cache, slots[:7]) for rows, cache in zip((k, v), caches, strict=True)]
    assert function("can_use_store_cache")(2048, 2048)
    function("store_cache")(k, v, *caches, slots.to(index_dtype), row_bytes=2048, v_row_bytes=2048, size_limit=40)
    assert all(map(torch.equal, caches, expected))


@pytest.mark.parametrize("has_idx_v", [False, True])
def test_store_kv_index_writes_every_slot(function, has_idx_v):
    widths = [512, 512, 128, 128][: 3 + has_idx_v]
    rows, caches = [randn(4, width) for width in widths], [randn(40, width) for width in widths]
    slots = torch.tensor([5, 0, 39, 17], device="cuda")
    expected = [stored(*pair, slots) for pair in zip(rows, caches, strict=True)]
    idx_v = (rows[3], caches[3]) if has_idx_v else (None, None)
    function("store_kv_index")(
        *rows[:2], *caches[:2], rows[2], caches[2], *idx_v, slots, num_kv_heads=4, head_bytes=256
    )
    assert all(map(torch.equal, caches, expected))


def rope_call():
    q, k = randn(50, 12, 128).split([8, 2, 2], dim=1)[:2]
    angles = 100 * torch.rand(200, 64, device="cuda")
    table = torch.cat([angles.cos(), angles.sin()], dim=1)
    return q, k, 1 + randn(128) / 4, 1 + randn(128) / 4, table, torch.randint(200, (50,), device="cuda")


def normalized(x, weight):
    return torch.nn.functional.rms_norm(x.double(), [128], weight.double(), 1e-6)


def rotated(x, cos_sin):
    """In the dtype of the arguments, NeoX style."""
    (a, b), (cos, sin) = x.chunk(2, -1), cos_sin[:, None].chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def test_rope_is_one_rounding_from_float64(function):
    q, k, q_weight, k_weight, table, positions = rope_call()
    expected = [rotated(normalized(x, w), table[positions].double()) for x, w in ((q, q_weight), (k, k_weight))]
    assert function("can_use_fused_inplace_qknorm_rope")(128, 128, True, torch.bfloat16)
    function("fused_inplace_qknorm_rope")(q, k, q_weight, k_weight, table, positions, is_neox=True)
    torch.testing.assert_close([q.double(), k.double()], expected, rtol=2**-8, atol=1e-4)


def test_rounded_rope_has_the_bits_of_separate_ops(function):
    q, k, q_weight, k_weight, table, positions = rope_call()
    table = table.bfloat16()
    expected = rotated(normalized(q, q_weight).bfloat16(), table[positions])
    function("fused_inplace_qknorm_rope")(
        q, k, q_weight, k_weight, table, positions, is_neox=True, round_norm_before_rope=True
    )
    # An fp32 norm is within a few 2^-23 of the true one, so it rounds the other way once in thousands. Rounding in
    # other places would change far more elements.
    assert (q != expected).float().mean() < 0.002


class Rows:
    """Scores that are distinct within a row, so that there is one right answer."""

    def __init__(self, lengths, k=512):
        rows, width = len(lengths), max(lengths)
        self.scores = torch.rand(rows, width, device="cuda").argsort().float() / width
        self.lengths = torch.tensor(lengths, dtype=torch.int32, device="cuda")
        self.tables = torch.rand(rows, width // PAGE, device="cuda").argsort().int()
        self.out, self.raw = (torch.full((rows, k), -2, dtype=torch.int32, device="cuda") for _ in range(2))
        self.paged = (self.scores, self.lengths, self.tables, self.out, PAGE)

    def check(self, out, paged):
        for row, length in enumerate(self.lengths.tolist()):
            count = min(length, out.shape[1])
            best = self.scores[row, :length].topk(count).indices
            expected = self.tables[row, best // PAGE] * PAGE + best % PAGE if paged else best
            assert sorted(out[row, :count].tolist()) == sorted(expected.tolist()), row
            assert out[row, count:].eq(-1).all(), row


LENGTHS = [0, 300, 512, 513, 4096, 20000, 131072]


def test_topk_v1_selects_the_best(function):
    rows = Rows(LENGTHS[:5])
    function("topk_transform_paged")(*rows.paged, rows.raw)
    rows.check(rows.out, paged=True)
    rows.check(rows.raw, paged=False)


@pytest.mark.parametrize("lengths", [LENGTHS, LENGTHS * 10], ids=["few", "many"])
def test_topk_v2_selects_the_best(function, lengths):
    rows = Rows(lengths, k=2048)
    plan = function("plan_topk_v2")(rows.lengths).clone()
    assert (plan.shape, plan.dtype) == ((len(lengths) + 1, 2), torch.int32)
    function("topk_transform_paged_v2")(*rows.paged, plan)
    rows.check(rows.out, paged=True)
    function("topk_transform_paged_v2")(rows.scores, rows.lengths, None, rows.raw, 1, plan)
    rows.check(rows.raw, paged=False)


def test_deterministic_topk_gives_ties_to_the_lowest_positions():
    rows = Rows([20000, 4096])
    rows.scores.zero_()
    plan = topk.plan_topk_v2(rows.lengths)
    topk.topk_transform_paged_v2(*rows.paged, plan, rows.raw, deterministic=True, trigger_at_entry=True)
    assert rows.raw.sort().values.tolist() == [list(range(512))] * 2


def test_a_graph_replays_with_new_lengths_and_a_plan_copied_in_place():
    rows = Rows(LENGTHS)
    plan = topk.plan_topk_v2(rows.lengths)
    k, caches, slots = randn(2, 1024), randn(2, 8, 1024), torch.tensor([3, 0], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kvcache.store_cache(k, k, *caches, slots)
        topk.topk_transform_paged_v2(rows.scores, rows.lengths, None, rows.raw, 1, plan)
    rows.lengths.copy_(rows.lengths.flip(0))
    plan.copy_(topk.plan_topk_v2(rows.lengths))
    graph.replay()
    rows.check(rows.raw, paged=False)
    assert torch.equal(caches[1, 3], k[0])


@pytest.mark.parametrize("lengths", [LENGTHS, LENGTHS * 10], ids=["few", "many"])
def test_a_topk_call_that_goes_on_to_sglang_is_right(lengths, monkeypatch):
    def refuse(*_, **__):
        raise kjit.UnsupportedError("refused")

    needs_nvcc()
    rows = Rows(lengths)
    plan = topk.plan_topk_v2(rows.lengths)
    monkeypatch.setattr(kjit._ops, "topk_transform_512_v2", refuse)
    topk.topk_transform_paged_v2(*rows.paged, plan)
    rows.check(rows.out, paged=True)


@pytest.mark.parametrize("lengths", [LENGTHS, LENGTHS * 10], ids=["few", "many"])
def test_sglangs_kernel_understands_kjits_plan(lengths):
    """A kernel plugin of SGLang's is handed the step's plan, and may use it without passing through a hook."""
    needs_nvcc()
    rows = Rows(lengths)
    original("topk_transform_paged_v2")(*rows.paged, topk.plan_topk_v2(rows.lengths).clone())
    rows.check(rows.out, paged=True)
