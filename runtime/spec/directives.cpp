#include "spec/directives.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::string_view kHasInclude = "__has_include";
constexpr std::size_t kMaxRawDelimiter = 16;

/// The characters that may open a comment, a literal, a directive or a __has_include.
constexpr std::array<bool, 256> kOpens = [] {
  std::array<bool, 256> opens{};
  for (const char c : std::string_view("/\"'#%_")) opens.at(static_cast<unsigned char>(c)) = true;
  return opens;
}();

class Scanner {
 public:
  Scanner(std::string_view source, Comments comments) : source_(source), comments_(comments) {}

  Directives run() && {
    while (at_ < source_.size()) {
      if (kOpens.at(static_cast<unsigned char>(source_[at_]))) {
        read_token();
      } else {
        ++at_;
      }
    }
    return std::move(found_);
  }

 private:
  void read_token() {
    const char c = source_[at_];
    if (c == '_') {
      if (rest().starts_with(kHasInclude)) return read_has_include();
      ++at_;
    } else if (comments_ == Comments::kSkip && c == '/') {
      if (!skip_block_comment() && !skip_line_comment()) ++at_;
    } else if (comments_ == Comments::kSkip && (c == '"' || c == '\'')) {
      skip_literal(c);
    } else if (take("#") || take("%:")) {
      read_directive();
    } else {
      ++at_;
    }
  }

  void read_directive() {
    const std::string name = take_word();
    if (name == "define") found_.macros.push_back(take_word());
    if (name == "include" && !read_header()) found_.has_computed_include = true;
  }

  void read_has_include() {
    if (take_word() != kHasInclude) return;
    skip_blanks();
    if (take("(")) read_header();
  }

  /// False if no name in quotes or brackets starts here.
  bool read_header() {
    skip_blanks();
    Mention mention{.name = {}, .is_quoted = peek() == '"', .start = at_};
    if (!take("\"") && !take("<")) return false;
    const char close = mention.is_quoted ? '"' : '>';
    for (; peek() != close; ++at_) {
      if (peek() == '\n') return true;
      mention.name += source_[at_];
    }
    mention.end = ++at_;
    found_.headers.push_back(std::move(mention));
    return true;
  }

  void skip_literal(char quote) {
    std::size_t word = at_;
    while (word > 0 && is_word_character(source_[word - 1])) --word;
    const std::string_view prefix = source_.substr(word, at_++ - word);
    const bool is_encoding = prefix.empty() || prefix == "u8" || prefix == "u" || prefix == "U" || prefix == "L";
    if (quote == '\'' && !is_encoding && is_word_character(peek())) return;  // As in 1'000.
    if (quote == '"' && prefix.ends_with('R') && prefix.size() <= 3 && skip_raw_string()) return;
    // A lone apostrophe, as in the text of an #error, reaches only to the end of its line.
    while (peek() != '\n') {
      const char c = source_[at_++];
      if (c == quote) return;
      if (c == '\\' && peek() != '\n') ++at_;
    }
  }

  bool skip_raw_string() {
    const std::size_t open = rest().substr(0, kMaxRawDelimiter + 1).find('(');
    if (open == std::string_view::npos) return false;
    skip_past(std::string(")").append(rest().substr(0, open)).append("\""));
    return true;
  }

  bool skip_block_comment() {
    if (!take("/*")) return false;
    skip_past("*/");
    return true;
  }

  bool skip_line_comment() {
    if (!take("//")) return false;
    while (peek() != '\n') ++at_;
    return true;
  }

  void skip_blanks() {
    while (take(" ") || take("\t") || take("\f") || take("\v") || skip_block_comment()) {
    }
  }

  void skip_past(std::string_view end) {
    const auto* found = static_cast<const char*>(memmem(rest().data(), rest().size(), end.data(), end.size()));
    at_ = found != nullptr ? static_cast<std::size_t>(found - source_.data()) + end.size() : source_.size();
  }

  std::string take_word() {
    skip_blanks();
    std::string word;
    while (is_word_character(peek())) word += source_[at_++];
    return word;
  }

  bool take(std::string_view expected) {
    const std::size_t start = at_;
    for (; !expected.empty() && peek() == expected.front(); ++at_) expected.remove_prefix(1);
    if (!expected.empty()) at_ = start;
    return expected.empty();
  }

  /// The next character once continued lines are joined. The end of the source is the end of a line.
  char peek() {
    while (at_ < source_.size() && source_[at_] == '\\') {
      const std::size_t end = source_.find_first_not_of(" \t\r", at_ + 1);
      if (end == std::string_view::npos || source_[end] != '\n') break;
      at_ = end + 1;
    }
    return at_ < source_.size() ? source_[at_] : '\n';
  }

  std::string_view rest() const { return source_.substr(at_); }

  std::string_view source_;
  Comments comments_;
  std::size_t at_ = 0;
  Directives found_;
};

}  // namespace

Directives read_directives(std::string_view source, Comments comments) { return Scanner(source, comments).run(); }

}  // namespace kjit
