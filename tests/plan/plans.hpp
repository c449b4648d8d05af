#pragma once

#include <set>
#include <string>

#include "kjit/plan.hpp"

namespace kjit::testing {

using Texts = std::set<std::string>;

/// The plan's specs in the command line's syntax: all, or one kernel's.
inline Texts texts_of(const Plan& plan, const std::string& kernel = "") {
  Texts texts;
  for (const Spec& spec : plan.specs()) {
    if (kernel.empty() || spec.declaration().name == kernel) texts.insert(spec.text());
  }
  return texts;
}

inline std::string replaced(std::string text, const std::string& old, const std::string& fresh) {
  for (auto at = text.find(old); at != std::string::npos; at = text.find(old, at + fresh.size())) {
    text.replace(at, old.size(), fresh);
  }
  return text;
}

}  // namespace kjit::testing
