"""DeepSeek's decode and prefill top-k on a real GPU, through SGLang's own callers, with its compiler taken away."""

import importlib.util
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
if os.environ.get("KJIT_TEST_FAKE_CUDA") or not torch.cuda.is_available():
    pytest.skip("needs a GPU and its real driver", allow_module_level=True)

from sglang_rig import deep_select, topk, undoing_hooks

import kjit.sglang
from kjit.sglang import _topk

PAGE = 64


@pytest.fixture(autouse=True)
def _nothing_is_built(monkeypatch):
    def build(*args, **_):
        pytest.fail(f"SGLang was asked for a top-k module: {args}")

    for loader in ("_jit_topk_v1_module", "_jit_topk_v2_module", "_jit_topk_bf16_small_module"):
        monkeypatch.setattr(topk, loader, build)
    monkeypatch.setattr(deep_select, "_precompile", build)
    context = SimpleNamespace(get_exec=None, get_spec=None, get_parallel=lambda: SimpleNamespace(dcp_enabled=False))
    monkeypatch.setitem(sys.modules, "sglang.srt.runtime_context", context)
    torch.manual_seed(0)
    with undoing_hooks(), torch.no_grad():
        kjit.sglang.install()
        _topk.prepare([SimpleNamespace(index_topk=2048)])
        yield
        assert set(kjit.sglang.status().values()) == {(True, "")}


@pytest.fixture
def backend():
    """The module that V3.2's indexer calls. Its package would import the whole server."""
    path = Path(sys.modules["sglang.srt"].__path__[0], "layers/attention/dsa/dsa_topk_backend.py")
    spec = importlib.util.spec_from_file_location("dsa_topk_backend", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def ints(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def tables_for(count, width):
    return torch.rand(count, -(-width // PAGE), device="cuda").argsort().int()


def through(tables, page=PAGE):
    return lambda row, positions: tables[row, positions // page] * page + positions % page


def check(out, scores, lengths, translate, starts=None):
    for row, length in enumerate(lengths.tolist()):
        start = 0 if starts is None else int(starts[row])
        best = scores[row, start : start + length].sort(stable=True, descending=True).indices[: out.shape[1]]
        assert sorted(out[row, : len(best)].tolist()) == sorted(translate(row, best).tolist()), row
        assert out[row, len(best) :].eq(-1).all(), row


@pytest.mark.parametrize("copies", [1, 12])
def test_v32_decode(backend, copies):
    lengths = ints([0, 300, 2049, 9000, 70001, 163840] * copies)
    scores, tables = torch.randn(len(lengths), 163840, device="cuda"), tables_for(len(lengths), 163840)
    metadata = SimpleNamespace(real_page_table=tables, page_size=PAGE, topk_v2_plan=topk.plan_topk_v2(lengths))
    method = backend.TopkTransformMethod.PAGED
    out = backend.DSATopKBackend.SGL_KERNEL.topk_transform(scores, lengths, 2048, method, metadata)
    check(out, scores, lengths, through(tables))


@pytest.mark.parametrize("method", ["RAGGED", "PAGED"])
def test_v32_prefill_which_leaves_the_scores_as_they_were(backend, method):
    prompts, tokens = [2101, 40002, 5003], 100
    requests = ints([request for request in range(len(prompts)) for _ in range(tokens)])
    starts = ints([sum(prompts[:request]) for request in range(len(prompts))])[requests]
    lengths = ints([prompt - back for prompt in prompts for back in reversed(range(tokens))])
    scores, tables = torch.randn(len(lengths), 47108, device="cuda"), tables_for(len(prompts), max(prompts))
    before = scores.clone()
    metadata = SimpleNamespace(
        real_page_table=tables, page_size=PAGE, token_to_batch_idx=requests, prefill_cp_sharded=False
    )
    out = backend.DSATopKBackend.SGL_KERNEL.topk_transform(
        scores,
        lengths,
        2048,
        backend.TopkTransformMethod[method],
        metadata,
        topk_indices_offset=starts,
        row_starts=starts,
    )
    assert torch.equal(scores, before)
    translate = through(tables[requests]) if method == "PAGED" else lambda row, positions: positions + starts[row]
    check(out, scores, lengths, translate, starts)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_v4_positions_and_offsets(dtype):
    lengths, offsets = ints([0, 300, 513, 9000, 70001]), ints([5, 0, 77, 1000, 3])
    scores, out = torch.randn(5, 70016, device="cuda").to(dtype), ints([[-2] * 512] * 5)
    topk.topk_transform_paged_v2(scores, lengths, None, out, 1, topk.plan_topk_v2(lengths))
    check(out, scores, lengths, lambda _, positions: positions)
    topk.topk_transform_ragged_v2(scores, lengths, out_offsets=offsets, out_indices=out)
    check(out, scores, lengths, lambda row, positions: positions + offsets[row])


@pytest.mark.parametrize("k", [512, 4096])
def test_v4_deep_select(k):
    lengths, offsets = ints([0, 300, 4097, 9000, 70001]), ints([5, 0, 77, 1000, 3])
    scores, tables = torch.randn(5, 70016, device="cuda").bfloat16(), tables_for(5, 70016)
    out = deep_select.topk_page_transform(scores, k, page_table=tables, page_size=PAGE, end=lengths)
    check(out, scores, lengths, through(tables))
    values, same = deep_select.topk(
        scores, k, end=lengths, output_idx=out, output_idx_offset=offsets, idx_oob_fill_value=-1
    )
    assert (values, same.data_ptr()) == (None, out.data_ptr())
    check(out, scores, lengths, lambda row, positions: positions + offsets[row])


def test_v4_candidate_blocks():
    lengths, out = ints([0, 300, 513, 16384]), ints([[-2] * 512] * 4)
    scores, blocks = torch.randn(4, 16384, device="cuda").bfloat16(), tables_for(4, 2048 * PAGE)
    topk.topk_transform_sparse(scores, lengths, blocks, out)
    check(out, scores, lengths, through(blocks, page=8))
