"""The reference for norm and RoPE, and the check made with it."""

from functools import partial

import pytest

pytest.importorskip("torch")

import torch

from bench.libraries import load
from bench.ops.qknorm_rope import RopeCase, norm_rope
from bench.trial import Budget

CPU = Budget(device="cpu", max_sets=2)
PLAIN = load("torch")


@pytest.mark.parametrize(("is_neox", "expected"), [(True, [-3, 2, 1, 4, 5, 6]), (False, [-2, 1, 3, 4, 5, 6])])
def test_a_quarter_turn_of_the_first_pair_leaves_the_rest_as_normalized(is_neox, expected):
    x, weight = torch.full((1, 1, 6), 7.0), torch.arange(1.0, 7.0)
    cos_sin = torch.tensor([[0, 1, 1, 0]], dtype=torch.float64)
    assert norm_rope(x, weight, cos_sin, is_neox).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("fused_qkv", [False, True])
def test_one_rounding_passes_and_the_other_style_does_not(fused_qkv):
    trial = RopeCase(64, 32, True, 4, 2, tokens=3, fused_qkv=fused_qkv).trial(CPU)
    launch = trial.launches(PLAIN)[0]
    assert trial.count_wrong(partial(launch, is_neox=False), PLAIN) > 100
    assert trial.count_wrong(launch, PLAIN) == 0


def test_touching_v_is_wrong():
    trial = RopeCase(64, 64, True, 4, 2, fused_qkv=True).trial(CPU)

    def overrun():
        trial.launches(PLAIN)[0]()
        trial.v[0, 0, 0, 0] = 100

    assert trial.count_wrong(overrun, PLAIN) == 1
