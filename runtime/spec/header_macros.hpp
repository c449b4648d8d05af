#pragma once

// Works out what `#include MACRO` may name. Which of a macro's definitions holds is unknown, so each one counts.

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "spec/directives.hpp"

namespace kjit {

class HeaderMacros {
 public:
  void add(std::vector<HeaderMacro> macros);

  /// Only the names and `is_quoted` are set.
  std::vector<Mention> expand(const ComputedInclude& include) const;

 private:
  /// Each definition's parameter and body, by the macro's name.
  std::map<std::string, std::set<std::pair<std::string, std::string>>, std::less<>> definitions_;
};

}  // namespace kjit
