#include "ops/model.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/strings.hpp"

namespace kjit::ops {

void Needs::add(const std::string& assignments, std::initializer_list<std::string_view> sources) {
  std::vector<std::string_view> distinct;
  for (const std::string_view source : sources) {
    if (!source.empty() && std::ranges::find(distinct, source) == distinct.end()) distinct.push_back(source);
  }
  for (const Spec& spec : kernel_->expand(assignments)) {
    if (const Support support = check(spec)) {
      plan_->add(spec, join(distinct, std::identity()));
    } else {
      note("no " + support.reason());
    }
  }
}

void Needs::note(std::string sentence) {
  if (std::ranges::count(plan_->notes(), sentence) == 0) plan_->note(std::move(sentence));
}

}  // namespace kjit::ops
