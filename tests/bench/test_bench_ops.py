"""Each op's cases and tensors. No kernel is built or run."""

from dataclasses import replace
from unittest.mock import Mock, create_autospec

import pytest

pytest.importorskip("torch")

import torch

from bench import gemms
from bench.ops import OPS
from bench.ops.attention import NormRopeStore
from bench.trial import MIB, Budget

CPU = Budget(device="cpu", max_sets=2, cache_bytes=MIB)

CASES = [
    pytest.param(replace(cases[0].smallest(), tokens=3), id=f"{op.name} {group}")
    for op in OPS.values()
    for group, cases in op.groups.items()
    if cases and not (op.name.startswith("topk_v") and group != "grid")
]


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_no_two_cases_share_a_cell(op):
    for cases in op.groups.values():
        assert len({case.label for case in cases}) == len(cases)


@pytest.mark.parametrize("case", CASES)
def test_the_gemm_writes_the_memory_that_the_op_reads(case, monkeypatch):
    monkeypatch.setattr(gemms, "_weights", lambda _: torch.ones(1 << 23, dtype=torch.bfloat16).expand(32, 2, -1))
    trial = case.trial(CPU)
    launch = trial.kjit(Mock(), 1)
    inputs = getattr(launch, "args", ())[:1]
    before = [x.clone() for x in inputs]
    layer = gemms.layers(trial)[1]
    for call in (*layer.before, *layer.after, *layer.after_nothing):
        call()
    assert any(not torch.equal(*pair) for pair in zip(inputs, before, strict=True)) == (trial.source is not None)


@pytest.fixture(scope="module")
def kjit_signatures():
    kjit = pytest.importorskip("kjit")
    return create_autospec(kjit)


@pytest.mark.parametrize("case", CASES)
def test_kjit_takes_the_arguments_that_it_is_timed_with(case, kjit_signatures):
    calls = len(kjit_signatures.mock_calls)
    case.trial(CPU).kjit(kjit_signatures, 0)()
    assert len(kjit_signatures.mock_calls) > calls


def test_the_fused_ops_limit_has_its_traffic():
    [[negation, _]] = NormRopeStore(128, 32, 8, tokens=3).trial(CPU).limits()
    read, written = 32 + 8 + 8, 32 + 8 + 8 + 8
    assert 2 * negation.__self__.numel() == 3 * 128 * (read + written)
