#include "base/shell.hpp"

#include "base/format.hpp"

namespace kjit {

bool is_plain_word(std::string_view word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
  return !word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos;
}

std::string shell_word(std::string_view word) {
  if (is_plain_word(word)) return std::string(word);
  std::string quoted = "'";
  while (!word.empty()) {
    const char c = word.front();
    const std::size_t control = c != '\n' && c != '\t' ? control_at(word) : 0;
    for (const unsigned char byte : word.substr(0, control)) quoted += text(R"sh('"$(printf '\{:o}')"')sh", byte);
    if (control == 0) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    word.remove_prefix(control > 0 ? control : 1);
  }
  return quoted + '\'';
}

}  // namespace kjit
