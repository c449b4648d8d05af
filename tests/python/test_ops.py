"""Every op's arguments arrive under their own names."""

import ctypes as c
import struct
from fractions import Fraction

import pytest
from calls import calls
from stand_in import CPU, ExchangeArray, stream_of

import kjit

CALLS = calls(ExchangeArray)
CALLS["fused_qknorm_rope_store"]["kv_dtype"] = "fp8_e4m3"
TENSORS = [(op, name) for op, args in CALLS.items() for name in args if isinstance(args[name], ExchangeArray)]


def passed(driver):
    launch = driver.launches[-1]
    return c.string_at(launch.arguments, launch.argument_bytes)


@pytest.mark.parametrize("op", CALLS)
def test_every_tensor_reaches_the_kernel_on_the_current_stream(driver, op):
    getattr(kjit, op)(**CALLS[op])
    assert [launch.stream for launch in driver.launches] == [stream_of(0)]
    addresses = [CALLS[op][name].address for owner, name in TENSORS if owner == op]
    assert all(struct.pack("P", address) in passed(driver) for address in addresses)


@pytest.mark.parametrize(("op", "name"), TENSORS)
def test_a_bad_tensor_is_named(driver, op, name):
    known_as = "plan" if name == "metadata" or (op, name) == ("plan_topk_v2", "out") else name
    with pytest.raises(ValueError, match=f": {known_as} is on the host"):
        getattr(kjit, op)(**CALLS[op] | {name: ExchangeArray(1, device=(CPU, 0))})
    with pytest.raises(TypeError, match=f": {known_as} has type str"):
        getattr(kjit, op)(**CALLS[op] | {name: "text"})
    assert not driver.launches


@pytest.mark.parametrize(
    ("op", "names"),
    [
        ("store_kv_index", ["num_kv_heads", "head_bytes", "size_limit"]),
        ("fused_inplace_qknorm_rope", ["head_dim", "rope_dim"]),
        ("fused_qknorm_rope_store", ["head_dim", "rope_dim", "size_limit"]),
    ],
)
def test_a_stated_size_is_checked_under_its_name(driver, op, names):
    for name in names:
        with pytest.raises(ValueError, match=f": {name} is 48"):
            getattr(kjit, op)(**CALLS[op] | {name: 48})
    assert not driver.launches


def test_floats_reach_the_kernel(driver):
    kjit.fused_qknorm_rope_store(**CALLS["fused_qknorm_rope_store"], eps=0.0123)
    assert struct.pack("f", 0.0123) in passed(driver)
    assert struct.pack("Pf", 0, 0.375) in passed(driver)


@pytest.mark.parametrize(
    ("op", "names"),
    [("store_kv_index", ["idx_v", "idx_v_cache"]), ("topk_transform_512_v2", ["metadata", "out_raw_indices"])],
)
def test_optional_tensors_may_be_none(driver, op, names):
    getattr(kjit, op)(**CALLS[op] | dict.fromkeys(names))
    assert not any(struct.pack("P", CALLS[op][name].address) in passed(driver) for name in names)


@pytest.mark.parametrize(
    ("op", "options", "query", "key"),
    [
        ("store_kv_index", {}, "can_use_store_kv_index", (128,)),
        (
            "fused_inplace_qknorm_rope",
            {"is_neox": False, "round_norm_before_rope": True},
            "can_use_fused_inplace_qknorm_rope",
            (64, 32, False, "bf16", "fp32", True),
        ),
        (
            "fused_qknorm_rope_store",
            {"kv_dtype": "fp8_e5m2", "norm": "none", "q_weight": None, "k_weight": None},
            "can_use_fused_qknorm_rope_store",
            (64, 32, True, "bf16", "fp8_e5m2", "none"),
        ),
        ("topk_transform_512", {}, "can_use_topk", (512, 1)),
    ],
)
def test_a_query_builds_what_the_call_needs(driver, op, options, query, key):
    assert getattr(kjit, query)(*key)
    assert not getattr(kjit, query)(7, *key[1:])
    compiles = kjit.stats()["compiles"]
    getattr(kjit, op)(**CALLS[op] | options)
    assert (kjit.stats()["compiles"], len(driver.launches)) == (compiles, 1)


def test_a_query_says_no_to_a_dtype_that_kjit_lacks_and_raises_for_a_misspelt_name(caplog):
    for _ in range(2):
        assert not kjit.can_use_fused_qknorm_rope_store(128, 128, True, "bf16", complex, arch=90)
    assert caplog.text.count("unknown dtype 'complex'") == 1
    with pytest.raises(kjit.InvalidArgumentError, match="unknown dtype 'bf61'"):
        kjit.can_use_fused_qknorm_rope_store(128, 128, True, "bf61", arch=90)


def test_a_scale_may_be_any_real_number(driver):
    kjit.fused_qknorm_rope_store(**CALLS["fused_qknorm_rope_store"] | {"v_scale": Fraction(5, 8)})
    assert struct.pack("Pf", 0, 0.625) in passed(driver)
