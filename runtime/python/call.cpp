#include "python/call.hpp"

#include <utility>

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

}  // namespace

std::string_view Call::word() {
  PyObject* object = next();
  if (!PyUnicode_Check(object)) fail_type(object, "a str");
  return to_text(object);
}

DType Call::dtype() {
  // A server passes the same object in every call. The GIL guards these, and the reference keeps its address unique.
  static PyObject* latest = nullptr;
  static DType meaning = DType::kBool;
  PyObject* object = next();
  if (object == latest) return meaning;
  const DType parsed = read_dtype(object);
  meaning = parsed;
  Py_DecRef(std::exchange(latest, share(object).release()));
  return parsed;
}

std::optional<Target> Call::target() {
  if (skip_none()) return std::nullopt;
  return Target::parse(to_text(own(PyObject_Str(next())).get()));
}

std::string Call::last_argument(std::string_view schema) const {
  const std::string_view op = schema.substr(0, schema.find('('));
  std::string_view list = schema.substr(0, schema.rfind(") ->"));
  for (std::size_t index = 1; index < taken_; ++index) list.remove_prefix(list.find(',') + 1);
  const std::string_view declaration = list.substr(0, list.find(','));
  return std::string(op) + ":" + std::string(declaration.substr(declaration.rfind(' ')));
}

void Call::check_conversion(const char* expected) const {
  if (PyErr_Occurred() == nullptr) return;
  const bool overflow = PyErr_ExceptionMatches(PyExc_OverflowError) != 0;
  take_exception_text();
  if (overflow) throw BadArgument{false, std::string("does not fit ") + expected};
  fail_type(args_[taken_ - 1], expected);
}

void Call::fail_count() { raise(PyExc_TypeError, "the arguments are not as many as the op's schema has"); }

}  // namespace kjit::python
