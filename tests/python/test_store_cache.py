"""What reaches the driver from a call of an op, for each way of passing a tensor."""

import ctypes as c
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from stand_in import CPU, CUDA, ExchangeArray, LegacyArray, VersionedArray, store_arguments, stream_of, struct

import kjit

RowCopy = struct(source=c.c_void_p, source_stride=c.c_int64, cache=c.c_void_p, cache_layout=c.c_int64 * 5)
IndexList = struct(data=c.c_void_p, stride=c.c_int64, is_wide=c.c_bool)
Slots = struct(indices=IndexList, count=c.c_int64, limit=c.c_int64, reserved=c.c_int64, skip_negative=c.c_bool)
Params = struct(k=RowCopy, v=RowCopy, slots=Slots)


@pytest.mark.parametrize("kind", [ExchangeArray, LegacyArray, VersionedArray])
def test_every_argument_reaches_the_kernel(driver, kind):
    args = store_arguments(kind) | {"v": kind(3, 64, strides=(192, 1), byte_offset=256)}
    kjit.store_cache(**args, size_limit=90, reserved_skip_index=7, skip_negative=True)

    got = driver.only_arguments(Params)
    assert (got.k.source, got.k.cache, got.k.source_stride) == (args["k"].address, args["k_cache"].address, 128)
    assert (got.v.source, got.v.cache, got.v.source_stride) == (args["v"].address + 256, args["v_cache"].address, 384)
    assert (got.slots.indices.data, got.slots.indices.is_wide, got.slots.count) == (args["indices"].address, True, 3)
    assert (got.slots.limit, got.slots.reserved, got.slots.skip_negative) == (90, 7, True)


@pytest.mark.parametrize("device", [0, 1])
def test_a_fresh_thread_launches_on_the_tensors_device_and_its_current_stream(driver, device):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(kjit.store_cache, **store_arguments(device=(CUDA, device))).result()
    assert [(launch.device, launch.stream) for launch in driver.launches] == [(device, stream_of(device))]


def test_other_producers_are_told_the_stream_of_the_first_tensor(driver):
    args = store_arguments(VersionedArray) | {"k": ExchangeArray(3, 64)}
    kjit.store_cache(**args)
    assert args["v_cache"].consumer_stream == driver.launches[0].stream == stream_of(0)


def test_a_producer_with_no_stream_gets_the_legacy_default(driver):
    args = store_arguments(LegacyArray)
    kjit.store_cache(**args)
    assert (args["k"].consumer_stream, driver.launches[0].stream) == (1, None)


@pytest.mark.usefixtures("driver")
def test_no_reference_outlives_a_call():
    args = store_arguments(VersionedArray)
    kjit.store_cache(**args)
    with pytest.raises(ValueError, match="size_limit"):
        kjit.store_cache(**args | {"v": args["k"]}, size_limit=101)
    counts = [sys.getrefcount(array.capsule) for array in args.values()]
    assert counts == [2] * 5  # the attribute, and getrefcount's argument


def test_many_tensor_types_are_told_apart(driver):
    for index in range(40):
        kjit.store_cache(**store_arguments(type("Kind", ((ExchangeArray, LegacyArray)[index % 2],), {})))
    assert [launch.stream for launch in driver.launches] == [stream_of(0), None] * 20


@pytest.mark.parametrize(("dtype", "width"), [("fp8_e4m3fnuz", 128), ("fp4x2", 128), ("complex64", 16)])
def test_a_dtype_with_no_name_is_stored_by_its_size(driver, dtype, width):
    kjit.store_cache(**store_arguments(dtype=dtype, width=width), row_bytes=128)
    assert driver.only_arguments(Params).k.cache_layout[0] == 128  # the stride of a slot


def changed(array, **attributes):
    vars(array).update(attributes)
    return array


class Refusing(LegacyArray):
    def __dlpack__(self, stream=None):
        raise BufferError("not today")


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("k", [1, 2], TypeError, "k has type list"),
        ("indices", None, TypeError, "indices has type NoneType"),
        ("k", ExchangeArray(3, 64, device=(CPU, 0)), ValueError, "k is on the host"),
        ("v", LegacyArray(3, 64, device=(CPU, 0)), ValueError, "v is on the host"),
        ("v_cache", ExchangeArray(100, 64, device=(CUDA, 1)), ValueError, "v_cache is on cuda:1"),
        ("v_cache", ExchangeArray(100, 32), ValueError, r"v_cache has shape \[100, 32\]"),
        ("k_cache", ExchangeArray(100, 64, dtype="fp16"), ValueError, "k_cache has dtype fp16"),
        ("indices", ExchangeArray(3, dtype="fp32"), ValueError, "indices has dtype fp32"),
        ("v", ExchangeArray(3, 1, 1, 1, 1, 64), ValueError, "v has rank 6"),
        ("v", ExchangeArray(3, 8, dtype="complex128"), ValueError, "v has a dtype that is not"),
        ("k_cache", changed(VersionedArray(100, 64), flags=1), ValueError, "k_cache is read-only"),
        ("v", changed(VersionedArray(3, 64), version=(2, 0)), ValueError, "v came as DLPack 2"),
        ("v", Refusing(3, 64), ValueError, "v .* not today"),
        ("num_split", 1.0, TypeError, "num_split has type float"),
        ("num_split", 3, ValueError, "num_split is 3"),
        ("size_limit", 2**63, ValueError, "size_limit does not fit"),
        ("row_bytes", 64, ValueError, "row_bytes is 64"),
        ("v_row_bytes", 64, ValueError, "v_row_bytes is 64"),
    ],
)
def test_bad_input_is_named_and_launches_nothing(driver, name, value, error, message):
    with pytest.raises(error, match=f"^store_cache: {message}"):
        kjit.store_cache(**store_arguments() | {name: value})
    assert not driver.launches


def test_rows_that_a_rule_refuses_are_unsupported(driver):
    with pytest.raises(kjit.UnsupportedError, match="row_bytes=6"):
        kjit.store_cache(**store_arguments(width=3))
    assert not driver.launches


def test_a_failed_launch_is_a_driver_error(driver):
    driver.library.fake_cuda_fail(b"cuLaunchKernelEx", 701, 1)
    with pytest.raises(kjit.DriverError, match="cannot launch"):
        kjit.store_cache(**store_arguments())


def test_after_a_yes_no_call_compiles(driver):
    before = kjit.stats()["compiles"]
    assert kjit.can_use_store_cache(72) is True
    assert kjit.stats()["compiles"] == before + 1
    kjit.store_cache(**store_arguments(width=36))
    assert (kjit.stats()["compiles"], len(driver.launches)) == (before + 1, 1)
