"""Tuning on the stand-in for libcuda: what wins, what a call then runs, and where the winners go."""

import itertools
import json
import math
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fleet import NO_NVRTC
from redis_server import eventually
from stand_in import CUDA
from tuning_rig import BROKEN, HASTY, PLAIN, QUICK, Rig

import kjit

COMMAND = Path(kjit.__file__).parents[2] / "bin" / "kjit"


@pytest.fixture
def make_rig(driver, request):
    """Each test has a source, and so records, of its own."""
    rigs = []

    def make(**options):
        rigs.append(Rig(salt=request.node.name, **options))
        return rigs[-1]

    yield make
    rigs[-1].close()


def test_the_fastest_right_candidate_wins_and_the_rest_say_why_not(make_rig):
    rig = make_rig(modes=[PLAIN, QUICK, HASTY, BROKEN], blocks=[32, 48, 64, 2048], rules=["{block} % 32 == 0"])
    calls, y = rig.example(64)
    (result,) = kjit.tune(rig.op, [(calls, y)])

    assert (calls.values[:], y.values[:]) == ([5], list(range(1, 65)))
    assert repr(result.winner) == repr(rig.template(mode=QUICK, block=64))
    assert (result.bucket, result.microseconds) == ("rows=64", pytest.approx(280))
    assert [trial.microseconds for trial in result.trials[:4]] == pytest.approx([280, 300, 330, 350])
    trials = {repr(trial.spec): trial for trial in result.trials}
    assert len(trials) == 16
    for mode, block, status, reason in [
        (HASTY, 64, "wrong", "y[63] is 0, but 64 from the default"),
        (BROKEN, 64, "not built", "mode 3 is not written yet"),
        (PLAIN, 48, "refused", "48"),
        (PLAIN, 2048, "not launched", "block [2048, 1, 1]"),
    ]:
        trial = trials[repr(rig.template(mode=mode, block=block))]
        assert trial.status == status
        assert reason in trial.reason
        assert reason in str(result)
    heading, first = str(result).splitlines()[:2]
    assert heading == "ramp for rows=64: mode=1 block=64 wins, at 280.00 us"
    assert first.split() == ["*", "mode=1", "block=64", "280.00", "us", "1.00x"]


def test_the_tolerance_decides_what_is_wrong(make_rig):
    rig = make_rig(modes=[PLAIN, QUICK, HASTY], blocks=[32])
    for tolerance, mode in (1e-6, PLAIN), (None, QUICK), (math.inf, HASTY):
        rig.tune(32, tolerance=tolerance, again=True)
        assert rig.served(32) == (mode, 32)


def test_a_skipped_element_is_found_in_an_output_that_is_written_in_part(make_rig):
    rig = make_rig(modes=[PLAIN, HASTY], blocks=[32])
    rig.first_row = 8
    assert rig.tune(32)[0].trials[-1].reason == "y[31] is 0, but 32 from the default"


def test_a_skipped_element_is_found_where_the_default_writes_a_zero(make_rig):
    rig = make_rig(modes=[PLAIN, HASTY], blocks=[32])
    rig.value = lambda row: row < 16
    assert rig.tune(32)[0].trials[-1].reason == "y[31] is 32, but 0 from the default"


def test_unchecked_candidates_run_on_the_examples_own_values(make_rig):
    rig, seen = make_rig(), set()
    rig.on_run = lambda given: seen.add(given.calls[0])
    rig.tune(32, tolerance=math.inf)
    assert seen == {5}


def test_a_default_that_disagrees_with_itself_wins_nothing(make_rig):
    rig, runs = make_rig(), itertools.count()
    rig.value = lambda row: next(runs)
    with pytest.raises(ValueError, match=r"ramp: two runs of the default disagree: y\[0\] is"):
        rig.tune(32)
    assert rig.tune(32, tolerance=math.inf)[0].trials


def test_an_example_that_launches_nothing_is_refused(make_rig):
    rig = make_rig()
    op = kjit.op(rig.template, "calls: fp32[1] mut, y: fp32[rows] mut", args="calls, y, rows", grid="rows", block=32)
    with pytest.raises(ValueError, match="ramp: the grid is empty, so there is nothing to time"):
        kjit.tune(op, [rig.example(0)])
    assert rig.tune(1)[0].trials


def test_ready_waits_for_the_winners_of_buckets_that_no_call_has_met(make_rig):
    make_rig().tune(32, 128)
    rig = make_rig()
    assert rig.served(32) == (QUICK, 32)
    eventually(rig.template().ready)
    loaded = kjit.stats()["memory_entries"]
    assert (rig.served(128), kjit.stats()["memory_entries"]) == ((QUICK, 128), loaded)


def test_a_call_takes_the_nearest_buckets_winner_on_its_own_kind_of_gpu(make_rig):
    rig = make_rig()
    assert rig.served(128) == (PLAIN, 32)
    rig.tune(30, 128)
    before = kjit.stats()["compiles"], rig.driver.calls("cuEventRecord")
    blocks = {rows: rig.served(rows)[1] for rows in (1, 32, 33, 128, 5000)}
    assert blocks == {1: 32, 32: 32, 33: 128, 128: 128, 5000: 128}
    assert rig.served(128, device=(CUDA, 1)) == (PLAIN, 32)  # The stand-in gives each GPU another name.
    assert (kjit.stats()["compiles"], rig.driver.calls("cuEventRecord")) == before


def test_a_bucket_is_tuned_once_unless_asked_again_or_its_candidates_change(make_rig):
    rig = make_rig()
    assert [len(result.trials) for result in rig.tune(64, 60) + rig.tune(50)] == [6, 0, 0]
    rig.favourite = 128
    assert "as recorded earlier" in str(rig.tune(64)[0])
    assert rig.served(64) == (QUICK, 64)
    rig.tune(64, again=True)
    assert rig.served(64) == make_rig().served(64) == (QUICK, 128)
    assert make_rig(blocks=(32, 64, 128, 256)).served(64) == (PLAIN, 32)


def test_what_cannot_be_tuned_is_an_error_that_says_why(make_rig):
    rig = make_rig(blocks=[2048, 32])
    calls, y = rig.example(8)
    with pytest.raises(kjit.DriverError, match=r"block \[2048, 1, 1\]"):
        kjit.tune(rig.op, [(calls, y)])
    with pytest.raises(ValueError, match="calls has shape"):
        kjit.tune(rig.op, [(y, y)])
    with pytest.raises(ValueError, match="tolerance is -1"):
        rig.tune(8, tolerance=-1)
    with pytest.raises(TypeError, match="each example is a tuple"):
        kjit.tune(rig.op, [y])
    with pytest.raises(ValueError, match="parameter block: the candidate 32 is given twice"):
        make_rig(blocks=[32, 64, 32])
    plain = kjit.load_jit("plain", source="__global__ void k(float*) {}", entries=["k"])
    with pytest.raises(ValueError, match="plain: has no tunable parameter"):
        kjit.tune(kjit.op(plain, "y: fp32[n] mut", args="y", grid=1, block=1), [(y,)])


@pytest.fixture
def host(driver, run_python, tmp_path):
    """Runs statements on `rig` in a new process with this cache, and gives what they print."""

    def run(statements, cache="tuned", **settings):
        script = f"import kjit; from tuning_rig import *; rig = Rig(); {statements}"
        settings = {name: str(value) for name, value in settings.items()}
        return run_python(script, KJIT_CACHE_DIR=str(tmp_path / cache), **settings)

    return run


def command(cache, *words, status=0):
    env = os.environ | {"KJIT_CACHE_DIR": str(cache)}
    done = subprocess.run([COMMAND, *words], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


SERVE = "print(rig.served(128))"


def test_a_gpu_that_slows_down_does_not_favour_those_that_dropped_out_early(host):
    statements = f"rig = Rig(blocks=[128]); rig.tune(128); {SERVE}"
    assert host(statements, KJIT_FAKE_CUDA_SLOWDOWN=0.005).stdout == "(1, 128)\n"


def test_the_cache_lists_verifies_and_clears_its_winners(host, tmp_path):
    cache = tmp_path / "tuned"
    host("rig.tune(128); rig.tune(128, again=True)")
    assert "rows=128  280.00 us  ramp mode=1 block=128" in command(cache, "cache", "ls")
    (winner,) = json.loads(command(cache, "cache", "ls", "--json"))["winners"]
    assert (winner["gpu"], winner["bucket"]) == ("Stand-in GPU 0, 132 SMs", "rows=128")

    for path in cache.glob("v1/tuned/*/*"):
        path.write_bytes(path.read_bytes().replace(b"block=128", b"block=064"))
    assert "its checksum is wrong" in command(cache, "cache", "verify", status=1)
    done = host(f"{SERVE}; rig.tune(128); {SERVE}")
    assert done.stdout == "(0, 32)\n(1, 128)\n"
    assert "is damaged" in done.stderr
    command(cache, "cache", "clear")
    assert not list(cache.glob("v1/tuned/*/*"))


def test_a_bundle_carries_the_winners_to_a_host_with_no_nvrtc(host, tmp_path):
    bundle, manifest = tmp_path / "bundle", tmp_path / "manifest"
    host("rig = Rig(modes=[PLAIN, QUICK, HASTY]); rig.tune(128)", KJIT_RECORD=manifest)
    command(tmp_path / "tuned", "cache", "export", bundle, "--manifest", manifest)
    assert len(list(bundle.glob("v1/*/*.kjit"))) == 2
    serve = f"rig = Rig(modes=[PLAIN, QUICK, HASTY]); {SERVE}"
    assert host(serve, "empty", KJIT_CACHE_READ_DIRS=bundle, **NO_NVRTC).stdout == "(1, 128)\n"
    command(tmp_path / "imported", "cache", "import", bundle)
    assert host(serve, "imported", **NO_NVRTC).stdout == "(1, 128)\n"

    next(bundle.glob("v1/tuned/*/*")).unlink()
    assert ".winner is missing" in command(tmp_path / "other", "cache", "import", bundle, status=1)


def test_prewarm_can_use_ready_and_preload_cover_the_winner(host, tmp_path):
    host("rig.tune(128)")

    def without_cubins(statements, **settings):
        for entry in (tmp_path / "tuned").glob("v1/*/*.kjit"):
            entry.unlink()
        return host(statements, **settings).stdout

    then_serve = "before = kjit.stats()[{0!r}]; print(rig.served(128), kjit.stats()[{0!r}] - before)".format
    assert without_cubins(f"rig.template().can_use(90); {then_serve('compiles')}") == "(1, 128) 0\n"
    assert without_cubins(f"kjit.preload([rig.template()]); {then_serve('memory_entries')}") == "(1, 128) 0\n"
    ready = "from redis_server import eventually; eventually(rig.template().ready)"
    assert without_cubins(f"{ready}; {then_serve('memory_entries')}") == "(1, 128) 0\n"
    prewarm = f"print(len(kjit.prewarm([rig.template()], arch=90))); {SERVE}"
    assert without_cubins(prewarm, KJIT_NO_COMPILE=1) == "2\n(1, 128)\n"

    without_cubins("rig.template().inspect(90)")
    done = host(SERVE, **NO_NVRTC)
    assert done.stdout == "(0, 32)\n"
    assert "passing over a winner of tuning" in done.stderr


def test_a_host_that_cannot_build_the_candidates_records_no_winner(host, tmp_path):
    host("rig.template().inspect(90)")
    host("import pytest; pytest.raises(kjit.ToolchainError, rig.tune, 128)", **NO_NVRTC)
    host("import pytest; pytest.raises(kjit.NotCachedError, rig.tune, 128)", KJIT_NO_COMPILE=1)
    assert not list((tmp_path / "tuned").glob("v1/tuned/*/*"))


def test_a_winner_that_the_disk_will_not_take_still_serves_its_process(host, tmp_path):
    (tmp_path / "file").touch()
    done = host(f"rig.tune(128); {SERVE}", "file")
    assert done.stdout == "(1, 128)\n"
    assert "winner is kept in memory only" in done.stderr


@pytest.mark.parametrize("shared", ["disk", "server"])
def test_ranks_that_measure_differently_agree(driver, request, tmp_path, shared):
    """Each waits in its first trial for the others, so that all of them finish a race of their own."""
    script = """if True:
        import sys, time, pathlib
        from tuning_rig import Rig
        rig, gate = Rig(favourite=int(sys.argv[1])), pathlib.Path(sys.argv[2])
        def wait(given):
            (gate / sys.argv[1]).touch()
            deadline = time.monotonic() + 120
            while len(list(gate.iterdir())) < 3 and time.monotonic() < deadline:
                time.sleep(0.01)
        rig.on_run = wait
        (result,) = rig.tune(64)
        print(result.trials[0].spec, result.winner, rig.served(64), sep="|")
    """
    (tmp_path / "gate").mkdir()
    server = (
        {"KJIT_REMOTE_CACHE": request.getfixturevalue("redis").url, "KJIT_REMOTE_TIMEOUT": "30"}
        if shared == "server"
        else {}
    )

    def rank(favourite):
        env = os.environ | server | {"KJIT_CACHE_DIR": str(tmp_path / str(favourite if server else "cache"))}
        words = [sys.executable, "-c", script, str(favourite), tmp_path / "gate"]
        return subprocess.check_output(words, env=env, cwd=Path(__file__).parent, text=True).split("|")

    with ThreadPoolExecutor(3) as pool:
        own, winners, served = zip(*pool.map(rank, (32, 64, 128)), strict=True)
    assert (len(set(own)), len(set(winners)), len(set(served))) == (3, 1, 1)
    assert winners[0] in own


def test_the_server_carries_winners_even_from_before_it_was_named(host, redis):
    server = {"KJIT_REMOTE_CACHE": redis.url, "KJIT_REMOTE_TIMEOUT": 30}
    host("rig.tune(128)")
    host("kjit.prewarm([rig.template()])", **server)
    assert host(SERVE, "pod", **server, **NO_NVRTC).stdout == "(1, 128)\n"
    assert host(SERVE, "pod", **NO_NVRTC).stdout == "(1, 128)\n"

    host("rig.favourite = 64; rig.tune(128, again=True)", "other", **server)
    assert host(SERVE, "pod", **server, **NO_NVRTC).stdout == "(1, 64)\n"


def test_a_terminal_shows_a_bar_and_the_table(driver, tmp_path):
    ours, theirs = pty.openpty()
    script = "from tuning_rig import Rig; rig = Rig(modes=[0]); rig.tune(32, quiet=True); rig.tune(64)"
    env = os.environ | {"TERM": "xterm", "KJIT_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], stderr=theirs, env=env, cwd=Path(__file__).parent, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert shown.count("[###############...............] 3/6\r") == 1
    assert "\x1b[Kramp for rows=64: mode=0 block=64 wins" in shown
    assert "rows=32" not in shown
