"""What a run's results say: which of the plugin's promises failed, and the figures."""

from collections.abc import Iterator
from typing import Any

from .cases import CASES

Result = dict[str, Any]

_FEWEST_DISTINCT_TOKENS = 8
_TIMES = {"graph_us": "graph", "wall_us": "wall", "profiled_us": "profiled", "node_us": "trivial kernel"}


def _stock_of(result: Result, results: list[Result]) -> Result:
    return next((other for other in results if (other["case"], other["variant"]) == (result["case"], "stock")), {})


def _reply_faults(result: Result, stock: Result) -> Iterator[str]:
    if "replies" not in stock:
        yield "there is no stock server's reply to compare with"
        return
    for request, reply in result["replies"].items():
        expected = stock["replies"][request]
        pairs = zip(reply["logprobs"], expected["logprobs"], strict=True)
        if reply != expected:
            yield f"{request}: the reply differs from stock's, in {sum(a != b for a, b in pairs)} logprobs"


def _plugin_faults(result: Result) -> Iterator[str]:
    case, hooks = CASES[result["case"]], result.get("hooks")
    if not hooks:
        yield "the plugin was not loaded"
        return
    if case.is_fused and not hooks.get("fused_attention", {}).get("served"):
        yield "attention was not fused"
    for name, hook in hooks.items():
        if not hook["active"] and name != "fused_attention":
            yield f"{name} was not hooked"
    for build in result["nvcc_builds"]:
        yield f"SGLang built {build['module']}"
    if result["variant"] == "bundle" and result["kjit_stats"]["compiles"]:
        yield "kjit compiled"


def _faults(result: Result, stock: Result) -> Iterator[str]:
    if "error" in result:
        yield result["error"]
    if "replies" not in result:
        return
    if result["variant"] == "stock":
        if len({token for reply in result["replies"].values() for token in reply["tokens"]}) < _FEWEST_DISTINCT_TOKENS:
            yield "the replies hardly depend on the prompts, so comparing them shows little"
        if result["timed"] and not result["nvcc_builds"]:
            yield "no nvcc build was seen, so the start was not cold or builds are not being counted"
        return
    if result["variant"] != "fast":
        yield from _reply_faults(result, stock)
    if result["variant"] != "control":
        yield from _plugin_faults(result)


def faults(results: list[Result]) -> list[str]:
    return [
        f"{result['case']}:{result['variant']}: {fault}"
        for result in results
        for fault in _faults(result, _stock_of(result, results))
    ]


def _against(value: float, stock: float | None, unit: str) -> str:
    return f"{value:.{1 if value >= 10 else 2}f} {unit}" + (f" ({stock / value:.3f}x)" if stock else "")


def _lines(result: Result, stock: Result) -> Iterator[str]:
    yield f"{result['case']}:{result['variant']}"
    if "first_reply_s" not in result:
        yield f"  {result.get('error', 'stopped, and named the prewarm command')}"
        return
    builds = result["nvcc_builds"]
    yield f"  first reply {_against(result['first_reply_s'], result['timed'] and stock.get('first_reply_s'), 's')}"
    yield f"  nvcc: {len(builds)} builds, {sum(build['seconds'] for build in builds):.1f} s"
    if stats := result.get("kjit_stats"):
        yield f"  kjit: {stats['compiles']} builds, {stats['compile_seconds']:.2f} s"
    if "replies" in result and "replies" in stock:
        yield f"  logprobs {'equal' if result['replies'] == stock['replies'] else 'DIFFER FROM'} stock's"
    for batch, decode in result.get("decode", {}).items():
        theirs = stock.get("decode", {}).get(batch, {})
        times = [
            f"{name} {_against(decode[key], theirs.get(key), 'us')}" for key, name in _TIMES.items() if key in decode
        ]
        yield f"  batch {batch}: {', '.join(times)}"


def text(results: list[Result]) -> str:
    """Each ratio is stock's time over the server's own."""
    return "\n".join(
        line
        for result in results
        for line in _lines(result, {} if result["variant"] == "stock" else _stock_of(result, results))
    )


def kernels_text(results: list[Result]) -> str:
    lines = []
    for result in results:
        for batch, decode in result.get("decode", {}).items():
            if "kernels" not in decode:
                continue
            lines.append(f"{result['case']}:{result['variant']}, batch {batch}: {decode['profiled_us']:.0f} us")
            lines += [f"  {k['launches']:4.0f} x {k['us_each']:7.2f} us  {k['name']}" for k in decode["kernels"]]
    return "\n".join(lines)
