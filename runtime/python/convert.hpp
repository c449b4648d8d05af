#pragma once

// Plain values on their way between Python and C++.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "python/interpreter.hpp"

namespace kjit::python {

template <class T, class Convert>
Ref to_list(const std::vector<T>& values, Convert convert) {
  Ref list = own(PyList_New(0));
  for (const T& value : values) {
    if (PyList_Append(list.get(), convert(value).get()) != 0) throw Raised();
  }
  return list;
}

template <std::size_t Count>
std::array<PyObject*, Count> unpack(Arguments args) {
  if (args.size() != Count) raise(PyExc_TypeError, "expected " + std::to_string(Count) + " arguments");
  std::array<PyObject*, Count> objects{};
  if constexpr (Count > 0) std::ranges::copy(args, objects.begin());
  return objects;
}

template <class T, class Convert>
std::vector<T> to_vector(PyObject* iterable, Convert convert) {
  const Ref items = own(PySequence_Tuple(iterable));
  std::vector<T> values;
  values.reserve(static_cast<std::size_t>(PyTuple_Size(items.get())));
  for (Py_ssize_t index = 0; index < PyTuple_Size(items.get()); ++index) {
    values.emplace_back(convert(PyTuple_GetItem(items.get(), index)));
  }
  return values;
}

inline Target to_target(PyObject* arch) { return Target::parse(to_text(own(PyObject_Str(arch)).get())); }

inline std::optional<Target> to_optional_target(PyObject* arch) {
  return arch != Py_None ? std::optional(to_target(arch)) : std::nullopt;
}

inline int to_device(PyObject* ordinal) {
  int device = kCurrentDevice;
  if (ordinal != Py_None && PyArg_Parse(ordinal, "i", &device) == 0) throw Raised();
  return device;
}

}  // namespace kjit::python
