import os
from pathlib import Path

import pytest

RECORDS = sorted(Path(__file__).parent.glob("[0-9]*.*"))
BUILD = Path(os.environ["KJIT_TEST_BUILD"])


@pytest.fixture(params=RECORDS, ids=lambda record: record.name)
def record(request):
    """The folder of one release."""
    return request.param


@pytest.fixture(scope="session")
def first_record():
    return RECORDS[0]


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def include_dir():
    return Path(__file__).resolve().parents[2] / "include"


@pytest.fixture(autouse=True)
def _settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("KJIT_")]:
        if name not in ("KJIT_NVRTC_LIBRARY", "KJIT_CUDA_PATH"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("KJIT_DRIVER_LIBRARY", str(BUILD / "lib/libkjit_fake_cuda.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "lib"), prepend=":")
