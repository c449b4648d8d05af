#include "spec/placeholders.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {
namespace {

std::string fill(std::string_view pattern, const Declaration& declaration,
                 const std::function<std::string(std::size_t)>& value, const auto& is_placeholder) {
  std::string filled;
  while (!pattern.empty()) {
    const auto close = pattern.front() == '{' ? pattern.find('}') : std::string_view::npos;
    const std::string_view name = close != std::string_view::npos ? pattern.substr(1, close - 1) : "";
    if (!name.empty() && is_placeholder(name)) {
      filled += value(param_index(declaration, name));
      pattern.remove_prefix(close + 1);
    } else {
      const std::string_view plain = pattern.substr(0, pattern.find('{', 1));
      filled += plain;
      pattern.remove_prefix(plain.size());
    }
  }
  return filled;
}

}  // namespace

std::size_t param_index(const Declaration& declaration, std::string_view name) {
  const std::vector<Param>& params = declaration.params;
  const auto found = std::ranges::find(params, name, &Param::name);
  if (found != params.end()) return static_cast<std::size_t>(found - params.begin());
  fail(ErrorKind::kInvalidArgument, "{}: unknown parameter '{}'; it takes {}", declaration.name, excerpt(name),
       params.empty() ? "none" : join(params, std::mem_fn(&Param::name), " and "));
}

std::string fill_placeholders(std::string_view pattern, const Declaration& declaration,
                              const std::function<std::string(std::size_t)>& value) {
  return fill(pattern, declaration, value, is_identifier);
}

std::string fill_option(std::string_view pattern, const Declaration& declaration,
                        const std::function<std::string(std::size_t)>& value) {
  return fill(pattern, declaration, value,
              [&](std::string_view name) { return std::ranges::count(declaration.params, name, &Param::name) > 0; });
}

}  // namespace kjit
