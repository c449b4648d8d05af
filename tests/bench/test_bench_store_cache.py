"""The rotation through inputs, and the check of a store's output."""

import pytest

pytest.importorskip("torch")

from bench.libraries import Library, UnsupportedError, load
from bench.ops.store_cache import StoreCase
from bench.timing import launch_count
from bench.trial import GIB, MIB, Budget

CPU = Budget(device="cpu", max_sets=3, cache_bytes=MIB)
PLAIN = load("torch")


@pytest.mark.parametrize(("read", "held", "sets"), [(512, 0, 128), (100 * MIB, 0, 3), (9 * GIB, 0, 1), (512, GIB, 8)])
def test_inputs_rotate_through_128_sets_or_256_mib(read, held, sets):
    assert Budget().sets(read, held) == sets


@pytest.mark.parametrize(("sets", "count"), [(1, 32), (3, 33), (128, 128)])
def test_a_graph_has_32_launches_or_more_in_whole_turns(sets, count):
    assert launch_count(sets) == count


def test_slots_are_distinct_and_avoid_the_padding_slot():
    slots = StoreCase(8192, 100).trial(CPU).caches.slots.flatten().tolist()
    assert len(set(slots)) == 300
    assert 0 not in slots


def test_a_store_that_does_nothing_is_wrong_even_after_one_that_worked():
    trial = StoreCase(256, 5).trial(CPU)
    trial.inputs.fill_(1)
    assert trial.count_wrong(trial.launches(PLAIN)[0], PLAIN) == 0
    trial.launches(PLAIN)[0]()
    assert trial.count_wrong(lambda: None, PLAIN) == 2 * 5 * 128


def test_a_stray_write_is_counted():
    trial = StoreCase(256, 5).trial(CPU)

    def stray():
        trial.launches(PLAIN)[0]()
        trial.caches.tensors[1][0, 7] = 1

    assert trial.count_wrong(stray, PLAIN) == 1


def test_a_library_without_the_op_is_told_apart_from_a_failure():
    with pytest.raises(UnsupportedError, match="has no store_cache"):
        StoreCase(256, 1).trial(CPU).launches(Library("kjit", object()))
