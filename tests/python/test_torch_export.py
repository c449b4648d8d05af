"""The way by which tensors of PyTorch before 2.10 reach kjit: a DLPack capsule for each call."""

import ctypes as c

import pytest

torch = pytest.importorskip("torch")

from stand_in import CUDA, DLTensor, store_arguments

import kjit
from kjit import _host

pointer_of = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


class OnGpu:
    """A CPU tensor as kjit exports it, relabelled as a GPU's, which the stand-in for libcuda never reads."""

    def __init__(self, tensor):
        self.capsule, _ = _host.export(tensor, None)
        self.view = DLTensor.from_address(pointer_of(self.capsule, b"dltensor"))
        self.view.device = (CUDA, 0)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, stream=None):
        return self.capsule


# The codes are those of dlpack.h.
@pytest.mark.parametrize(
    ("name", "code", "bits"),
    [
        ("bfloat16", 4, 16),
        ("uint8", 1, 8),
        ("float8_e4m3fn", 10, 8),
        ("float8_e4m3fnuz", 11, 8),
        ("float8_e5m2", 12, 8),
    ],
)
def test_a_view_keeps_its_dtype_address_and_strides(name, code, bits):
    tensor = torch.empty(6, 10, dtype=getattr(torch, name))[1:, 2::2].t()
    exported = OnGpu(tensor)
    view = exported.view
    assert (view.dtype.code, view.dtype.bits, view.dtype.lanes) == (code, bits, 1)
    assert view.data + view.byte_offset == tensor.data_ptr()
    assert (view.shape[: view.ndim], view.strides[: view.ndim]) == ([4, 5], [2, 10])


def test_an_fp8_tensor_is_refused_only_for_where_it_is(driver):
    arguments = store_arguments(dtype="uint8") | {"k": torch.empty(3, 64, dtype=torch.float8_e4m3fn)}
    with pytest.raises(kjit.InvalidArgumentError, match="k is on the host"):
        kjit.store_cache(**arguments)


def test_the_kernel_for_an_fp8_cache_follows_from_its_dtype(driver):
    def empty(*shape, dtype=torch.bfloat16):
        return OnGpu(torch.empty(shape, dtype=dtype))

    def kernel(cache_dtype, **options):
        heads = [empty(3, 2, 64) for _ in "qkv"]
        rope = [empty(64), empty(64), empty(16, 32, dtype=torch.float32), empty(3, dtype=torch.int64)]
        caches = [empty(9, 128, dtype=cache_dtype) for _ in "kv"]
        kjit.fused_qknorm_rope_store(*heads, *rope, *caches, empty(3, dtype=torch.int64), is_neox=True, **options)
        return driver.launches[-1].function

    assert kernel(torch.float8_e4m3fn) == kernel(torch.uint8, kv_dtype="fp8_e4m3") != kernel(torch.bfloat16)
