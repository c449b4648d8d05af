#include "bindings/convert.hpp"
#include "capi/boundary.hpp"
#include "kjit/ops/registry.hpp"

using namespace kjit;
using namespace kjit::bindings;
using namespace kjit::capi;

namespace {

template <class T = std::string>
std::vector<T> to_vector(const char* const* strings) {
  const auto list = to_list(strings);
  return {list.begin(), list.end()};
}

Param read_param(const kjit_param& given) {
  ParamDescription param{.name = to_string(given.name), .kind = given.kind, .one_of = to_vector(given.one_of)};
  if (given.default_value != nullptr) param.default_value = given.default_value;
  if (given.multiple_of != 0) param.multiple_of = given.multiple_of;
  if (given.least != 0 || given.most != 0) param.range = {given.least, given.most};
  param.tunable = to_vector(given.tunable);
  return to_param(param);
}

Declaration read_declaration(const kjit_declaration& given) {
  Declaration declaration{.name = to_string(given.name),
                          .file = to_string(given.file),
                          .source = to_string(given.source),
                          .entries = to_vector(given.entries),
                          .defines = to_vector(given.defines),
                          .include_dirs = to_vector<std::filesystem::path>(given.include_dirs),
                          .options = to_vector(given.options),
                          .min_target = {given.min_arch},
                          .arch_specific = given.arch_specific != 0,
                          .family_specific = given.family_specific != 0,
                          .dtypes = parse_dtype_spelling(given.dtypes != nullptr ? given.dtypes : "auto"),
                          .tuned_by = to_vector(given.tuned_by)};
  for (const char* rule : to_list(given.rules)) declaration.rules.push_back(Rule::declared(rule));
  for (const kjit_param* param : to_list(given.params)) {
    declaration.params.push_back(read_param(current_version(param, "a parameter")));
  }
  return declaration;
}

const kjit_template* wrap(const Template& kept) { return reinterpret_cast<const kjit_template*>(&kept); }

}  // namespace

kjit_status kjit_add_template(kjit_runtime* runtime, const kjit_declaration* declaration, const kjit_template** added) {
  return guarded([&] {
    required(added, "added") = nullptr;
    *added = wrap(unwrap(runtime).add(read_declaration(current_version(declaration, "declaration"))));
  });
}

kjit_status kjit_reload(kjit_runtime* runtime, const kjit_template* edited) {
  return guarded([&] { unwrap(runtime).reload(required(reinterpret_cast<const Template*>(edited), "the template")); });
}

kjit_status kjit_builtin_template(const char* name, const kjit_template** found) {
  return guarded([&] {
    required(found, "found") = nullptr;
    *found = wrap(ops::builtin(to_string(name)));
  });
}

kjit_status kjit_spec_create(const kjit_template* of, const char* values, kjit_spec** spec) {
  return guarded([&] {
    required(spec, "spec") = nullptr;
    *spec = new kjit_spec{required(reinterpret_cast<const Template*>(of), "the template").parse(to_string(values))};
  });
}

void kjit_spec_destroy(kjit_spec* spec) { delete spec; }
