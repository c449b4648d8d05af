#pragma once

#include <optional>
#include <string_view>

#include "kjit/ops/qknorm_rope_store.hpp"
#include "kjit/ops/slots.hpp"
#include "python/interpreter.hpp"
#include "python/tensors.hpp"

namespace kjit::python {

/// One call of a built-in op or of its can-use query. Each reading method takes the next argument, so a braced
/// initializer, which is evaluated in order, can read them all.
class Call {
 public:
  explicit Call(Arguments args) : args_(args) {}

  Tensor tensor() { return tensors_.read(next()); }
  /// A tensor that the op writes.
  Tensor output() { return tensors_.read(next(), true); }
  std::optional<Tensor> optional_tensor() { return skip_none() ? std::nullopt : std::optional(tensor()); }
  std::optional<Tensor> optional_output() { return skip_none() ? std::nullopt : std::optional(output()); }

  std::int64_t integer() {
    const std::int64_t value = PyLong_AsLongLong(next());
    if (value == -1) check_conversion("a 64-bit integer");
    return value;
  }

  float real() {
    const double value = PyFloat_AsDouble(next());
    if (value == -1) check_conversion("a float");
    return static_cast<float>(value);
  }

  bool flag() {
    const int truth = PyObject_IsTrue(next());
    if (truth == -1) check_conversion("a bool");
    return truth == 1;
  }

  std::string_view word();
  DType dtype();
  std::optional<DType> optional_dtype() { return skip_none() ? std::nullopt : std::optional(dtype()); }

  /// size_limit, reserved_skip_index and skip_negative.
  ops::SlotOptions slots() {
    return {.size_limit = integer(), .reserved_skip_index = integer(), .skip_negative = flag()};
  }

  /// A schema has no unions, so this takes two: an optional tensor, then the number to use without it.
  ops::Scale scale() {
    const std::optional<Tensor> on_device = optional_tensor();
    const float on_host = real();
    return on_device ? ops::Scale(*on_device) : on_host;
  }

  /// Runs `op(runtime, args..., stream)` on the tensors' current stream. Read all but one of its arguments beforehand:
  /// unlike a braced list, they are evaluated in no fixed order.
  template <class Op, class... Args>
  Ref run(Op op, const Args&... args) {
    finish();
    with_runtime([&](Runtime& runtime) { op(runtime, args..., tensors_.stream().value_or(nullptr)); });
    return share(Py_None);
  }

  /// Asks `query(runtime, values..., target)`, where the target is the last argument.
  template <class Query, class... Values>
  Ref ask(Query query, const Values&... values) {
    const std::optional<Target> arch = target();
    finish();
    return share(with_runtime([&](Runtime& runtime) { return query(runtime, values..., arch); }) ? Py_True : Py_False);
  }

  /// "op: name" of the argument that was read last.
  std::string last_argument(std::string_view schema) const;

 private:
  PyObject* next() {
    if (taken_ == args_.size()) fail_count();
    return args_[taken_++];
  }

  bool skip_none() {
    if (next() == Py_None) return true;
    --taken_;
    return false;
  }

  void finish() const {
    if (taken_ != args_.size()) fail_count();
  }

  std::optional<Target> target();
  void check_conversion(const char* expected) const;
  [[noreturn]] static void fail_count();

  Arguments args_;
  std::size_t taken_ = 0;
  TensorReader tensors_;
};

/// Binds a type with a `kSchema` in PyTorch's syntax and a `static Ref call(Call&)`. The schema names the function and,
/// in errors, its arguments. It is also the docstring, from which the package defines the custom op.
template <class Op>
class Binding {
 public:
  static PyMethodDef definition() {
    static const std::string kName(Op::kSchema, std::string_view(Op::kSchema).find('('));
    return method<invoke>(kName.c_str(), Op::kSchema);
  }

 private:
  static Ref invoke(Arguments args) {
    Call call(args);
    try {
      return Op::call(call);
    } catch (const BadArgument& bad) {
      bad.raise_for(call.last_argument(Op::kSchema));
    }
  }
};

}  // namespace kjit::python
