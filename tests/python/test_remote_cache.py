"""A fleet shares its builds through a real Redis, and compiles each once."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from fleet import NO_NVRTC
from redis_server import eventually


def files_on(host):
    return {path.name: path.read_bytes() for path in host.disk.glob("v1/*/*.kjit")}


def test_a_host_with_an_empty_disk_and_no_nvrtc_is_served_and_keeps_the_entry(fleet, redis):
    builder, pod = fleet.host(), fleet.host(**NO_NVRTC)
    assert builder.launch(7).compiles == 1
    builder.exit()

    report = pod.launch(7)
    assert (report.remote_hits, report.disk_hits, report.compiles, report.warnings) == (1, 0, 0, [])
    assert 0 < report.remote_seconds < report.seconds
    assert files_on(pod) == files_on(builder) != {}
    assert "is not cached" in pod.do("launch(8)").error

    redis("CONFIG", "RESETSTAT")
    report = fleet.host(KJIT_CACHE_DIR=pod.disk, **NO_NVRTC).launch(7)
    assert (report.remote_hits, report.disk_hits, redis.info()["total_connections_received"]) == (0, 1, "0")


def test_a_host_that_names_no_server_loads_no_client_and_opens_no_socket(fleet):
    def footprint(host):
        host.launch(1)
        process = Path(f"/proc/{host.process.pid}")
        return "hiredis" in (process / "maps").read_text(), "socket:" in str(
            list(map(os.readlink, process.glob("fd/*")))
        )

    assert footprint(fleet.host(KJIT_REMOTE_CACHE="")) == (False, False)
    assert footprint(fleet.host()) == (True, True)


def test_sixteen_cold_hosts_compile_once(fleet, redis):
    hosts = [fleet.host(**fleet.gated).begin("launch(3)") for _ in range(16)]
    eventually(lambda: redis.info().get("cmdstat_set", "").startswith("calls=16,"))  # All have asked for the lease.
    fleet.gate.touch()
    reports = [host.launched(3) for host in hosts]
    assert sorted((report.compiles, report.remote_hits) for report in reports) == [(0, 1)] * 15 + [(1, 0)]
    assert not any(report.warnings for report in reports)
    eventually(lambda: not redis.leases(), 5)


def start_holder_and_waiter(fleet, redis, waiter_settings=(), **settings):
    holder = fleet.host(**fleet.gated, **settings).begin("launch(1)")
    eventually(fleet.started.exists)
    redis("CONFIG", "RESETSTAT")
    waiter = fleet.host(**settings, **dict(waiter_settings)).begin("launch(1)")
    eventually(lambda: "cmdstat_pttl" in redis.info())
    return holder, waiter


@pytest.mark.parametrize("read_only", [0, 1])
def test_a_waiter_stays_with_a_holder_for_longer_than_the_lease(fleet, redis, read_only):
    _, waiter = start_holder_and_waiter(fleet, redis, {"KJIT_REMOTE_READ_ONLY": read_only}, KJIT_LOCK_TIMEOUT=2)
    time.sleep(2.5)
    fleet.gate.touch()
    report = waiter.launched(1)
    assert (report.compiles, report.remote_hits) == (0, 1)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lease_expires_with_its_holder(fleet, redis, end):
    holder, waiter = start_holder_and_waiter(fleet, redis, KJIT_LOCK_TIMEOUT=1)
    holder.process.send_signal(end)
    assert waiter.launched(1).compiles == 1


def test_a_cancelled_holder_gives_up_its_lease_at_once(fleet, redis):
    holder, waiter = start_holder_and_waiter(fleet, redis, KJIT_LOCK_TIMEOUT=60)
    holder.process.send_signal(signal.SIGINT)
    assert holder.finish().error == "KeyboardInterrupt()"
    report = waiter.launched(1)
    assert (report.compiles, report.seconds < 40) == (1, True)


def test_a_wait_for_another_host_can_be_cancelled(fleet, redis):
    _, waiter = start_holder_and_waiter(fleet, redis)
    waiter.process.send_signal(signal.SIGINT)
    assert waiter.finish().error == "KeyboardInterrupt()"
    assert redis.leases()


@pytest.fixture
def lease(fleet, redis):
    """The key of the lease on number 1, on an empty server."""
    fleet.seed(1)
    ((key, compiler),) = redis.entries()
    eventually(lambda: not redis.leases())
    redis("FLUSHALL")
    return key.replace(b"entry", b"lease") + b"-" + compiler


def test_a_fleet_does_not_line_up_behind_holders_that_bring_nothing(fleet, redis, lease):
    redis("SET", lease, "first", "EX", 60)
    host = fleet.host().begin("launch(1)")
    for tries, holder in enumerate(["second", "third"], 1):
        eventually(lambda tries=tries: redis.info()["cmdstat_set"].startswith(f"calls={1 + 2 * tries},"))
        redis("SET", lease, holder, "EX", 60)
    report = host.launched(1)
    assert [line.split()[2] for line in report.log if line.startswith("waiting")] == ["first", "second"]
    assert (report.compiles, redis("GET", lease)) == (1, b"third")


@pytest.mark.parametrize("expiry", [(), ("EX", 86400)])
def test_a_lease_that_would_not_expire_is_ignored(fleet, redis, lease, expiry):
    redis("SET", lease, "forever", *expiry)
    assert fleet.host().launch(1).compiles == 1


def test_a_lease_that_outlasts_any_compile_is_given_up_on(fleet, redis, lease):
    redis("SET", lease, "stuck", "EX", 60)
    # In process, the limit doesn't also end this host's own compile.
    report = fleet.host(KJIT_COMPILE_TIMEOUT=0.3, KJIT_IN_PROCESS=1).launch(1)
    assert (report.compiles, redis("GET", lease)) == (1, b"stuck")
    assert ["longer than KJIT_COMPILE_TIMEOUT" in line for line in report.warnings] == [True]


def test_a_read_only_host_writes_nothing(fleet, redis):
    host = fleet.host(KJIT_REMOTE_READ_ONLY=1)
    assert host.launch(1).compiles == 1
    assert host.do("prewarm(2)").value == ["compiled"]
    host.exit()
    assert redis.info()["rdb_changes_since_last_save"] == "0"


def test_an_upload_delays_no_launch_but_a_prewarm_waits_for_its_own(fleet, redis):
    host = fleet.host(**fleet.gated).begin("launch(1)")
    eventually(fleet.started.exists)
    redis("CLIENT", "PAUSE", 100_000, "WRITE")
    fleet.gate.touch()
    assert (host.launched(1).remote_uploads, redis.entries()) == (0, {})
    redis("CLIENT", "UNPAUSE")
    assert host.do("prewarm(2)").remote_uploads == len(redis.entries()) == 2


def test_a_prewarm_from_a_warm_disk_fills_an_empty_server(fleet, redis):
    first = fleet.host(KJIT_REMOTE_CACHE="")
    first.do("prewarm(1)")
    for uploads in (1, 0):
        report = fleet.host(KJIT_CACHE_DIR=first.disk).do("prewarm(1)")
        assert (report.value, report.remote_uploads, len(redis.entries())) == (["cached"], uploads, 1)


def test_a_forked_child_has_connections_of_its_own(fleet, redis):
    fleet.seed(1, 2)
    host = fleet.host()
    assert host.do("prewarm(1), in_child(lambda: (launch(2), launch(3)))").value == [["cached"], 0]
    assert len(redis.entries()) == 3
    assert len(files_on(host)) == 3
    report = host.do("prewarm(4)")
    assert (report.remote_uploads, report.remote_errors) == (1, 0)


def test_a_host_at_rest_holds_no_connection(fleet, redis):
    host = fleet.host()
    host.launch(1)
    eventually(lambda: redis.info()["connected_clients"] == "1")
    assert host.do("prewarm(2)").remote_uploads == 2


def test_ready_is_served_in_the_background(fleet):
    fleet.seed(1)
    host = fleet.host(**NO_NVRTC)
    eventually(lambda: host.do("template(n=1).ready()").value)
    assert host.launch(1).remote_hits == 1


def test_an_entry_that_the_driver_cannot_load_is_not_kept(fleet):
    fleet.seed(1)
    host = fleet.host(KJIT_FAKE_CUDA_VERSION=11080, **NO_NVRTC)
    assert "whose cubins this driver can't load" in host.do("template(n=1).can_use()").warnings[0]
    assert not files_on(host)


def test_the_command_reports_what_it_fetched_and_uploaded(fleet, tmp_path):
    words = ["prewarm", "store_cache", "row_bytes=512", "--arch", "90"]
    assert "remote cache: 0 fetched, 1 uploaded, 0 errors" in fleet.command(*words).stdout
    other = {"KJIT_CACHE_DIR": tmp_path / "other", **NO_NVRTC}
    assert json.loads(fleet.command(*words, "--json", "--dry-run", **other).stdout)["missing"] == 1
    report = json.loads(fleet.command(*words, "--json", **other).stdout)
    assert (report["cached"], report["remote"]) == (1, {"fetched": 1, "uploaded": 0, "errors": 0})


def test_doctor_passes_a_pod_that_has_only_the_server(fleet, redis):
    pod = {"KJIT_NO_COMPILE": 1, "KJIT_REMOTE_READ_ONLY": 1, **NO_NVRTC}
    done = fleet.command("doctor", **pod)
    assert done.returncode == 0
    assert f"{redis.url}/0: " in done.stdout
    assert "this host only reads" in done.stdout

    redis("CONFIG", "SET", "maxmemory", "1gb")
    for policy, warns in {"noeviction": True, "volatile-lru": True, "allkeys-lru": False}.items():
        redis("CONFIG", "SET", "maxmemory-policy", policy)
        assert ("once it is full" in fleet.command("doctor", **NO_NVRTC).stdout) == warns

    redis("CONFIG", "SET", "maxmemory", 1)
    assert "cannot write: the server says: OOM" in fleet.command("doctor", **NO_NVRTC).stdout

    redis.kill()
    done = fleet.command("doctor", **pod)
    assert done.returncode == 1
    assert "cannot connect" in done.stdout
