// Users' typed ops. A call turns Python's objects into OpArgs, allocates the outputs that it wasn't given, and leaves
// every check to the library.

#include "python/typed_op.hpp"

#include <algorithm>

#include "python/convert.hpp"
#include "python/methods.hpp"
#include "python/tensors.hpp"
#include "python/traced_outputs.hpp"
#include "spec/dtype.hpp"
#include "typed/stack_vector.hpp"

namespace kjit::python {
namespace {

using typed::Argument;
using Kind = Argument::Kind;

constexpr const char* kOpCapsule = "kjit.Op";

const TypedOp& to_op(PyObject* capsule) {
  const void* op = PyCapsule_GetPointer(capsule, kOpCapsule);
  if (op == nullptr) throw Raised();
  return *static_cast<const TypedOp*>(op);
}

/// The kind of scalar that Python gives for an argument. A choice or a dtype stays a key.
Kind python_kind(const typed::Form& form, const Argument& argument) {
  if (argument.kind != Kind::kKey) return argument.kind;
  const ParamKind kind = form.declaration->params[argument.slot].kind();
  if (kind == ParamKind::kInteger) return Kind::kInt;
  if (kind == ParamKind::kFloat) return Kind::kFloat;
  return kind == ParamKind::kBoolean ? Kind::kBool : Kind::kKey;
}

bool may_be_absent(const Argument& argument) {
  return argument.kind == Kind::kKey || argument.fallback || argument.pattern.is_optional;
}

/// Guarded by the GIL, and never freed.
PyObject* dtype_keyword(DType dtype) {
  static std::array<PyObject*, 256> keywords{};
  PyObject*& keyword = keywords[static_cast<std::size_t>(dtype)];
  if (keyword != nullptr) return keyword;
  const Ref name = to_python(std::ranges::find(all_dtypes(), dtype, &DTypeNames::dtype)->torch_name);
  keyword = call_host("dtype_keyword", "(O)", name.get()).release();
  return keyword;
}

class Call {
 public:
  /// As METH_FASTCALL has them: the values of the keywords follow the others.
  // NOLINTNEXTLINE(*-member-init): objects_ is set as far as the op has arguments.
  Call(const TypedOp& op, Arguments positional, PyObject* keywords) : op_(&op), form_(&op.form()) {
    const std::size_t count = form_->arguments.size();
    if (positional.size() > count)
      refuse("takes " + std::to_string(count) + " arguments, not " + std::to_string(positional.size()));
    for (std::size_t place = 0; place < count; ++place)
      objects_[place] = place < positional.size() ? positional[place] : nullptr;
    for (Py_ssize_t index = 0; keywords != nullptr && index < PyTuple_Size(keywords); ++index) {
      place_keyword(to_text(PyTuple_GetItem(keywords, index)), *(std::to_address(positional.end()) + index));
    }
    for (std::size_t place = 0; place < form_->inputs; ++place) read(place);
  }

  void read_outputs() {
    for (std::size_t place = form_->inputs; place < form_->arguments.size(); ++place) {
      if (objects_[place] == nullptr || objects_[place] == Py_None) objects_[place] = allocate(place);
      read(place);
    }
  }

  std::span<const OpArg> args() { return args_.all(); }

  Stream stream() const {
    if (const std::optional<Stream> stream = reader_.stream()) return *stream;
    return static_cast<Stream>(PyLong_AsVoidPtr(call_host("ambient_stream", "(O)", Py_None).get()));
  }

  /// None, the one output, or a tuple of them.
  Ref result() const {
    const Arguments outputs = Arguments(objects_).subspan(form_->inputs, form_->arguments.size() - form_->inputs);
    if (outputs.size() < 2) return share(outputs.empty() ? Py_None : outputs[0]);
    Ref tuple = own(PyTuple_New(std::ssize(outputs)));
    for (Py_ssize_t index = 0; PyObject * output : outputs)
      PyTuple_SetItem(tuple.get(), index++, share(output).release());
    return tuple;
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const { raise(PyExc_TypeError, form_->name + ": " + problem); }

  void place_keyword(std::string_view name, PyObject* value) {
    const auto found = std::ranges::find(form_->arguments, name, &Argument::name);
    if (found == form_->arguments.end()) refuse("there is no argument " + std::string(name));
    PyObject*& object = objects_[static_cast<std::size_t>(found - form_->arguments.begin())];
    if (std::exchange(object, value) != nullptr) refuse(found->name + " is given twice");
  }

  void read(std::size_t place) {
    const Argument& argument = form_->arguments[place];
    PyObject* object = objects_[place];
    if ((object == nullptr || object == Py_None) && may_be_absent(argument)) {
      args_.emplace_back();
      return;
    }
    if (object == nullptr) refuse(argument.name + " is missing");
    try {
      args_.emplace_back(convert(object, argument));
    } catch (const BadArgument& bad) {
      bad.raise_for(form_->name + ": " + argument.name);
    }
  }

  OpArg convert(PyObject* object, const Argument& argument) {
    const Kind kind = python_kind(*form_, argument);
    if (kind == Kind::kTensor) {
      Tensor& tensor = tensors_.emplace_back();
      reader_.read_exact(object, argument.pattern.is_written, tensor);
      return tensor;
    }
    if (kind == Kind::kInt) {
      const std::int64_t integer = PyLong_AsLongLong(object);
      if (integer == -1) check_conversion(object, "a 64-bit integer");
      return integer;
    }
    if (kind == Kind::kKey) {
      PyObject* word = PyType_Check(object) ? PyObject_GetAttrString(object, "__name__") : PyObject_Str(object);
      return to_text(made_.emplace_back(own(word)).get());
    }
    const double real = PyFloat_AsDouble(object);
    if (real == -1) check_conversion(object, kind == Kind::kFloat ? "a float" : "a bool");
    if (kind == Kind::kFloat) return real;
    if (real != 0 && real != 1) fail_type(object, "a bool");
    return real == 1;
  }

  /// Through the first input's own library, so that its allocator knows the memory, the stream and any graph capture.
  PyObject* allocate(std::size_t place) {
    static PyObject* const kNewEmpty = own(PyUnicode_InternFromString("new_empty")).release();
    const std::span<const OpArg> inputs = args().first(form_->inputs);
    const Tensor wanted = op_->output(inputs, place - form_->inputs);
    const auto is_on_gpu = [](const OpArg& arg) { return arg.tensor != nullptr && arg.tensor->device >= 0; };
    const auto like = std::ranges::find_if(inputs, is_on_gpu);
    const Ref make(like != inputs.end()
                       ? PyObject_GetAttr(objects_[static_cast<std::size_t>(like - inputs.begin())], kNewEmpty)
                       : nullptr);
    if (!make) {
      PyErr_Clear();
      refuse(form_->arguments[place].name + " is missing, and can only be allocated beside a PyTorch input on the GPU");
    }
    const Ref shape = own(PyTuple_New(static_cast<Py_ssize_t>(wanted.rank)));
    for (std::size_t dim = 0; dim < wanted.rank; ++dim) {
      PyTuple_SetItem(shape.get(), static_cast<Py_ssize_t>(dim), own(PyLong_FromLongLong(wanted.shape[dim])).release());
    }
    PyObject* keywords = wanted.dtype != like->tensor->dtype ? dtype_keyword(wanted.dtype) : nullptr;
    // PyTorch reads sizes faster as separate arguments, but then needs at least one.
    const Ref sizes = wanted.rank > 0 ? share(shape.get()) : own(PyTuple_Pack(1, shape.get()));
    return made_.emplace_back(own(PyObject_Call(make.get(), sizes.get(), keywords))).get();
  }

  const TypedOp* op_;
  const typed::Form* form_;
  TensorReader reader_;
  std::vector<Ref> made_;
  std::array<PyObject*, typed::kMaxArguments> objects_;
  typed::StackVector<OpArg, typed::kMaxArguments> args_;
  typed::StackVector<Tensor, typed::kMaxArguments> tensors_;
};

Ref run(const TypedOp& op, Call& call) {
  call.read_outputs();
  Stream stream = call.stream();
  {
    const WithoutGil unlocked;
    op.call(call.args(), stream);
  }
  return call.result();
}

/// For PyTorch's dispatcher, to which an output is an argument.
Ref run_for_nothing(const TypedOp& op, Call& call) {
  run(op, call);
  return share(Py_None);
}

Ref spec_of(const TypedOp& op, Call& call) { return to_capsule(op.spec(call.args())); }

template <Ref (*Body)(const TypedOp&, Call&)>
PyObject* bound(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const TypedOp& op = to_op(self);
    Call call(op, {args, static_cast<std::size_t>(count)}, keywords);
    return Body(op, call);
  });
}

template <Ref (*Body)(const TypedOp&, Call&)>
Ref bind(const Ref& capsule) {
  static PyMethodDef definition{"op", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&bound<Body>)),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  return own(PyCFunction_NewEx(&definition, capsule.get(), nullptr));
}

/// For each argument: its name, its type in a PyTorch schema, whether it is written or may be absent, and for an output
/// its dtype and shape as Python source.
Ref describe(const typed::Form& form) {
  constexpr std::array kTypes{"Tensor", "SymInt", "float", "bool", "str"};
  Ref rows = own(PyList_New(0));
  for (std::size_t place = 0; const Argument& argument : form.arguments) {
    const Kind kind = python_kind(form, argument);
    const char* type =
        kind == Kind::kInt && argument.kind == Kind::kKey ? "int" : kTypes.at(static_cast<std::size_t>(kind));
    const std::string source = place++ >= form.inputs ? TracedOutputs(form).source(argument) : "";
    const Ref row = own(Py_BuildValue("(ssiis)", argument.name.c_str(), type, argument.pattern.is_written,
                                      may_be_absent(argument), source.c_str()));
    if (PyList_Append(rows.get(), row.get()) != 0) throw Raised();
  }
  return rows;
}

Ref add_op(Arguments args) {
  const auto [kernel, name, signature, passed, grid, block, cluster, shared_bytes, entry, values, require,
              cooperative] = unpack<12>(args);
  const auto text = [](PyObject* object) { return std::string(to_text(object)); };
  auto op = std::make_unique<TypedOp>(
      runtime(), to_template(kernel),
      OpDeclaration{text(name), text(signature), text(passed), text(grid), text(block), text(cluster),
                    text(shared_bytes), text(entry), text(values), text(require),
                    cooperative != Py_None ? std::optional(cooperative == Py_True) : std::nullopt});
  const Ref capsule = own(PyCapsule_New(op.get(), kOpCapsule, [](PyObject* dying) {
    delete static_cast<TypedOp*>(PyCapsule_GetPointer(dying, kOpCapsule));
  }));
  const TypedOp& kept = *op.release();
  return own(Py_BuildValue("(OsOOOOO)", capsule.get(), kept.form().name.c_str(),
                           to_capsule(kept.kernel_template()).get(), bind<run>(capsule).get(),
                           bind<run_for_nothing>(capsule).get(), bind<spec_of>(capsule).get(),
                           describe(kept.form()).get()));
}

Ref encode_value(Arguments args) {
  const auto [op, index, word] = unpack<3>(args);
  const Param& param = to_op(op).form().declaration->params.at(static_cast<std::size_t>(to_integer(index)));
  return own(PyLong_FromLongLong(param.parse(to_text(word))));
}

Ref torch_dtype_names(Arguments args) {
  unpack<0>(args);
  Ref names = own(PyDict_New());
  for (const DTypeNames& dtype : all_dtypes()) {
    const Ref code = own(PyLong_FromLongLong(Value(dtype.dtype).number));
    if (PyDict_SetItem(names.get(), code.get(), to_python(dtype.torch_name).get()) != 0) throw Raised();
  }
  return names;
}

}  // namespace

std::vector<PyMethodDef> typed_op_methods() {
  return {method<add_op>("add_op"), method<encode_value>("encode_value"),
          method<torch_dtype_names>("torch_dtype_names")};
}

std::shared_ptr<const Example> to_example(PyObject* op, PyObject* args) {
  const auto objects = to_vector<PyObject*>(args, std::identity());
  const auto call = std::make_shared<Call>(to_op(op), objects, nullptr);
  call->read_outputs();
  return {new Example(to_op(op).example(call->args(), call->stream())),
          [call](const Example* example) { delete example; }};
}

}  // namespace kjit::python
