"""When the SGLang plugin takes over a norm. PyTorch on the CPU stands in for both kernels."""

import sys
from types import ModuleType

import pytest
from sglang_rig import undoing_hooks

torch = pytest.importorskip("torch")

import kjit.sglang
from kjit.sglang import _norms

WIDTH = 1024


def normalize(x, weight, eps, *, in_halves=False):
    squares = x.float().square()
    total = sum(half.sum(-1, keepdim=True) for half in squares.chunk(2, -1)) if in_halves else squares.sum(-1, True)
    return x.float() * (total / x.shape[-1] + eps).rsqrt() * weight.float()


@pytest.fixture
def kernels(monkeypatch):
    """An sgl_kernel whose `sums_in_halves(rows)` can be set, and whose `callers` lists who has run."""
    module = ModuleType("sgl_kernel")
    module.callers, module.sums_in_halves = [], lambda rows: False

    def theirs(x, weight, eps):
        module.callers.append("sglang")
        return normalize(x, weight, eps, in_halves=module.sums_in_halves(len(x)))

    def fused_add_rmsnorm(x, residual, weight, eps=1e-6):
        total = x.float() + residual.float()
        residual.copy_(total)
        x.copy_(theirs(total, weight, eps))

    def ours(x, weight, out=None, *, residual=None, norm="rms", eps=1e-6):
        module.callers.append("kjit")
        total = x if residual is None else x.float() + residual.float()
        if residual is not None:
            residual.copy_(total)
        return (torch.empty_like(x) if out is None else out).copy_(normalize(total, weight + (norm == "gemma"), eps))

    module.rmsnorm = lambda x, weight, eps=1e-6: theirs(x, weight, eps).to(x.dtype)
    module.gemma_rmsnorm = lambda x, weight, eps=1e-6: theirs(x, weight + 1, eps).to(x.dtype)
    module.fused_add_rmsnorm = fused_add_rmsnorm
    module.gemma_fused_add_rmsnorm = lambda x, residual, weight, eps: fused_add_rmsnorm(x, residual, weight + 1, eps)
    monkeypatch.setitem(sys.modules, "sgl_kernel", module)
    monkeypatch.setattr(kjit._ops, "rmsnorm", ours)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with undoing_hooks():
        kjit.sglang.install()
        yield module


def server_of(kernels, name, width=WIDTH):
    """Makes a call, and tells who served it."""
    generator = torch.Generator().manual_seed(1)
    x, residual, weight = (
        torch.randn(shape, generator=generator).bfloat16() for shape in [(3, width), (3, width), width]
    )
    getattr(kernels, name)(x, *([residual] if "add" in name else []), weight, 1e-5)
    return kernels.callers[-1]


@pytest.mark.parametrize("name", ["rmsnorm", "fused_add_rmsnorm", "gemma_rmsnorm", "gemma_fused_add_rmsnorm"])
def test_a_norm_with_the_same_bits_is_taken_over_after_one_trial(name, kernels, monkeypatch):
    monkeypatch.setattr(_norms, "_ELEMENTS_PER_ROUND", 1 << 16)
    assert server_of(kernels, name) == "kjit"
    kernels.callers.clear()
    server_of(kernels, name)
    assert kernels.callers == ["kjit"]
    assert kjit.sglang.status()[name].served == 2


@pytest.mark.parametrize("name", ["rmsnorm", "fused_add_rmsnorm"])
@pytest.mark.parametrize("when", [lambda rows: rows <= 32, lambda rows: rows > 32], ids=["in decode", "in prefill"])
def test_another_order_of_sums_is_noticed(name, when, kernels):
    kernels.sums_in_halves = when
    assert server_of(kernels, name) == "sglang"
    assert "KJIT_SGLANG_FAST=1" in kjit.sglang.status()[name].detail


def test_a_trial_that_fails_is_not_repeated(kernels, monkeypatch):
    def fail(*_, **__):
        kernels.callers.append("kjit")
        raise kjit.ToolchainError("no NVRTC")

    monkeypatch.setattr(kjit._ops, "rmsnorm", fail)
    for _ in range(2):
        server_of(kernels, "rmsnorm")
    assert kernels.callers == ["kjit", "sglang", "sglang"]
    assert kjit.sglang.status()["rmsnorm"].handed_back == {"no NVRTC": 2}


def test_a_refused_call_does_not_speak_for_later_ones(kernels, monkeypatch):
    ours = kjit._ops.rmsnorm

    def strict(x, weight, *args, **kwargs):
        if weight.dtype != x.dtype:
            raise kjit.InvalidArgumentError("weight has another dtype")
        return ours(x, weight, *args, **kwargs)

    monkeypatch.setattr(kjit._ops, "rmsnorm", strict)
    kernels.rmsnorm(torch.ones(2, WIDTH).bfloat16(), torch.ones(WIDTH))
    assert kernels.callers == ["sglang"]
    assert server_of(kernels, "rmsnorm") == "kjit"


def test_nor_does_one_that_asks_for_another_rounding(kernels):
    def theirs(x, weight, out=None, eps=1e-6, *, cast_x_before_out_mul=False):
        (x if out is None else out).copy_(normalize(x, weight, eps))

    hook = _norms.JIT_HOOKS[0]
    for cast in (True, False):
        hook(theirs, torch.ones(2, WIDTH).bfloat16(), torch.ones(WIDTH).bfloat16(), cast_x_before_out_mul=cast)
    assert (hook.served, hook.handed_back) == (1, {"cast_x_before_out_mul is set": 1})


def test_each_width_has_its_own_trial(kernels):
    assert server_of(kernels, "rmsnorm") == "kjit"
    kernels.sums_in_halves = lambda rows: True
    assert server_of(kernels, "rmsnorm", width=2 * WIDTH) == "sglang"


def test_the_fast_switch_skips_the_trial(kernels, monkeypatch):
    monkeypatch.setenv("KJIT_SGLANG_FAST", "1")
    kernels.sums_in_halves = lambda rows: True
    server_of(kernels, "rmsnorm")
    assert kernels.callers == ["kjit"]


def test_the_trial_leaves_the_samplers_random_numbers_and_the_callers_tensors_alone(kernels):
    x, residual, weight = torch.ones(2, 64).bfloat16(), torch.ones(2, 64).bfloat16(), torch.full([64], 3.0).bfloat16()
    state = torch.get_rng_state()
    kernels.fused_add_rmsnorm(x, residual, weight, 1e-6)
    assert torch.equal(torch.get_rng_state(), state)
    assert (x.unique().tolist(), residual.unique().tolist()) == ([3], [2])


def test_heads_stay_with_sglang(kernels):
    kernels.rmsnorm(torch.ones(2, 4, 64).bfloat16(), torch.ones(64).bfloat16())
    assert kernels.callers == ["sglang"]
