#pragma once

#include <string>

#include "kjit/target.hpp"
#include "kjit/template.hpp"

namespace kjit {

/// A cubin runs on the later minor versions of its major one. So this target serves a GPU that is newer than NVRTC, and
/// one cache prewarmed for it serves the family. NVIDIA makes no such promise for Tegra, so those chips stand alone.
inline Target first_of_family(Target gpu) {
  const bool is_tegra = gpu.sm == 53 || gpu.sm == 62 || gpu.sm == 72 || gpu.sm == 87 || gpu.sm == 101;
  return is_tegra ? gpu : Target{gpu.sm / 10 * 10};
}

/// As NVRTC takes it. An "a" build runs on its own chip alone; an "f" build, like a plain one, on the later minor
/// versions.
inline std::string arch_name(const Declaration& declaration, Target target) {
  if (declaration.family_specific && target.sm >= 100) return target.name() + "f";
  return target.name() + (declaration.arch_specific && target.sm >= 90 ? "a" : "");
}

}  // namespace kjit
