#include <algorithm>
#include <chrono>

#include "bindings/convert.hpp"
#include "kjit/ops/registry.hpp"
#include "kjit/plan.hpp"
#include "python/convert.hpp"
#include "python/methods.hpp"

namespace kjit::python {
namespace {

constexpr const char* kTemplateCapsule = "kjit.Template";
constexpr const char* kSpecCapsule = "kjit.Spec";

void* unwrap(PyObject* capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule, name);
  if (pointer == nullptr) throw Raised();
  return pointer;
}

/// Templates live as long as the process, so the capsule owns nothing.
Ref wrap(const Template& kept) { return own(PyCapsule_New(const_cast<Template*>(&kept), kTemplateCapsule, nullptr)); }

struct HeldSpec {
  Spec spec;
  std::shared_ptr<const Plan> owner;  ///< Of its template, if a manifest declared that.
};

Ref wrap(const Spec& spec, std::shared_ptr<const Plan> owner = {}) {
  auto held = std::make_unique<HeldSpec>(HeldSpec{spec, std::move(owner)});
  Ref capsule = own(PyCapsule_New(held.get(), kSpecCapsule, [](PyObject* dying) {
    delete static_cast<HeldSpec*>(PyCapsule_GetPointer(dying, kSpecCapsule));
  }));
  held.release();  // NOLINT(bugprone-unused-return-value): the capsule has it now.
  return capsule;
}

/// Its specs, origins and notes.
Ref wrap(Plan made) {
  const auto plan = std::make_shared<const Plan>(std::move(made));
  const Ref specs = to_list(plan->specs(), [&](const Spec& spec) { return wrap(spec, plan); });
  return own(Py_BuildValue("(OOO)", specs.get(), to_list(plan->origins(), to_python).get(),
                           to_list(plan->notes(), to_python).get()));
}

double seconds(std::chrono::nanoseconds time) { return std::chrono::duration<double>(time).count(); }

/// Reads a kjit.Param.
Param to_param(PyObject* object) {
  const auto field = [&](const char* name) { return own(PyObject_GetAttrString(object, name)); };
  bindings::ParamDescription param{.name = std::string(to_text(field("name").get())),
                                   .kind = static_cast<int>(to_integer(field("kind").get())),
                                   .one_of = to_vector<std::string>(field("one_of").get(), to_text),
                                   .tunable = to_vector<std::string>(field("tunable").get(), to_text)};
  if (const Ref value = field("default"); value.get() != Py_None) param.default_value = to_text(value.get());
  if (const Ref step = field("multiple_of"); step.get() != Py_None) param.multiple_of = to_integer(step.get());
  const Ref least = field("least");
  const Ref most = field("most");
  if (least.get() != Py_None || most.get() != Py_None) {
    param.range = {least.get() != Py_None ? to_integer(least.get()) : INT64_MIN,
                   most.get() != Py_None ? to_integer(most.get()) : INT64_MAX};
  }
  return bindings::to_param(param);
}

Ref add_template(Arguments args) {
  const auto [name, file, source, entries, params, defines, include_dirs, options, min_arch, arch_specific,
              family_specific, rules, dtypes, tuned_by] = unpack<14>(args);
  const auto to_rule = [](PyObject* rule) { return Rule::declared(to_text(rule)); };
  return wrap(runtime().add({.name = std::string(to_text(name)),
                             .file = to_text(file),
                             .source = std::string(to_text(source)),
                             .entries = to_vector<std::string>(entries, to_text),
                             .params = to_vector<Param>(params, to_param),
                             .rules = to_vector<Rule>(rules, to_rule),
                             .defines = to_vector<std::string>(defines, to_text),
                             .include_dirs = to_vector<std::filesystem::path>(include_dirs, to_text),
                             .options = to_vector<std::string>(options, to_text),
                             .min_target = min_arch != Py_None ? to_target(min_arch) : Target(),
                             .arch_specific = arch_specific == Py_True,
                             .family_specific = family_specific == Py_True,
                             .dtypes = parse_dtype_spelling(to_text(dtypes)),
                             .tuned_by = to_vector<std::string>(tuned_by, to_text)}));
}

Ref builtin_template(Arguments args) { return wrap(ops::builtin(to_text(unpack<1>(args)[0]))); }

/// Takes pairs of a name and a value's text. A choice may be given by its type, which is not one word.
Ref specialize(Arguments args) {
  const auto [capsule, pairs] = unpack<2>(args);
  const Template& kernel = to_template(capsule);
  const std::vector<Param>& params = kernel.declaration().params;
  const auto texts = [](PyObject* pair) { return to_vector<std::string>(pair, to_text); };
  std::string assignments;
  for (const std::vector<std::string>& pair : to_vector<std::vector<std::string>>(pairs, texts)) {
    std::string value = pair.at(1);
    const auto param = std::ranges::find(params, pair[0], &Param::name);
    if (param != params.end() && param->kind() == ParamKind::kChoice) {
      try {
        value = param->format(param->parse(value));
      } catch (const Error& error) {
        throw Error(error.kind(), kernel.name() + ": " + error.what());
      }
    }
    if ((pair[0] + value).find_first_of("=,") != std::string::npos) {
      throw Error(ErrorKind::kInvalidArgument, pair[0] + "=" + value + " is not one value");
    }
    assignments += pair[0] + "=" + value + " ";
  }
  return wrap(kernel.parse(assignments));
}

Ref spec_text(Arguments args) { return to_python(to_spec(unpack<1>(args)[0]).text()); }

Ref refusal(Arguments args) {
  const auto [capsule, arch] = unpack<2>(args);
  const Spec& spec = to_spec(capsule);
  const std::optional<Target> target = to_optional_target(arch);
  const Support support = with_runtime([&](Runtime& runtime) { return runtime.can_use(spec, target); });
  return support ? share(Py_None) : to_python(support.reason());
}

/// It never waits, so it keeps the GIL, which could take milliseconds to get back.
Ref ready(Arguments args) {
  const auto [capsule, ordinal] = unpack<2>(args);
  return share(runtime().try_kernel(to_spec(capsule), to_device(ordinal)) ? Py_True : Py_False);
}

Ref prewarm(Arguments args) {
  constexpr std::array kStatusNames{"compiled", "cached", "failed"};
  const auto [capsules, archs, jobs] = unpack<3>(args);
  const auto specs = to_vector<Spec>(capsules, to_spec);
  const PrewarmOptions options{.targets = to_vector<Target>(archs, to_target), .jobs = PyLong_AsSize_t(jobs)};
  if (PyErr_Occurred() != nullptr) throw Raised();

  Ref results = own(PyList_New(0));
  for (const Prewarmed& result : with_runtime([&](Runtime& runtime) { return runtime.prewarm(specs, options); })) {
    const Ref row = own(Py_BuildValue("(sssOd)", result.spec.text(result.target).c_str(), result.target.name().c_str(),
                                      kStatusNames.at(static_cast<std::size_t>(result.status)),
                                      to_python(result.error).get(), seconds(result.time)));
    if (PyList_Append(results.get(), row.get()) != 0) throw Raised();
  }
  return results;
}

Ref preload(Arguments args) {
  const auto [capsules, ordinal] = unpack<2>(args);
  const auto specs = to_vector<Spec>(capsules, to_spec);
  const int device = to_device(ordinal);
  with_runtime([&](Runtime& runtime) { runtime.preload(specs, device); });
  return share(Py_None);
}

Ref plan_model(Arguments args) {
  const auto [config, tp, dtype, kv_dtype, head_dim, kv_heads, rope_dim, index_dim, norm, neox] = unpack<10>(args);
  if (neox != Py_None && neox != Py_True && neox != Py_False) raise(PyExc_TypeError, "neox must be a bool or None");
  const auto given = [](PyObject* object, auto convert) {
    return object != Py_None ? std::optional(convert(object)) : std::nullopt;
  };
  const auto to_dtype = [](PyObject* name) { return parse_dtype(to_text(name)); };
  return wrap(
      kjit::plan_model(to_text(config), {.tp = to_integer(tp),
                                         .dtype = given(dtype, to_dtype),
                                         .kv_dtype = given(kv_dtype, to_dtype),
                                         .head_dim = given(head_dim, to_integer),
                                         .kv_heads = given(kv_heads, to_integer),
                                         .rope_dim = given(rope_dim, to_integer),
                                         .index_dim = given(index_dim, to_integer),
                                         .norm = given(norm, [](PyObject* word) { return std::string(to_text(word)); }),
                                         .neox = given(neox, [](PyObject* flag) { return flag == Py_True; })}));
}

Ref plan_manifest(Arguments args) { return wrap(kjit::plan_manifest(to_text(unpack<1>(args)[0]))); }

Ref stats(Arguments args) {
  unpack<0>(args);
  const Stats now = runtime().stats();
  return own(Py_BuildValue("{sksksksksdsdsdsksksksd}", "memory_entries", now.memory_entries, "disk_hits", now.disk_hits,
                           "compiles", now.compiles, "failures", now.failures, "disk_seconds", seconds(now.disk_time),
                           "compile_seconds", seconds(now.compile_time), "load_seconds", seconds(now.load_time),
                           "remote_hits", now.remote_hits, "remote_uploads", now.remote_uploads, "remote_errors",
                           now.remote_errors, "remote_seconds", seconds(now.remote_time)));
}

}  // namespace

const Spec& to_spec(PyObject* capsule) { return static_cast<const HeldSpec*>(unwrap(capsule, kSpecCapsule))->spec; }

Ref to_capsule(const Spec& spec) { return wrap(spec); }
Ref to_capsule(const Template& kept) { return wrap(kept); }

const Template& to_template(PyObject* capsule) {
  return *static_cast<const Template*>(unwrap(capsule, kTemplateCapsule));
}

std::vector<PyMethodDef> template_methods() {
  return {method<add_template>("add_template"),
          method<builtin_template>("builtin_template"),
          method<specialize>("specialize"),
          method<spec_text>("spec_text"),
          method<refusal>("refusal"),
          method<ready>("ready"),
          method<prewarm>("prewarm"),
          method<preload>("preload"),
          method<plan_model>("plan_model"),
          method<plan_manifest>("plan_manifest"),
          method<stats>("stats")};
}

}  // namespace kjit::python
