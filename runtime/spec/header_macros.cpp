#include "spec/header_macros.hpp"

#include <algorithm>
#include <climits>
#include <deque>
#include <string_view>

#include "base/strings.hpp"

namespace kjit {
namespace {

/// Thrust needs about ten for an include. A macro that names itself would give them without end.
constexpr std::size_t kMostSpellings = 64;

/// Its words, and each other character by itself. A quoted name is one token, which no macro can change.
std::vector<std::string_view> tokens_of(std::string_view spelling) {
  if (spelling.starts_with('"')) return {spelling};
  std::vector<std::string_view> tokens;
  while (!spelling.empty()) {
    const auto* end = std::max(spelling.begin() + 1, std::ranges::find_if_not(spelling, is_word_character));
    spelling.remove_prefix(tokens.emplace_back(spelling.begin(), end).size());
  }
  return tokens;
}

std::string replaced(std::string_view spelling, std::string_view word, std::string_view replacement) {
  std::string result;
  for (const std::string_view token : tokens_of(spelling)) result += token == word ? replacement : token;
  return result;
}

}  // namespace

void HeaderMacros::add(std::vector<HeaderMacro> macros) {
  for (HeaderMacro& macro : macros) {
    definitions_[std::move(macro.name)].emplace(std::move(macro.parameter), std::move(macro.body));
  }
}

std::vector<Mention> HeaderMacros::expand(const ComputedInclude& include) const {
  std::deque<std::string> spellings;
  const auto expand_word = [&](std::string_view spelling, std::string_view word) {
    const auto macro = definitions_.find(word);
    if (macro == definitions_.end()) return;
    for (const auto& [parameter, body] : macro->second) {
      if (spellings.size() == kMostSpellings) return;
      std::string next = replaced(spelling, word, replaced(body, parameter, include.argument));
      if (next.size() < PATH_MAX && std::ranges::count(spellings, next) == 0) spellings.push_back(std::move(next));
    }
  };
  expand_word(include.macro, include.macro);

  std::vector<Mention> headers;
  for (std::size_t index = 0; index < spellings.size(); ++index) {  // NOLINT(modernize-loop-convert): it grows.
    const std::string& spelling = spellings[index];
    for (const std::string_view token : tokens_of(spelling)) expand_word(spelling, token);
    if (spelling.starts_with('<') || spelling.starts_with('"')) {
      headers.push_back({.name = spelling.substr(1, spelling.size() - 2), .is_quoted = spelling.starts_with('"')});
    }
  }
  return headers;
}

}  // namespace kjit
