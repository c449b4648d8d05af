#pragma once

#include <optional>
#include <vector>

#include "python/dlpack.hpp"
#include "python/interpreter.hpp"

namespace kjit::python {

/// What is wrong with an argument, in words that follow its name. Whoever knows the name catches it.
struct BadArgument {
  bool wrong_type;  ///< A TypeError, as against a bad value.
  std::string problem;

  [[noreturn]] void raise_for(const std::string& argument) const;
};

[[noreturn]] void fail_type(PyObject* object, std::string_view expected);

/// After a conversion that gave -1: throws BadArgument if that was for an error.
void check_conversion(PyObject* object, const char* expected);

/// Reads the tensors of one call, and keeps their memory alive until it is destroyed.
class TensorReader {
 public:
  /// Without a stream, the first CUDA tensor's library gives its current one.
  explicit TensorReader(std::optional<Stream> stream = {}) : stream_(stream) {}

  static bool is_tensor(PyObject* object);

  /// Throws BadArgument.
  void read(PyObject* object, bool written, Tensor& tensor);
  /// The same, but it tells the microscaling dtypes from uint8.
  void read_exact(PyObject* object, bool written, Tensor& tensor);
  Tensor read(PyObject* object) {
    Tensor tensor;
    read(object, false, tensor);
    return tensor;
  }

  std::optional<Stream> stream() const { return stream_; }

 private:
  kjit_dtype read_any(PyObject* object, bool written, Tensor& tensor);
  void borrow(const dlpack::ExchangeApi& api, PyObject* object, kjit_tensor& view);
  kjit_tensor import_capsule(PyObject* object, bool written);

  std::optional<Stream> stream_;
  std::vector<Ref> capsules_;
};

}  // namespace kjit::python
