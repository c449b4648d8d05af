"""The remote cache and templates with headers: hosts that lack them, and hosts that would be slow to follow them."""

import shutil

import pytest
from fleet import NO_NVRTC

TEMPLATE = '#include "outer.h"\ntemplate <int N> __global__ void number() { static_assert(N >= LEAST); }\n'
HEAVY = "// " + "x" * 2**20 + "\n"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "src/include").mkdir(parents=True)
    (tmp_path / "src/number.cuh").write_text(TEMPLATE)
    (tmp_path / "src/include/outer.h").write_text('#include "inner.h"\n')
    (tmp_path / "src/include/inner.h").write_text("#define LEAST 0\n")
    return tmp_path / "src"


def has_read_all_sources(report):
    return any(line.startswith("read the ") for line in report.log)


def test_a_pod_without_the_headers_is_served_and_keeps_the_entry(fleet, redis, root):
    fleet.seed(1, 2, SOURCES=root)
    shutil.rmtree(root / "include")
    pod = fleet.host(SOURCES=root, **NO_NVRTC)
    report = pod.launch(2)
    assert (report.remote_hits, report.warnings) == (1, [])
    assert "is not cached" in pod.do("launch(3)").error
    assert "could not open source file" in fleet.host(SOURCES=root).do("launch(1)").error
    redis.kill()
    assert fleet.host(SOURCES=root, KJIT_CACHE_DIR=pod.disk, **NO_NVRTC).launch(2).disk_hits == 1


def test_a_pod_takes_only_the_one_build_that_agrees_with_what_it_has(fleet, root):
    inner = root / "include/inner.h"
    for least in (0, -1):
        inner.write_text(f"#define LEAST {least}\n")
        fleet.seed(1, SOURCES=root)
    (root / "include/outer.h").unlink()
    pod = fleet.host(SOURCES=root, **NO_NVRTC)
    inner.write_text("#define LEAST -2\n")
    assert "is not cached" in pod.do("launch(1)").error
    inner.unlink()
    assert "2 cached builds agree" in pod.do("launch(1)").error
    inner.write_text("#define LEAST -1\n")
    pod.launch(1)
    assert [path.read_bytes() for path in pod.disk.glob("v1/*/*.kjit")] == [
        path.read_bytes() for path in fleet.hosts[1].disk.glob("v1/*/*.kjit")
    ]


def test_a_prewarm_restores_what_leads_to_an_entry(fleet, redis, root):
    (root / "include/inner.h").write_text("#define LEAST 0\n" + HEAVY)
    fleet.seed(1, SOURCES=root)
    hints = redis("KEYS", "kjit:1:family:*") + redis("KEYS", "kjit:1:survey:*")
    assert redis("DEL", *hints) == 2
    host = fleet.host(SOURCES=root, KJIT_CACHE_DIR=fleet.hosts[0].disk)
    assert host.do("prewarm(1)").remote_uploads == 0
    host.exit()
    assert redis("EXISTS", *hints) == 2


def test_a_heavy_template_is_found_by_the_servers_survey_while_that_holds(fleet, root):
    inner = root / "include/inner.h"
    inner.write_text("#define LEAST 0\n" + HEAVY)
    fleet.seed(1, SOURCES=root)
    report = fleet.host(SOURCES=root).launch(1)
    assert (report.remote_hits, has_read_all_sources(report)) == (1, False)
    assert fleet.host(SOURCES=root).launch(2).compiles == 1

    inner.write_text("#define LEAST 5\n" + HEAVY)
    report = fleet.host(SOURCES=root).do("launch(1)")
    assert ("static assertion failed" in report.error, has_read_all_sources(report)) == (True, True)


def test_waiting_for_a_survey_is_not_counted_as_disk_time(fleet, redis, root):
    (root / "include/inner.h").write_text("#define LEAST 0\n" + HEAVY)
    fleet.seed(1, SOURCES=root)
    host = fleet.host(SOURCES=root)
    host.do("None")
    redis("CLIENT", "PAUSE", 3000)
    report = host.launch(1)
    assert report.remote_seconds > 1
    assert report.disk_seconds + report.remote_seconds <= report.seconds
