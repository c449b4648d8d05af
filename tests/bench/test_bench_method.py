"""The check and the two timings, on a simulated GPU whose kernels take known times."""

import random
import re
import sys
import threading
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import pytest

pytest.importorskip("torch")

import torch

from bench import gemms, measure, results, timing
from bench.measure import CudaLostError
from bench.runner import Runner, Selection
from bench.trial import GIB, MIB, Budget, Case, Op, Trial

CPU = Budget(device="cpu", max_sets=4, cache_bytes=MIB)
GEMM_US, KJIT_US, SGLANG_US, GRAPH_US = 20, 2, 3, 6


class Gpu:
    """Stands for torch.cuda. A launch spends time, at once or in each replay of the graph that captured it."""

    def __init__(self):
        self.now, self.jitter, self.usable = 0.0, 0.0, True
        self.random = random.Random(0)

    def spend(self, us):
        self.now += us

    def capture(self, calls):
        start = self.now
        for call in calls:
            call()
        us = self.now - start + GRAPH_US
        return SimpleNamespace(replay=lambda: self.spend(self.random.gauss(us, self.jitter)))

    def Event(self, enable_timing):  # noqa: N802
        event = SimpleNamespace(elapsed_time=lambda later: (later.at - event.at) / 1e3)
        event.record = lambda: setattr(event, "at", self.now)
        return event

    def synchronize(self):
        pass


@pytest.fixture
def gpu(monkeypatch):
    gpu = Gpu()
    gpu.timer = object.__new__(timing.Timer)
    gpu.timer._capture = gpu.capture
    real_mm = torch.mm
    monkeypatch.setattr(timing, "_cuda", gpu)
    monkeypatch.setattr(torch, "mm", lambda *args, out: (real_mm(*args, out=out), gpu.spend(GEMM_US)))
    monkeypatch.setattr(gemms, "_MAX_WEIGHT_ELEMENTS", 1 << 14)
    monkeypatch.setattr(measure, "cuda_is_usable", lambda: gpu.usable)
    monkeypatch.setitem(sys.modules, "kjit", SimpleNamespace())
    return gpu


@dataclass(frozen=True)
class Negation(Case):
    """In place. `flaw` is what kjit's call does besides, and `peer_flaw` what SGLang's does."""

    spend: object
    label: str = "right"
    flaw: object = id
    peer_flaw: object = id

    def trial(self, budget):
        x = budget.inputs(self.tokens, 16)

        def call(i, us, flaw):
            self.spend(us)
            flaw(x[i].neg_())

        return Trial(
            sets=len(x),
            kjit=lambda _, i: partial(call, i, KJIT_US, self.flaw),
            sglang=lambda i: partial(call, i, SGLANG_US, self.peer_flaw),
            limits=lambda: [[partial(self.spend, 9)], [partial(self.spend, 1)]],
            written=[x[0]],
            source=x,
            result=x,
        )


def run(gpu, path, *cases, contenders=results.CONTENDERS, resume=False):
    selection = Selection([Op("neg", {"all": list(cases)})], ["kernel", "gemm"], contenders, re.compile(""), True)
    runner = Runner(selection, CPU, results.load(path) if resume else {"environment": {}, "cells": []}, path)
    if not resume:
        runner.build()
    runner.measure(gpu.timer, deadline=float("inf"))
    return {(cell["case"], cell["section"]): cell["results"] for cell in results.load(path)["cells"]}


def test_behind_gemms_an_op_is_charged_its_own_time(gpu, tmp_path):
    found = run(gpu, tmp_path / "run.json", Negation(gpu.spend))["right", "gemm"]
    assert {name: result["us"] for name, result in found.items()} == pytest.approx({"kjit": 2, "sglang": 3})
    assert found["kjit"]["wrong"] == 0


def test_back_to_back_the_limit_is_the_fastest_way(gpu, tmp_path):
    found = run(gpu, tmp_path / "run.json", Negation(gpu.spend))["right", "kernel"]
    times = {name: result["us"] - GRAPH_US / 32 for name, result in found.items()}
    assert times == pytest.approx({"kjit": 2, "sglang": 3, "limit": 1})


def test_noisy_replays_are_repeated_and_the_stated_noise_is_the_real_one(gpu):
    gpu.jitter = 0.2
    trial = Negation(gpu.spend).trial(CPU)
    contenders = {"kjit": trial.launches("kjit")}
    found = [gpu.timer.behind_gemms(gemms.layers(trial), contenders)["kjit"] for _ in range(40)]
    assert max(result["noise_us"] / result["us"] for result in found) <= 0.004
    spread = (sum((result["us"] - KJIT_US) ** 2 for result in found) / len(found)) ** 0.5
    assert spread / KJIT_US == pytest.approx(0.004, rel=0.4)


def test_the_first_gemm_writes_the_ops_input_and_the_second_reads_what_was_just_written(gpu):
    x = torch.zeros(4, 3, 32, dtype=torch.bfloat16)
    out = torch.zeros(4, 3, 16, dtype=torch.bfloat16)
    layer = gemms.layers(replace(Negation(gpu.spend).trial(CPU), source=x, result=out))[1]
    layer.before[0]()
    assert x.flatten(1).any(1).tolist() == [False, True, False, False]
    assert layer.after[0].args[0].data_ptr() == out[1].data_ptr()
    assert layer.after_nothing[0].args[0].data_ptr() == x[1].data_ptr()


def test_one_flipped_bit_is_wrong_even_when_only_kjit_is_timed(gpu, tmp_path):
    case = Negation(gpu.spend, "flawed", lambda x: x.view(torch.int16)[0, 5].bitwise_xor_(1))
    found = run(gpu, tmp_path / "run.json", case, contenders=["kjit"])["flawed", "kernel"]
    assert list(found) == ["kjit"]
    assert found["kjit"]["wrong"] == 1


def refuse(_):
    raise ValueError("refused")


def test_a_contenders_error_leaves_the_other_and_later_cases_measured(gpu, tmp_path):
    cases = [Negation(gpu.spend, "ours", refuse), Negation(gpu.spend, "theirs", id, refuse), Negation(gpu.spend)]
    found = run(gpu, tmp_path / "run.json", *cases)
    assert found["ours", "gemm"]["kjit"] == found["theirs", "gemm"]["sglang"] == {"error": "ValueError: refused"}
    assert found["ours", "gemm"]["sglang"]["us"] == pytest.approx(3)
    assert found["theirs", "gemm"]["kjit"]["unchecked"]
    assert found["right", "gemm"]["kjit"]["us"] == pytest.approx(2)


def test_a_peer_that_fails_only_among_other_threads_is_measured(gpu, tmp_path):
    def unsafe(x):
        if threading.current_thread() is not threading.main_thread():
            refuse(x)

    found = run(gpu, tmp_path / "run.json", Negation(gpu.spend, peer_flaw=unsafe))
    assert found["right", "gemm"]["sglang"]["us"] == pytest.approx(3)


def test_a_fault_is_on_record_and_is_not_repeated_on_resuming(gpu, tmp_path):
    def fault(x):
        if len(x) > 1:
            gpu.usable = False
            raise RuntimeError("illegal address")

    cases = [Negation(gpu.spend, label, fault, tokens=2) for label in ("first", "second")]
    with pytest.raises(CudaLostError):
        run(gpu, tmp_path / "run.json", *cases)
    gpu.usable = True
    found = run(gpu, tmp_path / "run.json", *cases, resume=True)
    assert found["first", "kernel"]["kjit"] == {"error": "RuntimeError: illegal address", "fatal": True}
    assert "not run" in found["second", "gemm"]["kjit"]["error"]
    assert found["second", "gemm"]["sglang"]["us"] == pytest.approx(3)


@pytest.mark.parametrize(("read", "held", "sets"), [(512, 0, 128), (100 * MIB, 0, 3), (9 * GIB, 0, 1), (512, GIB, 8)])
def test_inputs_rotate_through_128_sets_or_256_mib(read, held, sets):
    assert Budget().sets(read, held) == sets


@pytest.mark.parametrize(("sets", "count"), [(1, 32), (3, 33), (128, 128)])
def test_a_graph_has_32_launches_or_more_in_whole_turns(sets, count):
    assert timing.launch_count(sets) == count


def test_slots_are_distinct_and_avoid_the_padding_slot():
    _, slots = CPU.caches([4096], sets=3, tokens=100)
    assert sorted(torch.cat(slots).tolist()) == list(range(1, 301))
