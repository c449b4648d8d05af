#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/rig.hpp"

namespace kjit::cli {

struct Check {
  std::string name;
  Spec spec;
  std::function<void(Rig&)> run;  ///< Throws to fail.
};

struct OpChecks {
  std::string kernel;
  std::vector<Check> checks;
};

std::vector<OpChecks> all_checks();

}  // namespace kjit::cli
