// What a kernel's author asks between edits.

#include "python/convert.hpp"
#include "python/methods.hpp"

namespace kjit::python {
namespace {

/// Calls a method of the runtime that takes a spec and a target.
template <class Method>
auto ask(Method method, Arguments args) {
  const auto [capsule, arch] = unpack<2>(args);
  const Spec& spec = to_spec(capsule);
  const std::optional<Target> target = to_optional_target(arch);
  return with_runtime([&](Runtime& runtime) { return (runtime.*method)(spec, target); });
}

Ref inspect(Arguments args) {
  const Inspection built = ask(&Runtime::inspect, args);
  const Ref entries = to_list(built.entries, [](const Inspection::Entry& entry) {
    const Resources& used = entry.resources;
    return own(Py_BuildValue("(OOIIII)", to_python(entry.expression).get(), to_python(entry.symbol).get(),
                             used.registers, used.shared_bytes, used.stack_bytes, used.spill_bytes));
  });
  const Ref sources = to_list(built.sources, [](const Inspection::Source& source) { return to_python(source.name); });
  return own(Py_BuildValue("(OsssOOy#)", entries.get(), built.target.c_str(), built.key.c_str(), built.compiler.c_str(),
                           to_list(built.options, to_python).get(), sources.get(), built.cubin.data(),
                           std::ssize(built.cubin)));
}

Ref ptx(Arguments args) { return to_python(ask(&Runtime::ptx, args)); }
Ref source(Arguments args) { return to_python(ask(&Runtime::source, args)); }

Ref reload(Arguments args) {
  runtime().reload(to_template(unpack<1>(args)[0]));
  return share(Py_None);
}

}  // namespace

std::vector<PyMethodDef> author_methods() {
  return {method<inspect>("inspect"), method<ptx>("ptx"), method<source>("source"), method<reload>("reload")};
}

}  // namespace kjit::python
