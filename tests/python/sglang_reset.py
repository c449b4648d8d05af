"""The plugin's state belongs to a process, and tests share one."""

from kjit.sglang import _attention, _fp8_layers, _hook, _norms, _specs, _startup, _table


def forget_counts():
    for hook in (*_table.KERNELS, *_norms.AOT_HOOKS):
        hook.served, hook.handed_back = 0, {}
    for hook in (*_norms.AOT_HOOKS, *_norms.JIT_HOOKS):
        hook.verdicts.clear()
    for layers in (_attention.LAYERS, _fp8_layers.TALLY):
        layers.__init__(layers.name)
    _startup.nvcc.__init__()
    _hook.partly_hooked.clear()
    _specs._remembered_refusal.cache_clear()
