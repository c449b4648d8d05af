"""The scores for top-k, and the picks that the benchmark expects."""

import pytest

pytest.importorskip("torch")

import torch

from bench.ops import scores
from bench.ops.topk import PrefillCase, TopkCase, best_slots
from bench.trial import Budget

CPU = Budget(device="cpu", max_sets=2)


@pytest.mark.parametrize(("length", "slots"), [(100, [6, 65, 66]), (70, [65, 66, 67]), (2, [65, 64, -1])])
def test_ties_go_to_the_earliest_and_short_rows_are_padded(length, slots):
    row = torch.zeros(1, 100)
    row[0, [70, 1, 2, 3]] = torch.tensor([9.0, 5, 5, 5])
    swapped_pages = torch.tensor([[1, 0]], dtype=torch.int32)
    assert best_slots(row, torch.tensor([length]), swapped_pages, 3).tolist() == [slots]


@pytest.mark.parametrize(
    "shape",
    [
        *({"scores": name} for name in scores.GENERATORS),
        {"ragged": True},
        {"skewed": True},
        {"median": 200},
        {"width": 4096},
    ],
)
def test_picks_may_come_in_any_order_but_none_may_be_missing(shape):
    trial = TopkCase(2, k=128, length=500, tokens=16, **shape).trial(CPU)
    expected = trial.expected()
    assert trial.count_wrong(expected) == 16 * 128
    trial.written[0].copy_(expected[0].flip(1))
    assert trial.count_wrong(expected) == 0


def test_a_prefill_row_picks_within_its_own_prompt():
    [picks] = PrefillCase(k=8, length=100, packed=False, tokens=4).trial(CPU).expected()
    for row, (start, length) in zip(picks, [(0, 96), (0, 97), (97, 96), (97, 97)], strict=True):
        assert start <= row.min() < row.max() < start + length


def test_a_skewed_batch_has_one_long_row():
    *rest, longest = sorted(TopkCase(2, k=8, length=50000, tokens=16, skewed=True).lengths("cpu").tolist())
    assert longest == 50000
    assert 1 <= rest[0] < rest[-1] <= 4096


def test_relu_rows_have_fewer_positives_than_k():
    positives = (scores.relu((8, 16384), 512, "cpu") > 0).sum(1)
    assert positives.min() > 0
    assert positives.max() < 512
