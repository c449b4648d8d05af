#pragma once

#include <map>
#include <string>
#include <string_view>

#include "kjit/report.hpp"

namespace kjit {

/// Separates what `ptxas -v` says of each function from the rest of NVRTC's log.
class PtxasReport {
 public:
  explicit PtxasReport(std::string_view log);

  /// Zeros for a function that the log doesn't mention.
  Resources resources(const std::string& symbol) const;

  /// The errors and warnings.
  const std::string& rest() const { return rest_; }

 private:
  std::map<std::string, Resources> functions_;
  std::string rest_;
};

}  // namespace kjit
