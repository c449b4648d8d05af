"""The requests that every server gets, and the timings that are taken from them."""

import gzip
import json
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from .process import Server

BATCHES = (1, 32)

_PROMPT = 128
_SHORT_REPLY, _LONG_REPLY = 16, 144
_REPEATS = 3
_PROFILED_TOKENS = 18
_REPLAYED_REPLY = 40


def _prompt(length: int, seed: int = 0) -> list[int]:
    """A longer prompt of the same seed begins with the shorter one."""
    generator = random.Random(seed)
    return [generator.randrange(10, 100_000) for _ in range(length)]


def _generate(server: Server, prompts: list[list[int]], tokens: int, temperature: float = 0, **more: object) -> Any:
    sampling = {"max_new_tokens": tokens, "temperature": temperature, "ignore_eos": True}
    return json.loads(server.post("generate", input_ids=prompts, sampling_params=sampling, **more))


def _reply(server: Server, prompt: list[int], tokens: int, temperature: float = 0) -> dict[str, list[float]]:
    (answer,) = _generate(server, [prompt], tokens, temperature, return_logprob=True)
    rows = answer["meta_info"]["output_token_logprobs"]
    return {"tokens": [row[1] for row in rows], "logprobs": [row[0] for row in rows]}


def first_replies(server: Server) -> None:
    """Requests go one at a time where bits are compared: a GEMM's depend on how requests happen to be batched."""
    server.result["ready_s"] = time.monotonic() - server.started
    _generate(server, [_prompt(16, seed=1)], 4)
    server.result["first_reply_s"] = time.monotonic() - server.started
    server.result["replies"] = {
        "prefill in a graph": _reply(server, _prompt(100, seed=2), 64),
        "eager prefill": _reply(server, _prompt(1500, seed=3), 16),
        "prefill after a cached prefix": _reply(server, _prompt(1600, seed=3), 16),
        "sampled": _reply(server, _prompt(40, seed=4), 16, temperature=0.7),
    }
    # This reaches a padded decode graph, and whatever SGLang builds only for large batches.
    _generate(server, [_prompt(700, seed) for seed in range(10, 15)], 4)
    server.post("flush_cache?timeout=10")


def _seconds(server: Server, batch: int, tokens: int) -> float:
    prompts = [_prompt(_PROMPT, seed) for seed in range(batch)]
    start = time.perf_counter()
    _generate(server, prompts, tokens)
    return time.perf_counter() - start


def wall_us(server: Server, batch: int) -> float:
    """A decode step as a client sees it: the difference of a long reply and a short one leaves out all else."""
    short, long = (min(_seconds(server, batch, n) for _ in range(_REPEATS)) for n in (_SHORT_REPLY, _LONG_REPLY))
    return (long - short) / (_LONG_REPLY - _SHORT_REPLY) * 1e6


def _order(server: Server, batch: int) -> None:
    server.order.write_text(str(batch))
    server.post("flush_cache?timeout=10")


def graph_us(server: Server, batch: int) -> list[float]:
    """Samples of one decode step's graph, replayed back to back."""
    earlier = len(server.recorded("replay"))
    _order(server, batch)
    _seconds(server, batch, _REPLAYED_REPLY)
    return list(server.recorded("replay")[earlier]["samples"])


def node_us(server: Server) -> float:
    _order(server, 0)
    return float(server.recorded("node")[-1]["us"])


class Kernel(NamedTuple):
    start: float
    end: float
    name: str


def decode_steps(events: list[dict[str, Any]]) -> list[list[Kernel]]:
    """The replays of the decode graph in a trace, which is the longest launch to be repeated for each token."""
    launches = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel":  # those of one graph share their launch's correlation id
            name = re.sub(r"^void |\(anonymous namespace\)::", "", event["name"])[:100]
            launches[event["args"]["correlation"]].append(Kernel(event["ts"], event["ts"] + event["dur"], name))
    graphs = sorted(map(sorted, launches.values()))
    longest = max(map(len, graphs), default=0)
    # The first and last steps of a batch may lack some requests, and so replay another graph.
    names = [tuple(sorted(kernel.name for kernel in graph)) for graph in graphs]
    usual = statistics.mode(kernels for kernels in names if 2 * len(kernels) > longest)
    return [graph for graph, kernels in zip(graphs, names, strict=True) if kernels == usual]


def profiled_steps(server: Server, batch: int) -> list[list[Kernel]]:
    with tempfile.TemporaryDirectory(dir=server.folder) as folder:
        server.post("start_profile", output_dir=folder, activities=["CPU", "GPU"], with_stack=False)
        _seconds(server, batch, _PROFILED_TOKENS)
        server.post("stop_profile")
        (trace,) = Path(folder).glob("*.json.gz")
        return decode_steps(json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"])


def summary(steps: list[list[Kernel]]) -> dict[str, Any]:
    """With PDL kernels overlap, so each is charged from the latest end before it to its own."""
    spans = [max(kernel.end for kernel in step) - step[0].start for step in steps]
    charged = defaultdict(list)
    for step in steps:
        reached = step[0].start
        for kernel in step:
            charged[kernel.name].append(max(kernel.end - reached, 0))
            reached = max(reached, kernel.end)
    kernels = [
        {"name": name, "launches": len(times) / len(steps), "us_each": statistics.fmean(times)}
        for name, times in charged.items()
    ]
    return {"profiled_us": statistics.median(spans), "kernels": kernels}
