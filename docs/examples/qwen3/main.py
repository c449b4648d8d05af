"""Checks and times a Qwen3 that runs on kjit.fused_qknorm_rope_store. It needs a GPU, PyTorch and transformers 5.

The model has the shape of Qwen3-0.6B and random weights, so nothing is downloaded. Exits with 1 if a check fails.
"""

import copy
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any

import torch
from paged import Engine
from torch import Tensor
from transformers import AutoModelForCausalLM, Qwen3Config

import kjit

DEVICE = "cuda"
BATCH, PROMPT, STEPS = 8, 120, 24
CONFIG = Qwen3Config(
    vocab_size=151936,
    hidden_size=1024,
    intermediate_size=3072,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    rope_parameters={"rope_type": "default", "rope_theta": 1e6},
)

# The unit is the stock bf16 model's own distance from the same weights run in fp32. Two runs that are each as accurate
# as that lie at most 2 units apart, and about 1.4 when their roundings are independent.
BOUND = 2.0


@cache
def model_and_text() -> tuple[Any, Tensor]:
    """A random model's own choices soon repeat, so it is fed random text, in decode too."""
    torch.manual_seed(0)
    # Otherwise cuBLAS may sum partial products in bf16 for some shapes, and decode would be less accurate than prefill.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles for each shape, which would drown what is timed here
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval().requires_grad_(False)
    for layer in model.model.layers:  # they start as ones, which would hide a kernel that ignored them
        layer.self_attn.q_norm.weight.uniform_(0.5, 2)
        layer.self_attn.k_norm.weight.uniform_(0.5, 2)
    return model, torch.randint(CONFIG.vocab_size, (BATCH, PROMPT + STEPS), device=DEVICE)


def new_engine(fused: bool) -> Engine:
    return Engine(model_and_text()[0], BATCH, PROMPT + STEPS, fused)


def use_cache(directory: str) -> None:
    os.environ["KJIT_CACHE_DIR"] = directory
    os.environ.pop("KJIT_CACHE_READ_DIRS", None)


def first_token_ms(fused: bool) -> float:
    engine, prompts = new_engine(fused), model_and_text()[1][:, :PROMPT]
    torch.cuda.synchronize()
    start = time.perf_counter()
    engine.prefill(prompts).argmax(-1).tolist()
    return (time.perf_counter() - start) * 1e3


def start_worker(directory: str) -> None:
    """Has PyTorch load its kernels, and leaves kjit untouched."""
    use_cache(directory)
    first_token_ms(fused=False)


def report_first_tokens(cold_directory: str, warm_directory: str) -> None:
    """Each cache gets a new process, since a kernel stays loaded for the life of one."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as cold, ProcessPoolExecutor(1, context) as warm:
        starts = [cold.submit(start_worker, cold_directory), warm.submit(start_worker, warm_directory)]
        (build,) = kjit.prewarm([kjit.builtin("qknorm_rope_store")(head_dim=CONFIG.head_dim)])
        if build.status == "failed":
            raise RuntimeError(build.error)
        for start in starts:
            start.result()
        print(f"Time to first token, {BATCH} prompts of {PROMPT} tokens, one sample each")
        for name, worker in (("cold cache", cold), ("prewarmed cache", warm)):
            elapsed, stats = worker.submit(first_token_ms, True).result(), worker.submit(kjit.stats).result()
            print(f"  {name:<18}{elapsed:8.1f} ms   compiles: {stats['compiles']}, disk hits: {stats['disk_hits']}")
        for name, fused in (("already loaded", True), ("unfused ops", False)):
            print(f"  {name:<18}{warm.submit(first_token_ms, fused).result():8.1f} ms")


def decode_all(engine: Engine) -> list[Tensor]:
    text = model_and_text()[1]
    return [engine.decode(text[:, position], position).float() for position in range(PROMPT, PROMPT + STEPS)]


def step_ms(engine: Engine) -> float:
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        decode_all(engine)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3 / STEPS)
    return statistics.median(times)


def distances(logits: Tensor, reference: Tensor) -> Tensor:
    """The relative RMS difference at each step, of logits that are `[steps, batch, vocabulary]`."""
    return (logits - reference).flatten(1).norm(dim=1) / reference.flatten(1).norm(dim=1)


def check_and_time_decode() -> bool:
    model, text = model_and_text()
    stock, exact = (
        m(text, use_cache=False, logits_to_keep=STEPS + 1).logits.float().transpose(0, 1)
        for m in (model, copy.deepcopy(model).float())
    )
    unit = distances(stock, exact)

    def worst(engine: Engine, misplace: bool = False) -> float:
        first = engine.prefill(text[:, :PROMPT]).float()
        if misplace:
            engine.cos_sin.copy_(engine.cos_sin.roll(1, dims=0))
        return float((distances(torch.stack([first, *decode_all(engine)]), stock) / unit).max())

    fused, unfused = new_engine(fused=True), new_engine(fused=False)
    fused.capture()
    unfused.capture()
    ours, theirs = worst(fused), worst(unfused)
    fused_ms, unfused_ms = step_ms(fused), step_ms(unfused)
    control = worst(fused, misplace=True)

    print(f"Decode step in a CUDA graph, batch of {BATCH}, median of 5 runs of {STEPS} steps")
    print(f"  kjit              {fused_ms:8.3f} ms\n  unfused ops       {unfused_ms:8.3f} ms")
    print(f"Logits against the stock model's at the worst step, in units of its own bf16 error of {unit.mean():.2%}")
    print(f"  kjit              {ours:8.2f}   must be at most {BOUND}\n  unfused ops       {theirs:8.2f}   likewise")
    print(f"  one position off  {control:8.2f}   must be more, or the check is blind")
    return ours <= BOUND and theirs <= BOUND and control > BOUND


def main() -> int:
    if not torch.cuda.is_available():
        print("qwen3: this needs a GPU, and PyTorch finds none", file=sys.stderr)
        return 2
    print(torch.cuda.get_device_name(), flush=True)
    with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryDirectory() as warm:
        use_cache(warm)
        report_first_tokens(cold, warm)
        passed = check_and_time_decode()
    print("passed" if passed else "FAILED")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
