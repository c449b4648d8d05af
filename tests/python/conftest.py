"""A process has one runtime and so one driver: the stand-in that KJIT_TEST_FAKE_CUDA names, or else the real one."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from redis_server import redis  # noqa: F401
from stand_in import FakeCuda

FAKE_CUDA = os.environ.get("KJIT_TEST_FAKE_CUDA")


@pytest.fixture(scope="session", autouse=True)
def _settings(tmp_path_factory):
    toolchain = {"KJIT_NVRTC_LIBRARY", "KJIT_CUDA_PATH"}
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("KJIT_") and name not in toolchain]:
            patch.delenv(name)
        patch.setenv("KJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        if FAKE_CUDA:
            patch.setenv("KJIT_DRIVER_LIBRARY", FAKE_CUDA)
            patch.setenv("KJIT_FAKE_CUDA_GPUS", "90,90")
        yield


@pytest.fixture
def driver():
    if not FAKE_CUDA:
        pytest.skip("KJIT_TEST_FAKE_CUDA does not name the stand-in for libcuda")
    return FakeCuda(FAKE_CUDA)


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter with an empty cache, and requires a clean exit."""

    def run(script, **settings):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(script))
        search = [str(Path(__file__).parent), *map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(":"))]
        env = os.environ | {"KJIT_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ":".join(search)} | settings
        done = subprocess.run([sys.executable, path], env=env, capture_output=True, text=True, timeout=300, check=False)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def fleet(driver, redis, tmp_path):  # noqa: F811
    from fleet import Fleet

    hosts = Fleet(tmp_path, redis.url)
    yield hosts
    hosts.close()
