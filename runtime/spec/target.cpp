#include "kjit/target.hpp"

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {

Target Target::parse(std::string_view text) {
  std::string digits = lowercase(trim(text));
  if (digits.starts_with("sm_")) digits.erase(0, 3);
  if (digits.ends_with('a') || digits.ends_with('f')) digits.pop_back();
  if (digits.size() > 2 && digits[digits.size() - 2] == '.') digits.erase(digits.size() - 2, 1);
  const std::optional<std::int64_t> sm = parse_integer(digits);
  // A bare 10 or 12 is a major version, and 900 is __CUDA_ARCH__. Either would pass for an arch that no GPU has.
  const bool is_bare = digits == trim(text);
  if (!sm || *sm < (is_bare ? 20 : 10) || *sm > (is_bare ? 499 : 999)) {
    fail(ErrorKind::kInvalidArgument, "unknown arch '{}'; write a compute capability as sm_90, 90 or 9.0",
         excerpt(text));
  }
  return {static_cast<int>(*sm)};
}

std::string Target::name() const { return text("sm_{}", sm); }

}  // namespace kjit
