#include "kjit/ops/registry.hpp"

#include <string>

#include "base/format.hpp"
#include "base/text_file.hpp"
#include "ops/op.hpp"

namespace kjit::ops {

std::span<const Op> all_ops() {
#define KJIT_MAKE_OP(name) name##_op(),
  static const auto* const kOps = new std::vector{KJIT_FOR_EACH_OP(KJIT_MAKE_OP)};
#undef KJIT_MAKE_OP
  return *kOps;
}

std::span<const Template* const> builtins() {
  static const auto* const kBuiltins = [] {
    auto* templates = new std::vector<const Template*>;
    for (const Op& op : all_ops()) templates->push_back(&op.kernel());
    return templates;
  }();
  return *kBuiltins;
}

const Template& builtin(std::string_view name) {
  std::string known;
  for (const Template* candidate : builtins()) {
    if (candidate->name() == name) return *candidate;
    known += (known.empty() ? "" : ", ") + candidate->name();
  }
  fail(ErrorKind::kInvalidArgument, "unknown kernel '{}'; the kernels are {}", excerpt(name), known);
}

}  // namespace kjit::ops
