#include "base/format.hpp"

#include <cerrno>
#include <system_error>

#include "base/system_fault.hpp"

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
