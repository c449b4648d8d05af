#include "kjit/ops/registry.hpp"

#include <functional>

#include "base/format.hpp"
#include "base/strings.hpp"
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
  // Making every template would take as long as a disk hit.
#define KJIT_TRY_OP(op) \
  if (name == #op) return op##_op().kernel();
  KJIT_FOR_EACH_OP(KJIT_TRY_OP)
#undef KJIT_TRY_OP
  fail(ErrorKind::kInvalidArgument, "unknown kernel '{}'; the kernels are {}", excerpt(name),
       join(builtins(), std::mem_fn(&Template::name)));
}

}  // namespace kjit::ops
