#include "kjit/tuning.hpp"

#include "python/convert.hpp"
#include "python/methods.hpp"
#include "python/typed_op.hpp"

namespace kjit::python {
namespace {

Ref to_row(const Trial& trial) {
  constexpr std::array kStatusNames{"timed", "refused", "not built", "not launched", "wrong"};
  return own(Py_BuildValue("(OsdO)", to_capsule(trial.spec).get(),
                           kStatusNames.at(static_cast<std::size_t>(trial.status)), trial.microseconds,
                           to_python(trial.reason).get()));
}

Ref tune(Arguments args) {
  const auto [op, calls, tolerance, again, quiet] = unpack<5>(args);
  TuneOptions options{.again = again == Py_True};
  if (tolerance != Py_None) options.tolerance = PyFloat_AsDouble(tolerance);
  if (PyErr_Occurred() != nullptr) throw Raised();
  if (quiet != Py_True) options.progress = progress_bar;

  const auto owners =
      to_vector<std::shared_ptr<const Example>>(calls, [of = op](PyObject* call) { return to_example(of, call); });
  std::vector<Example> examples;
  examples.reserve(owners.size());
  for (const std::shared_ptr<const Example>& owner : owners) examples.push_back(*owner);
  return to_list(with_runtime([&](Runtime& runtime) { return runtime.tune(examples, options); }),
                 [](const Tuning& tuning) {
                   return own(Py_BuildValue("(OOdOO)", to_capsule(tuning.winner).get(), to_python(tuning.bucket).get(),
                                            tuning.microseconds, to_list(tuning.trials, to_row).get(),
                                            to_python(table_of(tuning)).get()));
                 });
}

}  // namespace

std::vector<PyMethodDef> tuning_methods() { return {method<tune>("tune")}; }

}  // namespace kjit::python
