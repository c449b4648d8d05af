"""pip can build the package on a host with no CUDA toolkit."""

import os
import subprocess
from pathlib import Path

import pytest

pytest.importorskip("scikit_build_core")
ROOT = Path(__file__).parents[2]


def test_cmake_finds_the_header_wheels_wherever_pip_put_them(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "runtime/python")
    import build_backend

    monkeypatch.setattr(build_backend, "_PLACES", [])
    monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"]})
    assert "nvidia-cuda-nvrtc>=13,<14" in build_backend._cuda_header_wheels()

    include = tmp_path / "site/nvidia/cu13/include"
    include.mkdir(parents=True)
    for header in ("cudaTypedefs.h", "nvrtc.h"):
        (include / header).touch()
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(probe NONE)\nfind_package(CudaHeaders REQUIRED)\n"
    )
    configure = ["cmake", "-G", "Ninja", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_MODULE_PATH={ROOT}/tools/cmake"]
    monkeypatch.setattr(
        build_backend.build, "build_wheel", lambda _: subprocess.check_output(configure, env=os.environ, text=True)
    )
    assert f"Found CudaHeaders: {include}" in build_backend.build_wheel("dist")
