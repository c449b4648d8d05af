"""The check of store_kv_index's output."""

import pytest

pytest.importorskip("torch")

from bench.libraries import load
from bench.ops.store_kv_index import IndexCase
from bench.trial import MIB, Budget

PLAIN = load("torch")


@pytest.mark.parametrize(("has_idx_v", "heads"), [(False, 9), (True, 10)])
def test_every_head_is_checked(has_idx_v, heads):
    trial = IndexCase(4, has_idx_v, 3).trial(Budget(device="cpu", max_sets=2, cache_bytes=MIB))
    assert trial.count_wrong(trial.launches(PLAIN)[0], PLAIN) == 0
    trial.inputs.fill_(1)
    assert trial.count_wrong(lambda: None, PLAIN) == 3 * heads * 128
