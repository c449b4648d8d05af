// Launching a user's kernel. Python's values have no C types, so each is converted to what the kernel's signature has.

#include <cmath>
#include <cstring>
#include <limits>

#include "python/methods.hpp"
#include "python/tensors.hpp"

namespace kjit::python {
namespace {

/// The places of `launch`'s own arguments. The kernel's follow them.
enum Place : std::uint8_t { kSpec, kEntry, kGrid, kBlock, kCluster, kSharedBytes, kStream, kFirstValue };

/// Where a converted argument lives until the launch.
struct Slot {
  std::optional<Tensor> tensor;
  std::uint64_t scalar = 0;
  Ref bytes;

  template <class T>
  const void* keep(T value) {
    std::memcpy(&scalar, static_cast<const void*>(&value), sizeof(value));
    return &scalar;
  }
};

[[noreturn]] void fail_conversion(PyObject* object, std::string_view expected) {
  take_exception_text();
  fail_type(object, expected);
}

[[noreturn]] void fail_range(PyObject* object, const std::string& type) {
  throw BadArgument{false,
                    "is " + std::string(to_text(own(PyObject_Repr(object)).get())) + ", which does not fit " + type};
}

/// Both hosts and GPUs are little-endian, so a narrower integer is the start of this one.
std::uint64_t to_integer_bits(PyObject* object, ArgKind kind, unsigned bits) {
  const Ref number(PyNumber_Index(object));
  if (!number) fail_conversion(object, "an int");
  const bool is_signed = kind == ArgKind::kSigned;
  const std::uint64_t value =
      is_signed ? static_cast<std::uint64_t>(PyLong_AsLongLong(number.get())) : PyLong_AsUnsignedLongLong(number.get());
  const std::uint64_t above_least = is_signed ? value + (std::uint64_t{1} << (bits - 1)) : value;
  if (PyErr_Occurred() == nullptr && (bits == 64 || above_least >> bits == 0)) return value;
  PyErr_Clear();
  fail_range(object, kind == ArgKind::kBool ? "a bool" : (is_signed ? "an int" : "a uint") + std::to_string(bits));
}

const void* to_float(PyObject* object, std::size_t size, Slot& slot) {
  const double value = PyFloat_AsDouble(object);
  if (value == -1 && PyErr_Occurred() != nullptr) fail_conversion(object, "a float");
  if (size == sizeof(double)) return slot.keep(value);
  if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max()) fail_range(object, "a float");
  return slot.keep(static_cast<float>(value));
}

/// A plain int is refused: it is far more often a misplaced argument than an address.
const void* to_pointer(PyObject* object, Slot& slot) {
  if (object == Py_None) return slot.keep(std::uint64_t{0});
  const Ref address = call_host("address", "(O)", object);
  if (address.get() == Py_None) fail_type(object, "a tensor with memory of its own, None or a ctypes.c_void_p");
  return slot.keep(PyLong_AsVoidPtr(address.get()));
}

/// The size is the object's own, for the kernel to check.
Arg to_struct(PyObject* object, Slot& slot) {
  const Ref view(PyMemoryView_FromObject(object));
  if (!view) fail_conversion(object, "a struct, as bytes or a ctypes object");
  slot.bytes = own(PyBytes_FromObject(view.get()));
  const std::string_view bytes = to_text(slot.bytes.get());
  return {bytes.data(),
          {ArgKind::kStruct, static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size(), UINT32_MAX))}};
}

Arg to_arg(PyObject* object, const ArgType& wanted, Slot& slot) {
  if (slot.tensor) return *slot.tensor;
  if (wanted.kind == ArgKind::kPointer) return {to_pointer(object, slot), wanted};
  if (wanted.kind == ArgKind::kFloat) return {to_float(object, wanted.size, slot), wanted};
  if (wanted.kind == ArgKind::kStruct || wanted.size > sizeof(slot.scalar)) return to_struct(object, slot);
  return {slot.keep(to_integer_bits(object, wanted.kind, wanted.kind == ArgKind::kBool ? 1 : wanted.size * 8)), wanted};
}

std::size_t to_size(PyObject* object) { return to_integer_bits(object, ArgKind::kUnsigned, 32); }

Dim3 to_dim3(PyObject* object) {
  if (!PyTuple_Check(object) && !PyList_Check(object)) return to_size(object);
  std::array<std::size_t, 3> sizes{1, 1, 1};
  const Py_ssize_t count = PySequence_Size(object);
  if (count < 1 || count > 3) throw BadArgument{false, "has " + std::to_string(count) + " sizes, expected 1 to 3"};
  for (Py_ssize_t dim = 0; dim < count; ++dim) {
    sizes[static_cast<std::size_t>(dim)] = to_size(own(PySequence_GetItem(object, dim)).get());
  }
  return {sizes[0], sizes[1], sizes[2]};
}

Stream to_stream(PyObject* object) {
  return reinterpret_cast<Stream>(to_integer_bits(object, ArgKind::kUnsigned, 64));  // NOLINT(*-no-int-to-ptr)
}

class Launcher {
 public:
  explicit Launcher(Arguments args) : args_(args), spec_(&to_spec(args[kSpec])), slots_(args.size() - kFirstValue) {}

  void run() {
    Launch config{.grid = to_dim3(at(kGrid)),
                  .block = to_dim3(at(kBlock)),
                  .cluster = to_dim3(at(kCluster)),
                  .shared_bytes = to_size(at(kSharedBytes))};
    const std::size_t entry = to_size(at(kEntry));
    TensorReader tensors(args_[kStream] != Py_None ? std::optional(to_stream(at(kStream))) : std::nullopt);
    const int device = read_tensors(tensors);
    const Kernel kernel = with_runtime([&](Runtime& runtime) { return runtime.kernel(*spec_, device).entry(entry); });
    const std::vector<Arg> values = convert(kernel.signature());
    const std::optional<Stream> stream = tensors.stream();
    config.stream = stream ? *stream : to_stream(call_host("ambient_stream", "(i)", kernel.gpu().ordinal).get());
    const WithoutGil unlocked;
    kernel.launch_with(config, values);
  }

  /// Names the argument that was read last.
  std::string last_argument() const {
    constexpr std::array kNames{"spec", "entry", "grid", "block", "cluster", "shared_bytes", "stream"};
    return spec_->text() + ": " +
           (place_ < kFirstValue ? kNames[place_] : "argument " + std::to_string(place_ - kFirstValue + 1));
  }

 private:
  PyObject* at(std::size_t place) { return args_[place_ = place]; }

  /// Returns the first CUDA tensor's device, which decides the kernel and so must be known before its signature.
  int read_tensors(TensorReader& tensors) {
    int device = kCurrentDevice;
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      PyObject* object = at(kFirstValue + index);
      if (!TensorReader::is_tensor(object)) continue;
      const Tensor& tensor = slots_[index].tensor.emplace(tensors.read(object));
      if (device == kCurrentDevice && tensor.device >= 0) device = tensor.device;
    }
    return device;
  }

  std::vector<Arg> convert(std::span<const ArgType> signature) {
    // The kernel refuses a wrong count before it looks at any value.
    std::vector<Arg> values(slots_.size(), Arg(nullptr, {}));
    if (slots_.size() != signature.size()) return values;
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      values[index] = to_arg(at(kFirstValue + index), signature[index], slots_[index]);
    }
    return values;
  }

  Arguments args_;
  const Spec* spec_;
  std::vector<Slot> slots_;
  std::size_t place_ = kSpec;
};

}  // namespace

Ref launch(Arguments args) {
  if (args.size() < kFirstValue) raise(PyExc_TypeError, "too few arguments");
  Launcher launcher(args);
  try {
    launcher.run();
  } catch (const BadArgument& bad) {
    bad.raise_for(launcher.last_argument());
  }
  return share(Py_None);
}

}  // namespace kjit::python
