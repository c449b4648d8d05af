"""The server benchmark's verdicts and its reading of a trace."""

import copy

import pytest

from bench.server import measure, report

REPLIES = {"greedy": {"tokens": list(range(10)), "logprobs": [-0.5] * 10}}
BUILD = {"module": "qknorm 128 true", "seconds": 9.0}


def pair(case="qwen3-8b", variant="kjit"):
    common = {"case": case, "timed": True, "first_reply_s": 50.0}
    stock = common | {"variant": "stock", "replies": REPLIES, "nvcc_builds": [BUILD], "first_reply_s": 100.0}
    ours = common | {"variant": variant, "replies": copy.deepcopy(REPLIES), "nvcc_builds": []}
    ours |= {"hooks": {"fused_attention": {"active": True, "served": 3}}}
    return stock, ours | {"kjit_stats": {"compiles": 6, "compile_seconds": 2.0}}


def test_a_good_run_has_no_faults_and_ratios_against_stock():
    assert report.faults(pair()) == []
    assert "first reply 50.0 s (2.000x)" in report.text(pair())


def test_a_control_needs_no_plugin_but_must_have_stocks_replies():
    stock, _ = pair()
    control = copy.deepcopy(stock) | {"variant": "control", "decode": {"1": {"graph_us": 1000.0}}}
    assert report.faults([stock, control]) == []
    assert "batch 1: graph 1000.0 us (1.010x)" in report.text(
        [stock | {"decode": {"1": {"graph_us": 1010.0}}}, control]
    )
    control["replies"]["greedy"]["tokens"][0] = 99
    assert len(report.faults([stock, control])) == 1


def test_one_logprob_that_differs_is_a_fault():
    stock, ours = pair()
    ours["replies"]["greedy"]["logprobs"][3] += 1e-7
    assert report.faults([stock, ours]) == ["qwen3-8b:kjit: greedy: the reply differs from stock's, in 1 logprobs"]


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"nvcc_builds": [BUILD]}, "SGLang built qknorm"),
        ({"hooks": {}}, "not loaded"),
        ({"hooks": {"fused_attention": {"active": False, "served": 0}}}, "not fused"),
        ({"variant": "bundle"}, "kjit compiled"),
        ({"error": "TimeoutError"}, "TimeoutError"),
        ({"case": "llama3-2l"}, "no stock server"),
    ],
)
def test_a_broken_promise_is_a_fault(changes, fault):
    stock, ours = pair()
    (found,) = report.faults([stock, ours | changes])
    assert fault in found


def test_a_step_is_a_repeated_graph_and_overlap_is_charged_once():
    def launch(correlation, start, *kernels):
        return [
            {"cat": "kernel", "name": name, "ts": start + offset, "dur": duration, "args": {"correlation": correlation}}
            for name, offset, duration in kernels
        ]

    events = [{"cat": "cpu_op"}, *launch(1, 0, *[("prefill", i, 1) for i in range(4)])]
    for step in (1, 2, 3):
        events += launch(10 * step, 100 * step, ("void gemm", 0, 10), ("norm", 8, 5), ("void gemm", 14, 10))
        events += launch(10 * step + 1, 100 * step + 50, ("argmax", 0, 2))
    found = measure.summary(measure.decode_steps(events))
    assert found["profiled_us"] == 24
    assert found["kernels"] == [
        {"name": "gemm", "launches": 2, "us_each": 10.5},
        {"name": "norm", "launches": 1, "us_each": 3},
    ]
