#include "python/tensors.hpp"

#include <array>
#include <utility>

#include "bindings/convert.hpp"

namespace kjit::python {
namespace {

/// How the objects of one type give up their memory.
struct Producer {
  PyTypeObject* type = nullptr;  ///< A strong reference, so that no other type can take its address.
  bool is_tensor = false;
  const dlpack::ExchangeApi* api = nullptr;  ///< Null if they must be asked for a capsule.
};

/// Guarded by the GIL. A process passes few types, and the oldest makes room.
std::array<Producer, 16> producers;
std::size_t producers_seen = 0;

const dlpack::ExchangeApi* usable_api(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, dlpack::kExchangeCapsule) == 0) return nullptr;
  const auto* api = static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule, dlpack::kExchangeCapsule));
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) api = api->older;
  return api != nullptr && api->borrow != nullptr ? api : nullptr;
}

[[noreturn, gnu::noinline]] void fail_export() {
  throw BadArgument{false, "is not a dense tensor in CUDA memory: " + take_exception_text()};
}

[[noreturn, gnu::noinline]] void fail_tensor(const char* problem) { throw BadArgument{false, problem}; }

[[gnu::noinline]] Producer meet_producer(PyTypeObject* type) {
  auto* type_object = reinterpret_cast<PyObject*>(type);
  const Ref access = call_host("tensor_access", "(O)", type_object);
  const Producer producer{type, access.get() != Py_False, usable_api(access.get())};
  Py_IncRef(type_object);
  const Producer oldest = std::exchange(producers[producers_seen++ % producers.size()], producer);
  Py_DecRef(reinterpret_cast<PyObject*>(oldest.type));
  return producer;
}

Producer producer_of(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  for (const Producer& producer : producers) {
    if (producer.type == type) return producer;
  }
  return meet_producer(type);
}

}  // namespace

void BadArgument::raise_for(const std::string& argument) const {
  if (wrong_type) raise(PyExc_TypeError, argument + " " + problem);
  throw Error(ErrorKind::kInvalidArgument, argument + " " + problem);
}

void fail_type(PyObject* object, std::string_view expected) {
  throw BadArgument{true, "has type " + type_name(object) + ", expected " + std::string(expected)};
}

void check_conversion(PyObject* object, const char* expected) {
  if (PyErr_Occurred() == nullptr) return;
  const bool overflow = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
  take_exception_text();
  if (overflow) throw BadArgument{false, std::string("does not fit ") + expected};
  fail_type(object, expected);
}

bool TensorReader::is_tensor(PyObject* object) { return producer_of(object).is_tensor; }

[[gnu::always_inline]] inline kjit_dtype TensorReader::read_any(PyObject* object, bool written, Tensor& tensor) {
  const Producer producer = producer_of(object);
  kjit_tensor view;
  if (producer.api != nullptr) [[likely]] {
    borrow(*producer.api, object, view);
  } else {
    if (!producer.is_tensor) fail_type(object, "a tensor with memory of its own");
    view = import_capsule(object, written);
  }
  if (const char* problem = bindings::to_tensor(view, tensor)) fail_tensor(problem);
  return view.dtype;
}

void TensorReader::read(PyObject* object, bool written, Tensor& tensor) { read_any(object, written, tensor); }

void TensorReader::read_exact(PyObject* object, bool written, Tensor& tensor) {
  const kjit_dtype given = read_any(object, written, tensor);
  tensor.dtype = bindings::exact_dtype(given, tensor.dtype);
}

inline void TensorReader::borrow(const dlpack::ExchangeApi& api, PyObject* object, kjit_tensor& view) {
  if (api.borrow(object, &view) != 0) fail_export();
  if (stream_ || !bindings::is_on_gpu(view.device)) return;
  void* stream = nullptr;
  if (api.current_stream(view.device.device_type, view.device.device_id, &stream) != 0) throw Raised();
  stream_ = static_cast<Stream>(stream);
}

kjit_tensor TensorReader::import_capsule(PyObject* object, bool written) {
  const Ref known_stream = stream_ ? own(PyLong_FromVoidPtr(*stream_)) : share(Py_None);
  Ref exported;
  try {
    exported = call_host("export", "(OO)", object, known_stream.get());
  } catch (const Raised&) {
    fail_export();
  }
  PyObject* capsule = PyTuple_GetItem(exported.get(), 0);
  PyObject* stream = PyTuple_GetItem(exported.get(), 1);
  if (stream != Py_None) stream_ = static_cast<Stream>(PyLong_AsVoidPtr(stream));
  if (PyErr_Occurred() != nullptr) fail_export();
  // The capsule is not marked as used, so it still owns the tensor and lets go of it when it dies.
  capsules_.push_back(share(capsule));

  if (PyCapsule_IsValid(capsule, dlpack::kLegacyCapsule) != 0) {
    return *static_cast<const kjit_tensor*>(PyCapsule_GetPointer(capsule, dlpack::kLegacyCapsule));
  }
  using dlpack::VersionedTensor;
  const auto* owned = static_cast<const VersionedTensor*>(PyCapsule_GetPointer(capsule, dlpack::kVersionedCapsule));
  if (owned == nullptr) fail_export();
  if (owned->version.major != dlpack::kMajorVersion) {
    throw BadArgument{false, "came as DLPack " + std::to_string(owned->version.major) + ".x, expected 1.x"};
  }
  if (written && (owned->flags & (VersionedTensor::kReadOnly | VersionedTensor::kCopied)) != 0) {
    throw BadArgument{false, "is read-only, expected a tensor that can be written"};
  }
  return owned->tensor;
}

}  // namespace kjit::python
