#pragma once

#include <span>
#include <string_view>

#include "kjit/dtype.hpp"

namespace kjit {

struct DTypeNames {
  DType dtype;
  std::string_view name;
  std::string_view torch_name;
  std::string_view type;  ///< In device code that includes no toolkit header.
  /// For the types that C++ lacks: the toolkit's header, and its name for the type.
  std::string_view toolkit_header{};
  std::string_view toolkit_type{};
};

/// Kernels most often take these as bytes. So do the built-in ops, and a pointer to one isn't checked.
constexpr bool is_microscaling(DType dtype) { return dtype == DType::kFp4E2m1x2 || dtype == DType::kFp8E8m0; }

KJIT_API std::span<const DTypeNames> all_dtypes();

/// Null for a number that is no DType.
const DTypeNames* find_dtype(DType dtype);

}  // namespace kjit
