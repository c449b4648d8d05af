"""DLPack producers whose memory is only an address, and the records of the stand-in for libcuda."""

import ctypes as c
import math

CPU, CUDA = 1, 2
DTYPES = {
    "int32": (0, 32, 1),
    "int64": (0, 64, 1),
    "uint8": (1, 8, 1),
    "fp16": (2, 16, 1),
    "fp32": (2, 32, 1),
    "bf16": (4, 16, 1),
    "complex64": (5, 64, 1),
    "complex128": (5, 128, 1),
    "int8": (0, 8, 1),
    "fp8_e4m3": (10, 8, 1),
    "fp8_e4m3fnuz": (11, 8, 1),
    "fp4x2": (17, 4, 2),
}


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


DLTensor = struct(
    data=c.c_void_p,
    device=c.c_int32 * 2,
    ndim=c.c_int32,
    dtype=struct(code=c.c_uint8, bits=c.c_uint8, lanes=c.c_uint16),
    shape=c.POINTER(c.c_int64),
    strides=c.POINTER(c.c_int64),
    byte_offset=c.c_uint64,
)
Legacy = struct(tensor=DLTensor, manager=c.c_void_p, deleter=c.c_void_p)
Versioned = struct(version=c.c_uint32 * 2, manager=c.c_void_p, deleter=c.c_void_p, flags=c.c_uint64, tensor=DLTensor)
Borrow = c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(DLTensor))
CurrentStream = c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
Api = struct(version=c.c_uint32 * 2, older=c.c_void_p, owning=c.c_void_p * 3, borrow=Borrow, stream=CurrentStream)

new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))


class Array:
    _next_address = 0x7000_0000_0000

    def __init__(self, *shape, dtype="bf16", device=(CUDA, 0), strides=None, byte_offset=0):
        self.address = Array._next_address
        Array._next_address += (math.prod(shape) * 16 // 256 + 1) * 256
        self.device = device
        sizes = (c.c_int64 * len(shape))(*shape)
        steps = strides and (c.c_int64 * len(strides))(*strides)
        self.view = DLTensor(self.address, device, len(shape), DTYPES[dtype], sizes, steps, byte_offset)


def stream_of(device):
    """The current stream of ExchangeArray's library."""
    return 0x5000 + device


@Borrow
def _borrow(array, view):
    view[0] = array.view
    return 0


@CurrentStream
def _current_stream(_device_type, device, stream):
    stream[0] = stream_of(device)
    return 0


_API = Api(version=(1, 3), borrow=_borrow, stream=_current_stream)
_API_NAME = b"dlpack_exchange_api"  # a capsule only borrows its name


class ExchangeArray(Array):
    """Has only the C exchange API."""

    __dlpack_c_exchange_api__ = new_capsule(c.addressof(_API), _API_NAME, None)


class HostBacked(ExchangeArray):
    """An fp32 tensor whose memory is real, which is the stand-in's device memory too."""

    def __init__(self, values, **options):
        super().__init__(len(values), dtype="fp32", **options)
        self.values = (c.c_float * len(values))(*values)
        self.address = self.view.data = c.addressof(self.values)


class LegacyArray(Array):
    """Has only __dlpack__, as it was before DLPack 1.0."""

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        self.consumer_stream = stream
        self.owned = Legacy(self.view)
        self.capsule = new_capsule(c.addressof(self.owned), b"dltensor", None)
        return self.capsule


class VersionedArray(LegacyArray):
    version = (1, 0)
    flags = 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.consumer_stream = stream
        self.owned = Versioned(version=self.version, flags=self.flags, tensor=self.view)
        self.capsule = new_capsule(c.addressof(self.owned), b"dltensor_versioned", None)
        return self.capsule


def store_arguments(kind=ExchangeArray, tokens=3, width=64, dtype="bf16", device=(CUDA, 0)):
    rows = {"k": tokens, "v": tokens, "k_cache": 100, "v_cache": 100}
    arrays = {name: kind(count, width, dtype=dtype, device=device) for name, count in rows.items()}
    return arrays | {"indices": kind(tokens, dtype="int64", device=device)}


Launch = struct(
    symbol=c.c_char_p,
    function=c.c_void_p,
    context=c.c_void_p,
    stream=c.c_void_p,
    arguments=c.c_void_p,
    argument_bytes=c.c_uint32,
    device=c.c_int32,
    grid=c.c_uint32 * 3,
    block=c.c_uint32 * 3,
    cluster=c.c_uint32 * 3,
    shared_bytes=c.c_uint32,
    pdl=c.c_int32,
    cooperative=c.c_int32,
    captured=c.c_int32,
)


class FakeCuda:
    def __init__(self, path):
        self.library = c.CDLL(path)
        self.library.fake_cuda_launch.restype = c.POINTER(Launch)
        self._earlier = self.library.fake_cuda_launch_count()

    def calls(self, symbol):
        return self.library.fake_cuda_calls(symbol.encode())

    @property
    def launches(self):
        """Those since this object was made."""
        count = self.library.fake_cuda_launch_count()
        return [self.library.fake_cuda_launch(index)[0] for index in range(self._earlier, count)]

    def only_arguments(self, layout):
        (launch,) = self.launches
        return layout.from_buffer_copy(c.string_at(launch.arguments, launch.argument_bytes).ljust(c.sizeof(layout)))
