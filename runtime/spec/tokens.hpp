#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {

/// Reads a rule or a part of a typed op's declaration as words, numbers, 'quoted words' and marks. It borrows the text.
class Tokens {
 public:
  /// `subject` starts each error, and is like "scale: grid".
  Tokens(std::string subject, std::string_view whole) : subject_(std::move(subject)), rest_(trim(whole)) {}

  const std::string& subject() const { return subject_; }
  /// All from the next token on.
  std::string_view rest() const { return rest_; }
  /// What has been taken since `rest` gave `earlier`.
  std::string_view since(std::string_view earlier) const {
    return trim(earlier.substr(0, earlier.size() - rest_.size()));
  }

  /// Empty past the end.
  std::string_view peek(std::size_t ahead = 0) const {
    std::string_view rest = rest_;
    for (; ahead > 0; --ahead) rest = trim(rest.substr(length(rest)));
    return rest.substr(0, length(rest));
  }

  std::string_view next() {
    const std::string_view token = peek();
    rest_ = trim(rest_.substr(token.size()));
    return token;
  }

  bool take(std::string_view token) { return peek() == token && !next().empty(); }

  void expect(std::string_view token) {
    if (!take(token)) fail_expected(text("'{}'", token));
  }

  void expect_end() const {
    if (!rest_.empty()) fail_expected("nothing more");
  }

  std::string_view identifier(std::string_view what) {
    if (!is_identifier(peek())) fail_expected(what);
    return next();
  }

  /// Calls `item` for each of a comma list that ends before `close`, which is empty for the end of the text.
  template <class Item>
  void list(std::string_view close, Item item) {  // NOLINT(misc-no-recursion): lists nest.
    while (peek() != close) {
      item();
      if (!take(",")) break;
    }
    if (peek() != close) fail_expected(close.empty() ? "a comma" : text("a comma or '{}'", close));
    next();
  }

  [[noreturn]] void fail(std::string_view problem) const {
    kjit::fail(ErrorKind::kInvalidArgument, "{}: {}", subject_, problem);
  }

  [[noreturn]] void fail_expected(std::string_view what) const {
    fail(text("expected {} at {}", what, rest_.empty() ? "the end" : text("'{}'", excerpt(rest_))));
  }

 private:
  static std::size_t length(std::string_view rest) {
    if (rest.empty()) return 0;
    if (rest.front() == '\'') return std::min(rest.find('\'', 1), rest.size() - 1) + 1;
    for (const std::string_view mark : {"...", "->", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
      if (rest.starts_with(mark)) return mark.size();
    }
    const bool is_number = is_digit(rest.front());
    const auto continues = [&](std::size_t at) {
      const bool is_sign = (rest[at] == '-' || rest[at] == '+') && at > 0 && (rest[at - 1] | ' ') == 'e';
      return is_word_character(rest[at]) || (is_number && (rest[at] == '.' || is_sign));
    };
    std::size_t end = 0;
    while (end < rest.size() && continues(end)) ++end;
    return std::max<std::size_t>(end, 1);
  }

  std::string subject_;
  std::string_view rest_;
};

}  // namespace kjit
