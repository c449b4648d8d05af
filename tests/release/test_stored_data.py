"""The cache, the bundle and the manifest that a release wrote are of use to this one, and come to no harm."""

import json
import os
import re
import shutil
import subprocess

import pytest


@pytest.fixture
def old(record, tmp_path):
    """A copy of the record, with modes that kjit trusts whatever the checkout's umask was."""
    copy = shutil.copytree(record, tmp_path / "old")
    subprocess.run(["chmod", "-R", "go-w", copy], check=True)
    return copy


@pytest.fixture
def contents(record):
    """What that release itself said of its cache's entries and its manifest's builds."""
    return json.loads((record / "contents.json").read_text())


@pytest.fixture
def kjit(build):
    def run(*arguments, status=0, **settings):
        command = [build / "bin/kjit", *arguments, "--json"]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def holds(found, expected):
    """Later releases may report more fields, and give a kernel more parameters."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], value) for name, value in expected.items())
    return found == expected


def assert_lists(found, expected):
    assert len(found) == len(expected), found
    assert [item for item in expected if not any(holds(one, item) for one in found)] == []


def entry_files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.kjit")}


@pytest.mark.parametrize("command", ["ls", "verify"])
def test_the_cache_lists_and_verifies(kjit, old, contents, command):
    listed = kjit("cache", command, KJIT_CACHE_DIR=old / "cache")
    assert listed["damaged"] == 0
    assert_lists(listed["entries"], contents["entries"])


def test_the_bundle_imports_and_exports_again(kjit, old, contents, tmp_path):
    kjit("cache", "import", old / "bundle")
    assert_lists(kjit("cache", "verify")["entries"], contents["entries"])
    kjit("cache", "export", tmp_path / "again")
    assert entry_files(tmp_path / "again") == entry_files(old / "bundle")


def test_the_manifest_replays_into_the_cache_and_leaves_its_entries(kjit, old, contents):
    before, cache = entry_files(old / "cache"), {"KJIT_CACHE_DIR": old / "cache"}
    built = kjit("prewarm", "--manifest", old / "manifest", "--arch", "sm_90", **cache)
    assert_lists(built["kernels"], contents["builds"])
    assert built["compiled"] + built["cached"] == len(contents["builds"])
    kjit("cache", "gc", **cache)
    assert entry_files(old / "cache").items() >= before.items()


@pytest.mark.parametrize(("variable", "folder"), [("KJIT_CACHE_DIR", "cache"), ("KJIT_CACHE_READ_DIRS", "bundle")])
def test_an_entry_is_a_hit_or_else_a_miss_with_its_reason(kjit, old, contents, variable, folder):
    before = entry_files(old / folder)
    settings = {variable: old / folder, "KJIT_NO_COMPILE": "1"}
    builtins = [entry for entry in contents["entries"] if not entry["spec"].startswith("fill ")]
    assert builtins
    for entry in builtins:
        answer = kjit("can-use", *entry["spec"].split(), "--arch", entry["target"], status=None, **settings)
        assert answer["supported"] or re.search(r"not cached.*\b(changed|added|removed|was)\b", answer["reason"])

    # Whether or not this release has changed a key, an edit to the template does.
    edited = old / "fill.cuh"
    edited.write_text("template <int kValue, class T> __global__ void fill(T* out) { *out = SCALE * kValue; }")
    declaration = ["--file", edited, "--entry", "fill<{value}, {dtype}>", "--define", "SCALE=3"]
    declaration += ["--param", "value:integer", "--param", "dtype:dtype"]
    answer = kjit("can-use", "fill", "value=7", "dtype=fp32", *declaration, "--arch", "sm_90", status=1, **settings)
    assert re.search(r"not cached.*source fill\.cuh (changed|added)", answer["reason"])
    assert entry_files(old / folder) == before
