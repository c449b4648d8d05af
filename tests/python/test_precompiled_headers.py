"""A template's later specializations start from a precompiled header, which a keeper process holds.

Most of these ask for one with -pch, so that a small template will do.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

# NVRTC names its static functions after `plain`, which a precompiled header forgets.
ORDERED = """
template <int N> __device__ int table[N] = {N};
template <int N> __noinline__ __device__ int inner(int x) { printf("inner %d", N); return table<N>[x]; }
template <int N> static __noinline__ __device__ int outer(int x) { printf("outer"); return inner<N + 1>(x); }
__noinline__ __device__ int plain(int x) { printf("plain"); return inner<30>(x) + outer<90>(x); }
__global__ void other(int* p) { *p = outer<40>(*p) + plain(*p); }
template <int N> __global__ void k(int* p) { printf("k"); *p = outer<N>(*p) + plain(*p) + inner<70>(*p); }
"""
REDUCE = """
#include <cub/block/block_reduce.cuh>
template <int N> __global__ void k(float* p) { *p = cub::BlockReduce<float, 32 * N>().Sum(p[threadIdx.x]); }
"""
# n=13 takes minutes, and n=7 is an error.
MOODY = """
constexpr bool spin(int n) { for (int i = 0; i < n; ++i) {} return true; }
#define TIMES_4(x) x x x x
#define TIMES_256(x) TIMES_4(TIMES_4(TIMES_4(TIMES_4(x))))
template <int N, int kDepth, int kPath> constexpr bool tree() {
  TIMES_256(static_assert(spin(N == 13 ? 20000 : 0));)
  if constexpr (kDepth == 0) return true;
  else return tree<N, kDepth - 1, 2 * kPath>() && tree<N, kDepth - 1, 2 * kPath + 1>();
}
template <int N> __global__ void k(int* p) {
  static_assert(N != 7, "seven");
  *p = tree<N, N == 13 ? 12 : 0, 0>();
}
"""
HOST = """
import os, sys, kjit
def declare(source, *options):
    return kjit.load_jit("t", source=source, entries=["k<{n}>"], params=[kjit.integer("n")], options=options)
def ask(spec):
    try:
        return spec.refusal(90)
    except KeyboardInterrupt:
        return "interrupted"
while line := sys.stdin.readline():
    try:
        print(repr(eval(line)), flush=True)
    except SyntaxError:
        print(exec(line), flush=True)
"""


def family_of(pid):
    """Its children, then theirs."""
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found + [one for child in found for one in family_of(child)]


def is_alive(pid):
    with contextlib.suppress(OSError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class Host:
    """A process with a runtime and a cache of its own, which runs one line of Python at a time."""

    def __init__(self, folder, settings):
        self.folder = folder
        (folder / "tmp").mkdir(parents=True)
        places = {"KJIT_CACHE_DIR": str(folder / "cache"), "TMPDIR": str(folder / "tmp"), "KJIT_LOG": "debug"}
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", HOST],
                env=os.environ | places | settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, (self.folder / "log").read_text()
        return eval(line)

    def run(self, line):
        self.send(line)
        return self.answer()

    def build(self, source, *values, options=("-pch",)):
        self.run(f"t = declare({source!r}, *{options!r})")
        return [self.run(f"ask(t(n={n}))") for n in values]

    def start_endless(self):
        """Returns the keeper and its fork."""
        self.keepers()
        self.send("ask(t(n=13))")
        return eventually(lambda: len(family := self.family()) == 2 and family)

    def family(self):
        return family_of(self.process.pid)

    def keepers(self):
        """Once they have reaped their forks."""
        eventually(lambda: not any(map(family_of, self.family())))
        return self.family()

    def events(self):
        lines = (self.folder / "log").read_text().splitlines()
        return [verb for line in lines for verb in ("made", "used") if f"{verb} a precompiled header" in line]

    def entries(self):
        return {path.name: path.read_bytes() for path in self.folder.rglob("*.kjit")}


@pytest.fixture
def start(tmp_path):
    hosts = []

    def start_one(**settings):
        hosts.append(Host(tmp_path / str(len(hosts)), settings))
        return hosts[-1]

    yield start_one
    for host in hosts:
        host.process.kill()
        host.process.communicate()
        assert not list((host.folder / "tmp").iterdir())


@pytest.fixture
def host(start):
    """It has a keeper for MOODY."""
    host = start()
    assert host.build(MOODY, 1) == [None]
    assert host.events() == ["made"]
    return host


@pytest.mark.parametrize(("source", "options"), [(ORDERED, ["-pch"]), (ORDERED, ["--pch", "-G"]), (REDUCE, [])])
def test_one_key_gives_one_entry_with_or_without(start, tmp_path, source, options):
    cache = {"KJIT_CACHE_DIR": str(tmp_path / "cache")}  # A line table names a folder of it.
    fast, plain = start(**cache), start(KJIT_PCH_MAX_SIZE="0", **cache)
    assert fast.build(source, 1, 2, options=options) == [None, None]
    assert fast.events() == ["made", "used"]
    (tmp_path / "cache").rename(fast.folder / "cache")
    assert plain.build(source, 2, 1, options=options[1:]) == [None, None]
    assert (plain.events(), plain.family()) == ([], [])
    (tmp_path / "cache").rename(plain.folder / "cache")
    assert len(fast.entries()) == 2
    assert fast.entries() == plain.entries()


def test_a_light_template_gets_no_keeper(start):
    host = start()
    assert host.build(ORDERED, 1, 2, options=[]) == [None, None]
    assert host.family() == []


def test_an_error_reads_as_it_does_without(start, host):
    assert host.run("ask(t(n=7))") == start().build(MOODY, 7, options=[])[0]
    assert "seven" in host.run("ask(t(n=7))")
    assert host.run("ask(t(n=2))") is None
    assert host.events() == ["made", "used"]


def test_nvrtc_still_opens_no_header_of_its_own_accord(start, tmp_path):
    (tmp_path / "outside.h").write_text("template <int> __global__ void k() {}")
    (reason,) = start().build(f'#define OUTSIDE "{tmp_path}/outside.h"\n#include OUTSIDE\n', 1)
    assert "outside the cache key" in reason


def test_many_compile_at_once(start):
    host = start(KJIT_JOBS="4")
    host.build(ORDERED, 1)
    built = host.run("[one.status for one in kjit.prewarm([t(n=n) for n in range(2, 10)], arch=90)]")
    assert built == ["compiled"] * 8
    assert host.events() == ["made"] + ["used"] * 8


def test_the_time_limit_ends_a_fork(start):
    host = start(KJIT_COMPILE_TIMEOUT="4")
    host.build(MOODY, 1)
    workers = host.start_endless()
    assert "4 s (KJIT_COMPILE_TIMEOUT)" in host.answer()
    eventually(lambda: not any(map(is_alive, workers)))


def test_a_cancel_ends_the_fork_and_spares_the_keeper(host):
    host.run("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)")
    keeper, _ = host.start_endless()
    host.process.send_signal(signal.SIGINT)
    assert host.answer() == "interrupted"
    eventually(lambda: host.family() == [keeper])
    assert host.run("ask(t(n=2))") is None
    assert host.events() == ["made", "used"]


def test_a_fork_that_crashes_gives_way_to_a_plain_worker(host):
    workers = host.start_endless()
    os.kill(workers[1], signal.SIGSEGV)
    (plain,) = eventually(lambda: set(host.family()) - set(workers))
    os.kill(plain, signal.SIGSEGV)
    assert "crashed with signal 11" in host.answer()
    assert host.family() == []


def test_a_keeper_that_was_killed_is_replaced(host):
    os.kill(*host.keepers(), signal.SIGKILL)
    eventually(lambda: host.family() == [])
    assert [host.run(f"ask(t(n={n}))") for n in (2, 3, 4)] == [None] * 3
    assert host.events()[-1] == "used"


@pytest.mark.parametrize("is_killed", [True, False])
def test_nothing_outlives_the_host(host, is_killed):
    workers = host.start_endless() if is_killed else host.keepers()
    host.process.kill() if is_killed else host.send("sys.exit()")
    assert host.process.wait(timeout=20) == (-signal.SIGKILL if is_killed else 0)
    eventually(lambda: not any(map(is_alive, workers)))


def test_a_forked_child_neither_uses_nor_ends_its_parents_keeper(host):
    (keeper,) = host.keepers()
    assert host.run("os.wait()[1] if os.fork() else sys.exit(ask(t(n=2)))") == 0
    assert host.run("ask(t(n=3))") is None
    assert host.events() == ["made", "made", "used"]
    assert host.keepers() == [keeper]


def test_keepers_stay_under_their_cap(start):
    host = start(KJIT_PCH_MAX_SIZE="200M")  # Room for two.
    for number in range(4):
        host.build(f"{ORDERED} // {number}", 1)
    assert len(host.keepers()) == 2
    host.run("ask(t(n=2))")
    assert host.events() == ["made"] * 4 + ["used"]


@pytest.mark.parametrize("settings", [{"KJIT_PCH_MAX_SIZE": "65M"}, {"KJIT_IN_PROCESS": "1"}])
def test_where_none_can_be_had_kernels_still_build_quietly(start, settings):
    host = start(**settings)
    assert host.build(ORDERED, 1, 2) == [None, None]
    assert (host.events(), host.family()) == ([], [])
    assert "warning" not in (host.folder / "log").read_text().lower()
