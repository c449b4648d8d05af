// The built-in ops and their queries. Each takes its declaration's fields by position, as its torch schema has them.

#include <utility>

#include "ops/op.hpp"
#include "python/methods.hpp"
#include "python/tensors.hpp"

namespace kjit::python {
namespace {

/// An unknown name is a mistake. A library's own dtype that kjit lacks is only unsupported, so a query says no to it.
DType read_dtype(PyObject* object) {
  const Ref name = call_host("value_text", "(O)", object);
  try {
    return parse_dtype(to_text(name.get()));
  } catch (const Error& error) {
    throw Error(PyUnicode_Check(object) ? error.kind() : ErrorKind::kUnsupported, error.what());
  }
}

DType to_dtype(PyObject* object) {
  // A server passes the same object in every call. The GIL guards these, and the reference keeps its address unique.
  static PyObject* latest = nullptr;
  static DType meaning = DType::kBool;
  if (object == latest) return meaning;
  const DType parsed = read_dtype(object);
  meaning = parsed;
  Py_DecRef(std::exchange(latest, share(object).release()));
  return parsed;
}

/// Fills one call's struct of arguments.
class Reader {
 public:
  Reader(const ops::Function& function, Arguments given)
      : function_(&function), next_(given.begin()), end_(given.end()) {}

  void fill(ops::Arguments& arguments) {
    try {
      for (const ops::Field& field : function_->fields) {
        field_ = &field;
        name_ = field.name;
        std::visit([this](auto place) { read(place); }, arguments[field]);
      }
    } catch (const BadArgument& bad) {
      bad.raise_for(std::string(function_->name) + ": " + name_);
    }
    if (next_ != end_) raise(PyExc_TypeError, std::string(function_->name) + ": too many arguments");
  }

  Stream stream() const { return tensors_.stream().value_or(nullptr); }

 private:
  /// PyTorch's dispatcher drops the last arguments where they equal their defaults. For those this gives null.
  PyObject* next() { return next_ != end_ ? *next_++ : nullptr; }

  PyObject* next_unless_none() {
    PyObject* object = next();
    return object != Py_None ? object : nullptr;
  }

  void read(Tensor* tensor) {
    PyObject* object = field_->may_be_absent ? next_unless_none() : next();
    if (object != nullptr) tensors_.read(object, field_->is_written, *tensor);
  }

  void read(std::optional<Tensor>* tensor) {
    if (PyObject* object = next_unless_none()) tensors_.read(object, field_->is_written, tensor->emplace());
  }

  void read(std::int64_t* integer) {
    PyObject* object = next();
    if (object == nullptr) return;
    *integer = PyLong_AsLongLong(object);
    if (*integer == -1) check_conversion(object, "a 64-bit integer");
  }

  void read(float* real) {
    PyObject* object = next();
    if (object == nullptr) return;
    *real = static_cast<float>(PyFloat_AsDouble(object));
    if (*real == -1) check_conversion(object, "a float");
  }

  void read(bool* flag) {
    PyObject* object = next();
    if (object == nullptr) return;
    const int truth = PyObject_IsTrue(object);
    if (truth == -1) check_conversion(object, "a bool");
    *flag = truth == 1;
  }

  void read(DType* dtype) {
    if (PyObject* object = next()) *dtype = to_dtype(object);
  }

  void read(std::optional<DType>* dtype) {
    if (PyObject* object = next_unless_none()) *dtype = to_dtype(object);
  }

  void read(ops::Word word) {
    PyObject* object = next();
    if (object == nullptr) return;
    if (!PyUnicode_Check(object)) fail_type(object, "a str");
    word.set(to_text(object), function_->name, name_);
  }

  /// A schema has no unions, so this takes two: an optional tensor, then the number to use without it.
  void read(ops::Scale* scale) {
    PyObject* on_device = next_unless_none();
    read(&std::get<float>(*scale));
    if (on_device != nullptr) tensors_.read(on_device, false, scale->emplace<Tensor>());
  }

  void read(ops::SlotOptions* slots) {
    name_ = "size_limit";
    read(&slots->size_limit);
    name_ = "reserved_skip_index";
    read(&slots->reserved_skip_index);
    name_ = "skip_negative";
    read(&slots->skip_negative);
  }

  const ops::Function* function_;
  Arguments::iterator next_;
  Arguments::iterator end_;
  const ops::Field* field_ = nullptr;
  const char* name_ = nullptr;
  TensorReader tensors_;
};

/// On the tensors' current stream.
Ref run(const ops::Function& function, Arguments given) {
  ops::Arguments arguments(function);
  Reader reader(function, given);
  reader.fill(arguments);
  with_runtime([&](Runtime& runtime) { function.run(runtime, arguments.data(), reader.stream()); });
  return share(Py_None);
}

/// The arch, or None, follows the fields.
Ref ask(const ops::Function& function, Arguments given) {
  if (given.size() != function.fields.size() + 1) raise(PyExc_TypeError, "expected the key and an arch");
  ops::Arguments key(function);
  Reader(function, given.first(function.fields.size())).fill(key);
  std::optional<Target> target;
  if (given.back() != Py_None) target = Target::parse(to_text(own(PyObject_Str(given.back())).get()));
  const Support support = with_runtime([&](Runtime& runtime) { return function.ask(runtime, key.data(), target); });
  return share(support ? Py_True : Py_False);
}

/// `self` is a capsule of the Function.
template <Ref (*Body)(const ops::Function&, Arguments)>
PyObject* bound(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  const auto* function = static_cast<const ops::Function*>(PyCapsule_GetPointer(self, nullptr));
  return guarded([&] { return Body(*function, {args, static_cast<std::size_t>(count)}); });
}

}  // namespace

void add_ops(PyObject* module) {
  for (const ops::Op& op : ops::all_ops()) {
    for (const ops::Function& function : op.functions) {
      const auto entry = reinterpret_cast<void (*)()>(function.run != nullptr ? &bound<run> : &bound<ask>);
      // The function object points to it until the very end.
      auto* method = new PyMethodDef{function.name, reinterpret_cast<PyCFunction>(entry), METH_FASTCALL, function.doc};
      const Ref self = own(PyCapsule_New(const_cast<ops::Function*>(&function), nullptr, nullptr));
      const Ref object = own(PyCFunction_NewEx(method, self.get(), nullptr));
      if (PyModule_AddObjectRef(module, function.name, object.get()) != 0) throw Raised();
    }
  }
}

}  // namespace kjit::python
