"""Whatever the server does, a host gets the right kernel within the timeout and a local build, and warns once."""

import os
import signal
import time

import pytest
from fleet import NO_NVRTC
from redis_server import eventually, impostor


def check_built_locally(report, cause, compiles=1, timeout=60):
    assert report.compiles == compiles
    if "no answer" in cause:
        assert 0.9 * timeout < report.remote_seconds < 1.5 * timeout  # Once, with room for a busy machine.
    else:
        assert report.remote_seconds < timeout
    (warning,) = report.warnings
    assert cause in warning


FAULTS = {
    "killed": (lambda redis: redis.kill(), "cannot connect"),
    "frozen": (lambda redis: redis.process.send_signal(signal.SIGSTOP), "no answer within KJIT_REMOTE_TIMEOUT"),
    "full": (lambda redis: redis("CONFIG", "SET", "maxmemory", 1), "OOM"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_server_that_fails_between_builds_is_left_alone(fleet, redis, fault):
    strike, cause = FAULTS[fault]
    host = fleet.host(KJIT_REMOTE_TIMEOUT=2)
    before = host.do("prewarm(1)")
    eventually(lambda: not redis.leases())
    strike(redis)
    host.launch(2)
    report = host.launch(3)
    report.remote_seconds -= before.remote_seconds
    check_built_locally(report, cause, compiles=3, timeout=2)
    assert report.remote_errors == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_a_server_that_fails_during_a_build_stops_neither_holder_nor_waiter(fleet, redis, fault):
    strike, cause = FAULTS[fault]
    holder = fleet.host(KJIT_REMOTE_TIMEOUT=2, **fleet.gated).begin("launch(1)")
    eventually(fleet.started.exists)
    waiter = fleet.host(KJIT_REMOTE_TIMEOUT=2).begin("launch(1)")
    eventually(lambda: redis.info()["cmdstat_set"].startswith("calls=2,"))
    # A dying server may still accept a connection, which the waiter would report as closed.
    waiter.process.send_signal(signal.SIGSTOP)
    os.waitpid(waiter.process.pid, os.WUNTRACED)
    strike(redis)
    waiter.process.send_signal(signal.SIGCONT)
    if fault == "full":  # It still has the lease, and will only refuse the entry.
        fleet.gate.touch()
    report = waiter.launched(1)
    assert (report.compiles, [cause in warning for warning in report.warnings]) == (1, [True])
    fleet.gate.touch()
    report = holder.launched(1)
    assert (report.compiles, report.remote_seconds < 2) == (1, True)
    holder.exit()


def test_a_restart_during_a_build_stops_neither_holder_nor_waiter(fleet, redis):
    holder = fleet.host(KJIT_LOCK_TIMEOUT=60, **fleet.gated).begin("launch(1)")
    eventually(fleet.started.exists)
    waiter = fleet.host().begin("launch(1)")
    eventually(lambda: redis.info()["cmdstat_set"].startswith("calls=2,"))
    redis.kill()
    redis.start()
    report = waiter.launched(1)
    assert (report.compiles, report.remote_seconds < 50) == (1, True)  # It did not sit out the lost lease.
    fleet.gate.touch()
    assert holder.launched(1).compiles == 1
    holder.exit()
    assert fleet.host(**NO_NVRTC).launch(1).remote_hits == 1


def test_a_wrong_password_is_a_miss(fleet, redis):
    fleet.seed(1)
    redis("CONFIG", "SET", "requirepass", "right")
    host = fleet.host(KJIT_REMOTE_CACHE=redis.url.replace("//", "//:wrong@"))
    check_built_locally(host.launch(1), "refused the user name or password")


def test_a_full_server_still_serves(fleet, redis):
    fleet.seed(1)
    redis("CONFIG", "SET", "maxmemory", 1)
    host = fleet.host()
    host.launch(2)
    assert host.launch(1).remote_hits == 1


def test_a_restart_between_two_requests_goes_unnoticed(fleet, redis):
    host = fleet.host()
    host.do("prewarm(1)")
    eventually(lambda: not redis.leases())
    redis.kill()
    redis.start()
    report = host.do("prewarm(2)")
    assert (report.remote_uploads, report.warnings, len(redis.entries())) == (2, [], 1)


def test_a_server_that_comes_back_is_used_again(fleet, redis):
    redis.kill()
    host = fleet.host(KJIT_REMOTE_TIMEOUT=0.2)
    assert host.launch(0).remote_errors == 1
    redis.start()
    for number in range(1, 60):
        time.sleep(1)
        if (report := host.do(f"prewarm({number})")).remote_uploads:
            break
    assert (bool(redis.entries()), len(report.warnings)) == (True, 1)


def a_late_miss_and_then_a_drip():
    time.sleep(1.5)
    yield b"$-1\r\n"
    yield b"$1000000\r\n"
    while True:
        time.sleep(0.05)
        yield b"x"


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        pytest.param(
            lambda: [b"HTTP/1.1 400 Bad Request\r\n\r\n"], "not one that a Redis server", id="another protocol"
        ),
        pytest.param(lambda: [b"*2000000000\r\n"], "not one that a Redis server", id="a huge list"),
        pytest.param(lambda: [b"*1\r\n" * 10000], "not one that a Redis server", id="nested lists"),
        pytest.param(lambda: [b"$100\r\nhalf"], "closed the connection", id="half a reply"),
        pytest.param(lambda: [b"-LOADING \x1b[2J\r\n"], "LOADING ?[2J", id="an error"),
    ],
)
def test_nonsense_is_a_miss(fleet, chunks, cause):
    with impostor(chunks) as url:
        check_built_locally(fleet.host(KJIT_REMOTE_CACHE=url).launch(1), cause)


def test_the_requests_of_a_build_share_one_timeout(fleet):
    with impostor(a_late_miss_and_then_a_drip) as url:
        host = fleet.host(KJIT_REMOTE_CACHE=url, KJIT_REMOTE_TIMEOUT=2)
        check_built_locally(host.launch(1), "no answer within", timeout=2)


def flip(value, index):
    return value[:index] + bytes([value[index] ^ 1]) + value[index + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        pytest.param(lambda own, _: b"", "not written by kjit", id="empty"),
        pytest.param(lambda own, _: own[:-1], "runs past the end", id="cut short"),
        pytest.param(lambda own, _: own + b"x", "damaged", id="lengthened"),
        pytest.param(lambda own, _: flip(own, len(own) // 2), "damaged", id="altered"),
        pytest.param(lambda own, _: flip(own, 9), "has format 257", id="another format"),
        pytest.param(lambda _, other: other, "another key's", id="swapped"),
        pytest.param(lambda own, _: bytes(65 << 20), "larger than 64 MiB", id="oversized"),
    ],
)
def test_a_bad_entry_is_a_miss_and_is_replaced(fleet, redis, spoil, cause):
    fleet.seed(1)
    ((place, own),) = redis.entries().items()
    fleet.seed(2)
    (other,) = (value for key, value in redis.entries().items() if key != place)
    redis("HSET", *place, spoil(own, other))

    host = fleet.host()
    check_built_locally(host.launch(1), cause)
    host.exit()
    assert fleet.host().launch(1).remote_hits == 1
