#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "kjit/export.h"

namespace kjit {

/// A GPU architecture, by its compute capability: `Target{90}` is sm_90.
struct KJIT_API Target {
  int sm = 0;

  /// Takes "sm_90", "90" or "9.0". An "a" or "f" suffix is dropped: a template asks for those with `arch_specific`
  /// and `family_specific`.
  static Target parse(std::string_view text);

  std::string name() const;
  bool has_pdl() const { return sm >= 90; }
  bool has_clusters() const { return sm >= 90; }

  friend auto operator<=>(Target, Target) = default;
};

}  // namespace kjit
