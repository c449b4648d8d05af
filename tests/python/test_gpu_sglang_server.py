"""Real SGLang servers with and without the plugin. It takes some minutes, so it only runs with KJIT_TEST_SERVER=1."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

if os.environ.get("KJIT_TEST_SERVER") != "1":
    pytest.skip("set KJIT_TEST_SERVER=1 to start SGLang servers", allow_module_level=True)

TOOL = Path(__file__).resolve().parents[2] / "tools" / "bench" / "server"
DENSE = ["qwen3-2l-fp8", "qwen3-fp8-2l", "llama3-2l", "llama3-2l-fp8", "gemma3-6l"]
CASES = [*DENSE, "qwen3moe-2l", "qwen3moe-fp8-2l", "glm4moe-2l", "gptoss-2l"]
SERVERS = [*(f"{case}:stock,kjit,bundle" for case in CASES), "qwen2-2l-fp16:stock,kjit,miss"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("servers")
    subprocess.run([sys.executable, TOOL, "--check", *SERVERS, "--out", out], check=False)
    print("The logs are in", out)
    return json.loads((out / "server.json").read_text())


def server(run, case, variant):
    (found,) = [result for result in run["servers"] if (result["case"], result["variant"]) == (case, variant)]
    assert "error" not in found
    return found


@pytest.mark.parametrize("variant", ["kjit", "bundle"])
@pytest.mark.parametrize("case", CASES)
def test_a_server_has_stocks_logprobs_and_no_nvcc_build(run, case, variant):
    ours = server(run, case, variant)
    assert ours["replies"] == server(run, case, "stock")["replies"]
    assert ours["nvcc_builds"] == []
    assert (ours["kjit_stats"]["compiles"] == 0) == (variant == "bundle")


def test_no_server_breaks_a_promise(run):
    assert run["faults"] == []
