"""The check of the fused op's output."""

import pytest

pytest.importorskip("torch")

from bench.libraries import load
from bench.ops.qknorm_rope import plain_norm_rope
from bench.ops.qknorm_rope_store import RopeStoreCase
from bench.ops.store_cache import plain_store
from bench.trial import MIB, Budget

PLAIN = load("torch")


def test_storing_k_before_it_is_rotated_is_wrong():
    case = RopeStoreCase(64, 64, True, 4, 2, tokens=3)
    trial = case.trial(Budget(device="cpu", max_sets=2, cache_bytes=MIB))

    def out_of_order():
        plain_store(*trial.store_arguments[0])
        plain_norm_rope(*trial.arguments[0], is_neox=True)

    assert trial.count_wrong(out_of_order, PLAIN) > 100
    assert trial.count_wrong(trial.launches(PLAIN)[0], PLAIN) == 0
