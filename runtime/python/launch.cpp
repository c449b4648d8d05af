// Launching a user's kernel. Python's values have no C types, so each is converted to what the kernel's signature has.

#include <cmath>
#include <cstring>
#include <limits>

#include "kjit/tensor_map.hpp"
#include "python/convert.hpp"
#include "python/methods.hpp"
#include "python/tensors.hpp"

namespace kjit::python {
namespace {

/// The places of `launch`'s own arguments. The kernel's follow them.
enum Place : std::uint8_t { kSpec, kEntry, kGrid, kBlock, kCluster, kSharedBytes, kStream, kCooperative, kFirstValue };

/// Where a converted argument lives until the launch.
struct Slot {
  std::optional<Tensor> tensor;
  std::uint64_t scalar = 0;
  Ref bytes;
  int device = kCurrentDevice;  ///< Of the tensor, or of the one that a TMA descriptor describes.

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
  Arg arg{bytes.data(),
          {ArgKind::kStruct, static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size(), UINT32_MAX))}};
  arg.device = slot.device;
  return arg;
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

Stream ambient_stream(const Kernel& kernel) {
  return to_stream(call_host("ambient_stream", "(i)", kernel.gpu().ordinal).get());
}

/// The tensor of a kjit.TensorMap, and null for anything else.
Ref described_tensor(PyObject* object) {
  if (!PyBytes_Check(object) || PyBytes_CheckExact(object) || PyObject_HasAttrString(object, "tensor") == 0)
    return nullptr;
  return own(PyObject_GetAttrString(object, "tensor"));
}

class Launcher {
 public:
  explicit Launcher(Arguments args) : args_(args), spec_(&to_spec(args[kSpec])), slots_(args.size() - kFirstValue) {}

  void run() {
    Launch config{.grid = to_dim3(at(kGrid)),
                  .block = to_dim3(at(kBlock)),
                  .cluster = to_dim3(at(kCluster)),
                  .shared_bytes = to_size(at(kSharedBytes))};
    if (args_[kCooperative] != Py_None) config.cooperative = to_integer_bits(at(kCooperative), ArgKind::kBool, 1) != 0;
    const std::size_t entry = to_size(at(kEntry));
    TensorReader tensors(args_[kStream] != Py_None ? std::optional(to_stream(at(kStream))) : std::nullopt);
    const int device = read_tensors(tensors);
    const Kernel kernel = with_runtime([&](Runtime& runtime) { return runtime.kernel(*spec_, device).entry(entry); });
    const std::vector<Arg> values = convert(kernel.signature());
    const std::optional<Stream> stream = tensors.stream();
    config.stream = stream ? *stream : ambient_stream(kernel);
    const WithoutGil unlocked;
    kernel.launch_with(config, values);
  }

  /// Names the argument that was read last.
  std::string last_argument() const {
    constexpr std::array kNames{"spec", "entry", "grid", "block", "cluster", "shared_bytes", "stream", "cooperative"};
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
      Slot& slot = slots_[index];
      if (TensorReader::is_tensor(object)) {
        slot.device = slot.tensor.emplace(tensors.read(object)).device;
      } else if (const Ref tensor = described_tensor(object)) {
        slot.device = tensors.read(tensor.get()).device;
      }
      if (device == kCurrentDevice && slot.device >= 0) device = slot.device;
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

/// Reads one argument, and names it if it is bad.
template <class Read>
auto named(const char* name, Read read, PyObject* object) {
  try {
    return read(object);
  } catch (const BadArgument& bad) {
    bad.raise_for(name);
  }
}

Kernel load(PyObject* capsule, int device) {
  const Spec& spec = to_spec(capsule);
  return with_runtime([&](Runtime& runtime) { return runtime.kernel(spec, device); });
}

Stream stream_for(const Kernel& kernel, PyObject* given) {
  return given != Py_None ? named("stream", to_stream, given) : ambient_stream(kernel);
}

Ref occupancy(Arguments args) {
  const auto [spec, entry, block, cluster, shared_bytes, device, stream] = unpack<7>(args);
  Launch config{.block = named("block", to_dim3, block),
                .cluster = named("cluster", to_dim3, cluster),
                .shared_bytes = named("shared_bytes", to_size, shared_bytes)};
  const Kernel kernel = load(spec, to_device(device)).entry(named("entry", to_size, entry));
  config.stream = stream_for(kernel, stream);
  return own(Py_BuildValue("(ii)", kernel.blocks_per_multiprocessor(config), kernel.resident_blocks(config)));
}

/// Throws unless its elements lie in order, with no gaps.
std::size_t dense_bytes(const Tensor& tensor) {
  if (tensor.rank > Tensor::kMaxRank) throw BadArgument{false, "has too many dimensions"};
  std::int64_t count = 1;
  for (std::size_t dim = tensor.rank; dim-- > 0; count *= tensor.shape[dim]) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] != count) throw BadArgument{false, "is not contiguous"};
  }
  return static_cast<std::size_t>(count * size_of(tensor.dtype));
}

Ref write_variable(Arguments args) {
  const auto [spec, name, value, offset, device, stream] = unpack<6>(args);
  TensorReader tensors(stream != Py_None ? std::optional(named("stream", to_stream, stream)) : std::nullopt);
  Slot slot;
  const auto to_bytes = [&](PyObject* object) -> std::pair<const void*, std::size_t> {
    if (!TensorReader::is_tensor(object)) {
      const Arg arg = to_struct(object, slot);
      return {arg.value, arg.type.size};
    }
    const Tensor tensor = tensors.read(object);
    if (tensor.device >= 0) slot.device = tensor.device;
    return {tensor.data, dense_bytes(tensor)};
  };
  const auto [from, bytes] = named("value", to_bytes, value);
  const Kernel kernel = load(spec, device != Py_None ? to_device(device) : slot.device);
  const Variable variable = kernel.variable(to_text(name));
  if (offset == Py_None && bytes != variable.size()) {
    throw Error(ErrorKind::kInvalidArgument, to_spec(spec).text() + ": " + std::string(to_text(name)) + " has " +
                                                 std::to_string(variable.size()) + " bytes, not " +
                                                 std::to_string(bytes) + "; give an offset to write a part of it");
  }
  const std::size_t start = offset != Py_None ? named("offset", to_size, offset) : 0;
  Stream on = slot.device == kernel.gpu().ordinal ? tensors.stream().value_or(nullptr) : stream_for(kernel, stream);
  {
    const WithoutGil unlocked;
    variable.write(from, bytes, on, start);
  }
  return share(Py_None);
}

Ref read_variable(Arguments args) {
  const auto [spec, name, device, stream] = unpack<4>(args);
  const Kernel kernel = load(spec, to_device(device));
  const Variable variable = kernel.variable(to_text(name));
  Stream on = stream_for(kernel, stream);
  Ref bytes = own(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(variable.size())));
  char* to = PyBytes_AsString(bytes.get());
  const WithoutGil unlocked;
  variable.read(to, variable.size(), on);
  return bytes;
}

auto to_sizes(PyObject* sequence) {
  const auto given = to_vector<std::int64_t>(sequence, to_size);
  std::array<std::int64_t, Tensor::kMaxRank> sizes{};
  if (given.size() > sizes.size()) throw BadArgument{false, "has more sizes than a tensor has dimensions"};
  std::ranges::copy(given, sizes.begin());
  return sizes;
}

Ref tensor_map(Arguments args) {
  const auto [object, box, steps, swizzle, l2_promotion, nan_fill] = unpack<6>(args);
  const auto to_int = [](PyObject* number) { return static_cast<int>(to_integer_bits(number, ArgKind::kSigned, 32)); };
  TensorReader tensors;
  const Tensor tensor = named("tensor_map: tensor", [&](PyObject* given) { return tensors.read(given); }, object);
  const TensorMapOptions options{named("tensor_map: box", to_sizes, box), named("tensor_map: steps", to_sizes, steps),
                                 named("tensor_map: swizzle", to_int, swizzle),
                                 named("tensor_map: l2_promotion", to_int, l2_promotion), nan_fill == Py_True};
  const TensorMap map = with_runtime([&](Runtime& runtime) { return runtime.tensor_map(tensor, options); });
  return own(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(&map), sizeof(map)));
}

}  // namespace

std::vector<PyMethodDef> launch_methods() {
  return {method<launch>("launch"), method<occupancy>("occupancy"), method<write_variable>("write_variable"),
          method<read_variable>("read_variable"), method<tensor_map>("tensor_map")};
}

}  // namespace kjit::python
