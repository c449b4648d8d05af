#include "python/methods.hpp"

namespace {

PyMethodDef* all_methods() {
  auto* methods = new std::vector(kjit::python::op_methods());  // Function objects point into it until the very end.
  for (const PyMethodDef& method : kjit::python::template_methods()) methods->push_back(method);
  methods->push_back({});
  return methods->data();
}

}  // namespace

PyMODINIT_FUNC PyInit__native() {  // NOLINT(*-identifier*): Python looks for this name.
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "kjit._native", nullptr, -1, all_methods(), nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && PyModule_AddStringConstant(module, "VERSION", KJIT_VERSION) != 0) Py_CLEAR(module);
  return module;
}
