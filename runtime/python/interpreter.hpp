#pragma once

// The extension's dealings with the interpreter: references, exceptions, the GIL and the one Runtime.

#include <Python.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "kjit/runtime.hpp"

namespace kjit::python {

using Arguments = std::span<PyObject* const>;

/// Thrown when a Python exception has been set.
struct Raised {};

struct DropReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Ref = std::unique_ptr<PyObject, DropReference>;

/// Takes over the new reference that a C API function returned, or throws if it failed.
inline Ref own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Ref(object);
}

inline Ref share(PyObject* object) {
  Py_IncRef(object);
  return Ref(object);
}

/// Calls a function of kjit._host, which holds what is simpler to say in Python. The format is Py_BuildValue's.
template <class... Values>
Ref call_host(const char* function, const char* format, Values... values) {
  return own(PyObject_CallMethod(own(PyImport_ImportModule("kjit._host")).get(), function, format, values...));
}

[[noreturn]] void raise(PyObject* type, const std::string& message);
/// Clears the pending Python exception and gives the first line of its text. One that is no Exception is thrown on.
std::string take_exception_text();
std::string type_name(PyObject* object);

Ref to_python(std::string_view text);
/// Borrows from a str or a bytes object.
std::string_view to_text(PyObject* object);

inline std::int64_t to_integer(PyObject* object) {
  const std::int64_t value = PyLong_AsLongLong(object);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

/// Made on first use, so that settings may be put in the environment after the import. It is never destroyed.
Runtime& runtime();

/// Lets other Python threads run. Anything that may compile, or wait for a compile or for the driver, belongs in one.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

/// Ctrl-C ends any wait in `work`, with an Error that `entry_point` turns back into the KeyboardInterrupt.
template <class Work>
auto with_runtime(Work work) {
  Runtime& shared = runtime();
  const WithoutGil unlocked;
  return work(shared);
}

/// Hands what the runtime has logged to Python's logging.
void deliver_logs();
/// Sets the Python exception that stands for a C++ one.
void set_exception(const std::exception_ptr& exception) noexcept;

/// Gives the body's result to Python, or sets the exception that it threw.
template <class Body>
PyObject* guarded(Body body) {
  try {
    Ref result = body();
    deliver_logs();
    return result.release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::exception&) {
    set_exception(std::current_exception());
    return nullptr;
  }
}

/// The METH_FASTCALL form of a function.
template <Ref (*Function)(Arguments)>
PyObject* entry_point(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  return guarded([&] { return Function({args, static_cast<std::size_t>(count)}); });
}

template <Ref (*Function)(Arguments)>
PyMethodDef method(const char* name, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&entry_point<Function>)), METH_FASTCALL,
          doc};
}

}  // namespace kjit::python
