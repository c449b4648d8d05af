"""Real SGLang servers with and without the plugin. It takes some minutes, so it only runs with KJIT_TEST_SERVER=1.

The servers of all selected tests start at once. On a GPU that can't hold them, select some with `-k`.
KJIT_TEST_SERVER_CACHES may name a folder that keeps Triton's and the stock servers' builds for the next run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

if os.environ.get("KJIT_TEST_SERVER") != "1":
    pytest.skip("set KJIT_TEST_SERVER=1 to start SGLang servers", allow_module_level=True)

TOOL = Path(__file__).resolve().parents[2] / "tools" / "bench" / "server"
KEPT = ["--caches", folder] if (folder := os.environ.get("KJIT_TEST_SERVER_CACHES")) else []

DENSE = ("fused_attention", "run_activation")
EXPERTS = ("moe_route_warp", "moe_align")
FP8 = ("fused_attention", "fused_fp8", "per_token_group_quant")
SERVED = {
    "qwen3-2l-fp8": DENSE,
    "llama3-2l-fp8": DENSE,
    "gemma3-6l": ("store_cache", "run_activation"),
    "qwen2-2l-fp16": DENSE,
    "qwen3-fp8-2l": FP8,
    "qwen3moe-2l": (*DENSE, *EXPERTS),
    "qwen3moe-fp8-2l": (*FP8, *EXPERTS),
    "glm4moe-2l": ("fused_inplace_qknorm", "apply_rope_inplace", "run_activation", *EXPERTS),
    "gptoss-2l": ("apply_rope_inplace", "moe_align"),
}
"""For each case, how the names begin of hooks that must have served calls."""

# A start from a bundle shows all that one from empty caches does, except that kjit's builds work inside a server.
SERVERS = [
    *((case, "kjit") for case in ("qwen3-2l-fp8", "llama3-2l-fp8", "gemma3-6l", "qwen2-2l-fp16")),
    *((case, "bundle") for case in SERVED if case != "qwen2-2l-fp16"),
]


@pytest.fixture(scope="module")
def run(request, tmp_path_factory):
    selected = [item.callspec.params for item in request.session.items if item.path == request.path]
    names = {f"{each['case']}:{variant}" for each in selected for variant in ("stock", each["variant"])}
    out = tmp_path_factory.mktemp("servers")
    subprocess.run([sys.executable, TOOL, "--check", *sorted(names), *KEPT, "--out", out], check=False)
    print("The logs are in", out)
    return json.loads((out / "server.json").read_text())


def server(run, case, variant):
    (found,) = [result for result in run["servers"] if (result["case"], result["variant"]) == (case, variant)]
    assert [fault for fault in run["faults"] if fault.startswith(f"{case}:{variant}:")] == []
    return found


@pytest.mark.parametrize(("case", "variant"), SERVERS)
def test_a_server_has_stocks_logprobs_and_no_nvcc_build(run, case, variant):
    ours = server(run, case, variant)
    assert ours["replies"] == server(run, case, "stock")["replies"]
    assert ours["nvcc_builds"] == []
    assert (ours["kjit_stats"]["compiles"] == 0) == (variant == "bundle")


@pytest.mark.parametrize(("case", "variant"), SERVERS)
def test_kjits_kernels_gave_those_logprobs(run, case, variant):
    served = [name for name, hook in server(run, case, variant)["hooks"].items() if hook["served"]]
    assert [start for start in ("argmax", *SERVED[case]) if not any(name.startswith(start) for name in served)] == []


@pytest.mark.parametrize(("case", "variant"), [("qwen3-fp8-2l", "bundle")])
def test_linear_layers_take_what_the_norms_and_the_silu_have_quantized(run, case, variant):
    """Of a pass's eight inputs, only those of the first QKV projection and of both output projections are left."""
    hooks = server(run, case, variant)["hooks"]
    assert hooks["per_token_group_quant"]["served"] < hooks["fused_fp8"]["served"]


@pytest.mark.parametrize(("case", "variant"), [("qwen2-2l-fp16", "miss")])
def test_with_nothing_cached_and_compiling_off_start_up_stops(run, case, variant):
    assert "replies" not in server(run, case, variant)
