#include "base/format.hpp"

#include <cerrno>
#include <system_error>

#include "base/system_fault.hpp"

// What libfmt would hold. See kjit_fmt in tools/cmake/dependencies.cmake.
#ifndef FMT_HEADER_ONLY
#include <fmt/format-inl.h>

namespace fmt::detail {
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template std::locale locale_ref::get<std::locale>() const;
template thousands_sep_result<char> thousands_sep_impl<char>(locale_ref);
template char decimal_point_impl<char>(locale_ref);
}  // namespace fmt::detail
#endif

fmt::format_context::iterator fmt::formatter<std::filesystem::path>::format(const std::filesystem::path& path,
                                                                            format_context& context) const {
  return formatter<string_view>::format(kjit::printable(path.native()), context);
}

namespace kjit {

std::string format_packed(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

void fail_packed(ErrorKind kind, fmt::string_view pattern, fmt::format_args args) {
  throw Error(kind, printable_lines(format_packed(pattern, args)));
}

void fail_errno(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  throw SystemFault(text("cannot {} {}: {}", action, path, std::generic_category().message(code)));
}

}  // namespace kjit
