"""The scores for top-k, and the count of wrong picks."""

import pytest

pytest.importorskip("torch")

import torch

from bench.libraries import Library, load
from bench.ops import scores
from bench.ops.topk import TopkCase
from bench.trial import Budget

CPU = Budget(device="cpu", max_sets=2)
KJIT, PEER, PLAIN = Library("kjit", None), Library("sglang", None), load("torch")


def count_wrong(library, picks, length=100):
    """With k = 3 on a row that is 9 at position 70, 5 at 1, 2 and 3, and 0 elsewhere."""
    trial = TopkCase(2, k=3, rows=1, length=100).trial(CPU)
    trial.lengths.fill_(length)
    trial.scores.zero_()
    trial.scores[0, 0, [70, 1, 2, 3]] = torch.tensor([9.0, 5, 5, 5])
    trial.page_tables[0, 0] = torch.tensor([1, 0])
    slots = [p if p < 0 or p >= 128 else (p + 64) % 128 for p in picks]
    return trial.count_wrong(lambda: trial.out[0, 0].copy_(torch.tensor(slots)), library)


@pytest.mark.parametrize(
    ("picks", "ours", "theirs"),
    [
        ([2, 70, 1], 0, 0),
        ([70, 1, 3], 1, 0),  # a tie goes to the higher position
        ([1, 2, 3], 1, 1),  # ties crowd out the best
        ([70, 1, 50], 1, 1),
        ([70, 70, 70], 2, 2),
        ([70, -1, 5000], 2, 2),
        ([70, 1, 110], 1, 1),  # mapped, but past the row's end
    ],
)
def test_wrong_picks_are_counted_and_only_kjit_is_held_to_the_tie_rule(picks, ours, theirs):
    assert count_wrong(KJIT, picks) == ours
    assert count_wrong(PEER, picks) == theirs


def test_a_short_row_must_be_padded():
    assert count_wrong(KJIT, [0, 1, -1], length=2) == 0
    assert count_wrong(KJIT, [0, 1, 2], length=2) == 1


@pytest.mark.parametrize(
    "shape", [*({"scores": name} for name in scores.GENERATORS), {"ragged": True}, {"skewed": True}, {"width": 4096}]
)
def test_pytorchs_topk_passes_on_every_kind_of_row(shape):
    trial = TopkCase(2, k=128, rows=16, length=500, **shape).trial(CPU)
    assert trial.count_wrong(trial.launches(PLAIN)[0], PLAIN) == 0
    assert trial.count_wrong(lambda: None, PLAIN) == 16 * 128


def test_a_skewed_batch_has_one_long_row_and_only_that_is_counted_as_read():
    trial = TopkCase(2, k=8, rows=16, length=50000, skewed=True).trial(CPU)
    *rest, longest = sorted(trial.lengths.tolist())
    assert longest == 50000
    assert 1 <= rest[0] < rest[-1] <= 4096
    assert trial.read_bytes == 4 * (longest + sum(rest))


def test_relu_rows_have_fewer_positives_than_k():
    positives = (scores.relu((8, 16384), 512, "cpu") > 0).sum(1)
    assert positives.min() > 0
    assert positives.max() < 512
