#include "spec/directives.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <optional>
#include <utility>

#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::string_view kHasInclude = "__has_include";
constexpr std::size_t kMaxRawDelimiter = 16;
constexpr std::size_t kMaxCondition = 200;

/// The characters that may open a comment, a literal, a directive or a __has_include.
constexpr std::array<bool, 256> kOpens = [] {
  std::array<bool, 256> opens{};
  for (const char c : std::string_view("/\"'#%_")) opens.at(static_cast<unsigned char>(c)) = true;
  return opens;
}();

enum class Truth : std::uint8_t { kNever, kMaybe, kAlways };

/// Of a condition without its blanks.
Truth truth_under_nvrtc(std::string_view condition) {
  const auto is_nvrtc = [](std::string_view term) {
    return term == "defined(__CUDACC_RTC__)" || term == "defined__CUDACC_RTC__";
  };
  if (condition == "1" || is_nvrtc(condition)) return Truth::kAlways;
  if (condition.find_first_of("|^?") != std::string_view::npos) return Truth::kMaybe;
  std::ptrdiff_t depth = 0;
  for (const std::string_view term : split(condition, "&")) {
    if (depth == 0 && (term == "0" || (term.starts_with('!') && is_nvrtc(term.substr(1))))) return Truth::kNever;
    depth += std::ranges::count(term, '(') - std::ranges::count(term, ')');
  }
  return Truth::kMaybe;
}

/// The #ifs that are open at a point of the source.
class Branches {
 public:
  bool is_dead() const { return !open_.empty() && open_.back().is_dead; }

  void open() { open_.push_back({.rest_is_dead = is_dead()}); }
  /// Enters the innermost #if's first or next branch.
  void enter(Truth truth) {
    if (open_.empty()) return;
    Group& group = open_.back();
    group.is_dead = group.rest_is_dead || truth == Truth::kNever;
    group.rest_is_dead = group.rest_is_dead || truth == Truth::kAlways;
  }
  void close() {
    if (!open_.empty()) open_.pop_back();
  }

 private:
  struct Group {
    bool is_dead = false;
    bool rest_is_dead = false;
  };
  std::vector<Group> open_;
};

class Scanner {
 public:
  Scanner(std::string_view source, Scan scan) : source_(source), scan_(scan) {}

  Directives run() && {
    while (scan_ == Scan::kLineStarts && (at_ = source_.find('#', at_)) != std::string_view::npos) {
      const std::size_t mark = at_++;
      if (mark == 0 || source_[mark - 1] == '\n') read_directive();
    }
    while (at_ < source_.size()) {
      if (scan_ == Scan::kWords && is_word_character(source_[at_]) && !rest().starts_with(kHasInclude)) {
        read_word();
      } else if (kOpens.at(static_cast<unsigned char>(source_[at_]))) {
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
    } else if (scan_ != Scan::kEverything && c == '/') {
      if (!skip_block_comment() && !skip_line_comment()) ++at_;
    } else if (scan_ != Scan::kEverything && (c == '"' || c == '\'')) {
      skip_literal(c);
    } else if (take("#") || take("%:")) {
      read_directive();
    } else {
      ++at_;
    }
  }

  void read_directive() {
    const std::string name = take_word();
    if (scan_ == Scan::kDirectives || scan_ == Scan::kWords) follow_branches(name);
    if (branches_.is_dead()) return;
    if (name == "define") read_define();
    if (name == "include") read_include();
  }

  void follow_branches(std::string_view directive) {
    if (directive == "if" || directive == "ifdef" || directive == "ifndef") branches_.open();
    if (directive == "if" || directive == "elif") branches_.enter(peek_condition(""));
    if (directive == "ifdef" || directive == "elifdef") branches_.enter(peek_condition("defined"));
    if (directive == "ifndef" || directive == "elifndef") branches_.enter(peek_condition("!defined"));
    if (directive == "else") branches_.enter(Truth::kAlways);
    if (directive == "endif") branches_.close();
  }

  /// Leaves the line to be read again, since it may hold a __has_include.
  Truth peek_condition(std::string condition) {
    const std::size_t start = at_;
    for (skip_blanks(); peek() != '\n' && !take("//") && condition.size() < kMaxCondition; skip_blanks()) {
      if (const char c = source_[at_++]; c != '\r') condition += c;
    }
    at_ = start;
    return condition.size() < kMaxCondition ? truth_under_nvrtc(condition) : Truth::kMaybe;
  }

  /// Tells `typedef long int64_t;`, `using uint =`, `float INFINITY =` and `namespace std {` from uses of those names.
  void read_word() {
    const std::size_t start = at_;
    while (at_ < source_.size() && is_word_character(source_[at_])) ++at_;
    const std::string_view word = source_.substr(start, at_ - start);
    const std::string_view before = std::exchange(last_word_, word);
    if (word == "typedef" && start >= typedef_end_) typedef_end_ = source_.find(';', at_);
    if (branches_.is_dead()) return;
    if (before == "std" && !source_.substr(0, start).ends_with("cuda::std::")) {
      found_.implicit_used |= implicit_header_for_std(word);
    }
    const ImplicitHeaders header = implicit_header_for(word);
    if (header.none() && word != "std") return;
    skip_blanks();
    const bool is_given_value = (peek() == '=' && !rest().starts_with("==")) || peek() == '{';
    const bool is_type = word.front() >= 'a';
    const bool is_introduced = before == "using" || before == "namespace";
    const bool is_declared = is_type ? at_ == typedef_end_ || (is_introduced && is_given_value) : is_given_value;
    if (is_declared || (before == "void" && word.starts_with("cuda")))
      found_.implicit_declared |= implicit_headers_against(word);
    found_.implicit_used |= header;
  }

  void read_has_include() {
    if (take_word() != kHasInclude) return;
    skip_blanks();
    if (take("(") && !branches_.is_dead() && starts_header()) read_header(true);
  }

  void read_include() {
    if (starts_header()) return read_header(false);
    std::string macro = take_word();
    found_.computed_includes.push_back({std::move(macro), take_argument()});
  }

  void read_define() {
    const std::string& name = found_.macros.emplace_back(take_word());
    found_.implicit_declared |= implicit_headers_against(name);
    const std::size_t start = at_;
    std::string parameter = take_argument();
    std::string body;
    if (!starts_header()) {
      body = take_path();
    } else if (const std::optional<Mention> header = take_header()) {
      body = header->is_quoted ? '"' + header->name + '"' : '<' + header->name + '>';
    }
    if (!body.empty()) found_.header_macros.push_back({name, std::move(parameter), std::move(body)});
    at_ = start;
  }

  /// What stands in brackets here, if it could be part of a path.
  std::string take_argument() {
    if (!take("(")) return {};
    std::string argument = take_path();
    take(")");
    return argument;
  }

  std::string take_path() {
    std::string path;
    for (skip_blanks(); is_word_character(peek()) || peek() == '.' || peek() == '/'; skip_blanks()) {
      if (rest().starts_with("//")) break;
      path += source_[at_++];
    }
    return path;
  }

  void read_header(bool is_probe) {
    if (std::optional<Mention> header = take_header()) {
      found_.headers.emplace_back(*std::move(header)).is_probe = is_probe;
    }
  }

  bool starts_header() {
    skip_blanks();
    return peek() == '"' || peek() == '<';
  }

  /// Nothing if the name has no end, or is too long for a path.
  std::optional<Mention> take_header() {
    Mention mention{.name = {}, .is_quoted = peek() == '"', .start = at_++};
    const char close = mention.is_quoted ? '"' : '>';
    for (; peek() != close; ++at_) {
      if (peek() == '\n' || mention.name.size() == PATH_MAX) return std::nullopt;
      mention.name += source_[at_];
    }
    mention.end = ++at_;
    return mention;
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
  Scan scan_;
  std::size_t at_ = 0;
  Branches branches_;
  std::string_view last_word_;
  std::size_t typedef_end_ = 0;  ///< The semicolon of the latest typedef.
  Directives found_;
};

}  // namespace

Directives read_directives(std::string_view source, Scan scan) { return Scanner(source, scan).run(); }

}  // namespace kjit
