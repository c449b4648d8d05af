"""What the extension calls back for. None of it runs when an op is given PyTorch 2.10 tensors."""

import functools
import logging
import os
import sys
from typing import Any

from . import _errors, _wheels

_LOGGER = logging.getLogger("kjit")
# By kjit::LogLevel, from trace to off.
_LEVELS = (5, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL, 100)
_DEBUG = _LEVELS.index(logging.DEBUG)

_CUDA_DEVICE_TYPES = (2, 13)  # DLPack's numbers for device memory and managed memory
_LEGACY_STREAM = 1  # __dlpack__ takes this in place of 0
_DTYPE_CODE_OFFSET = 20  # in a DLTensor
_FLOAT8_CODES = {
    "torch.float8_e4m3fn": 10,
    "torch.float8_e4m3fnuz": 11,
    "torch.float8_e5m2": 12,
    "torch.float8_e5m2fnuz": 13,
    "torch.float8_e8m0fnu": 14,
}

_CUDA_ROOTS = _wheels.cuda_roots()


def cuda_wheels() -> list[bytes]:
    return [os.fsencode(root) for root in _CUDA_ROOTS]


def log_level(configured: int) -> int:
    """The runtime's level. Filtering is left to logging, unless KJIT_LOG asks to see a level."""
    if not os.environ.get("KJIT_LOG"):
        return _DEBUG
    _LOGGER.setLevel(_LEVELS[configured])
    if not _LOGGER.hasHandlers():
        _LOGGER.addHandler(logging.StreamHandler())
    return configured


def log(level: int, message: str) -> None:
    _LOGGER.log(_LEVELS[level], message)


@functools.cache
def warn_once(message: str) -> None:
    _LOGGER.warning(message)


def error_type(kind: int) -> type[_errors.Error]:
    return _errors.BY_KIND[kind]


def value_text(value: object) -> str:
    """A parameter's value in the command line's syntax. NumPy's scalar types stand for dtypes."""
    return value.__name__ if isinstance(value, type) else str(value)


def dtype_keyword(name: str) -> dict[str, object]:
    """For `new_empty`. The extension keeps it."""
    import torch

    return {"dtype": getattr(torch, name)}


def address(value: object) -> int | None:
    """What a ctypes.c_void_p holds, and None for anything else."""
    ctypes = sys.modules.get("ctypes")
    return (value.value or 0) if ctypes and isinstance(value, ctypes.c_void_p) else None


def tensor_access(cls: Any) -> object:
    """The type's DLPack exchange API, or else whether `export` can take its objects."""
    torch = sys.modules.get("torch")
    # Fake tensors and wrappers such as DTensor report a CUDA device and an address that is not theirs.
    if torch and issubclass(cls, torch.Tensor) and cls.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return False
    return getattr(cls, "__dlpack_c_exchange_api__", None) or hasattr(cls, "__dlpack__")


def export(tensor: Any, stream: int | None) -> tuple[object, int | None]:
    """A DLPack capsule, and the call's stream: the one given, else the tensor's library's."""
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor):
        if stream is None and tensor.is_cuda:
            stream = torch.cuda.current_stream(tensor.device).cuda_stream
        return _export_torch(torch, tensor.detach()), stream

    device_type, device = tensor.__dlpack_device__()
    options = {}
    if device_type in _CUDA_DEVICE_TYPES:
        if stream is None:
            stream = _current_stream(tensor, device)
        options["stream"] = stream or _LEGACY_STREAM
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options), stream
    except TypeError:  # from a producer older than DLPack 1.0
        return tensor.__dlpack__(**options), stream


def _export_torch(torch: Any, tensor: Any) -> object:
    """For PyTorch before 2.10, whose `to_dlpack` may refuse fp8: that goes as bytes, and is then relabelled."""
    code = _FLOAT8_CODES.get(str(tensor.dtype))
    if code is None:
        return torch.utils.dlpack.to_dlpack(tensor)

    import ctypes

    capsule = torch.utils.dlpack.to_dlpack(tensor.view(torch.uint8))
    ctypes.c_uint8.from_address(_capsule_pointer()(capsule, b"dltensor") + _DTYPE_CODE_OFFSET).value = code
    return capsule


@functools.cache
def _capsule_pointer() -> Any:
    import ctypes

    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))


def _current_stream(tensor: Any, device: int) -> int:
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(tensor, cupy.ndarray):
        return int(cupy.cuda.get_current_stream(device).ptr)
    return int(getattr(tensor, "__cuda_array_interface__", {}).get("stream") or 0)


def ambient_stream(device: int | None) -> int:
    """The stream for a launch with no tensor among its arguments."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return int(torch.cuda.current_stream(device).cuda_stream)
    return 0
