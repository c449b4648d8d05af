#include "python/methods.hpp"
#include "python/typed_op.hpp"

namespace kjit::python {
namespace {

PyMethodDef* all_methods() {
  auto* methods = new std::vector(template_methods());  // Function objects point into it until the very end.
  for (const std::vector<PyMethodDef>& more :
       {launch_methods(), author_methods(), typed_op_methods(), tuning_methods()}) {
    methods->insert(methods->end(), more.begin(), more.end());
  }
  methods->push_back({});
  return methods->data();
}

Ref make_module() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "kjit._native", nullptr, -1, all_methods(), nullptr, nullptr, nullptr, nullptr};
  Ref module = own(PyModule_Create(&definition));
  if (PyModule_AddStringConstant(module.get(), "VERSION", KJIT_VERSION) != 0) throw Raised();
  add_ops(module.get());
  return module;
}

}  // namespace
}  // namespace kjit::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(*-identifier*): Python looks for this name.
  return kjit::python::guarded(kjit::python::make_module);
}
