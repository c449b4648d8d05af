#pragma once

// NVRTC has no standard library. This says which of the files in kernels/std/ stands for each of its headers.

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>

namespace kjit {

struct StandardHeader {
  enum class Kind : std::uint8_t {
    kOwn,         ///< Needs no toolkit.
    kLibcudacxx,  ///< Leads to libcu++.
    kHostOnly,    ///< May be included, and declares nothing of its own.
    kToolkit,     ///< For a header of the toolkit, on a host that lacks it.
  };

  Kind kind;
  std::string_view file;    ///< As <kjit/std/...>.
  std::string_view text{};  ///< Empty for a file of kernels/.
};

std::optional<StandardHeader> find_standard_header(std::string_view name);

/// nvcc declares names such as INFINITY and ushort unasked. To do so always would break a template that declares them
/// itself, so each of these files comes first only in a template that uses one of its names and declares none.
inline constexpr std::array<std::string_view, 7> kImplicitHeaders{
    "kjit/std/constants.h", "kjit/std/limits.h", "kjit/std/stdint.h", "kjit/std/types.h",
    "kjit/std/pdl.h",       "kjit/std/base.h",   "kjit/std/traits.h"};
using ImplicitHeaders = std::bitset<kImplicitHeaders.size()>;

/// The one that declares this name, or none.
ImplicitHeaders implicit_header_for(std::string_view word);
/// The same for what follows `std::`.
ImplicitHeaders implicit_header_for_std(std::string_view word);
/// Those that would clash with a template's own declaration of this name.
ImplicitHeaders implicit_headers_against(std::string_view word);

}  // namespace kjit
