#include "plan/json.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/text_file.hpp"

namespace kjit {
namespace {

using Json = nlohmann::json;

/// NaN becomes a string rather than null, which would read as a field that is absent.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kRespellings{{{"NaN", R"("NaN")"},
                                                                                     {"Infinity", R"("Infinity")"},
                                                                                     {"-Infinity", R"("-Infinity")"},
                                                                                     {"True", "true"},
                                                                                     {"False", "false"},
                                                                                     {"None", "null"},
                                                                                     {"\xC2\xA0", " "}}};

/// How much of the text a comment at its start takes up. One that never ends is left for the parser to refuse.
std::size_t comment_size(std::string_view text) {
  if (text.starts_with("//") || text.starts_with('#')) return std::min(text.find_first_of("\r\n"), text.size());
  if (!text.starts_with("/*")) return 0;
  const std::size_t end = text.find("*/", 2);
  return end != std::string_view::npos ? end + 2 : std::string_view::npos;
}

std::size_t string_size(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2U : 1U;
  return std::min(at + 1, text.size());
}

/// Strict JSON, with every token on the line where it was.
std::string to_strict(std::string_view text) {
  std::string strict;
  while (!text.empty()) {
    std::size_t size = comment_size(text);
    const auto* respelling =
        std::ranges::find_if(kRespellings, [&](const auto& words) { return text.starts_with(words.first); });
    if (size == std::string_view::npos) return strict.append(text);
    if (size > 0) {
      strict.append(1, ' ').append(static_cast<std::size_t>(std::ranges::count(text.substr(0, size), '\n')), '\n');
    } else if (text.front() == '"') {
      // Labels and paths come in any encoding, and no field that matters is outside ASCII.
      size = string_size(text);
      for (const char c : text.substr(0, size)) strict += static_cast<unsigned char>(c) < 0x80 ? c : '?';
    } else if (respelling != kRespellings.end()) {
      size = respelling->first.size();
      strict += respelling->second;
    } else {
      size = 1;
      const bool closes = text.front() == '}' || text.front() == ']';
      const std::size_t last = closes ? strict.find_last_not_of(kSpaces) : std::string::npos;
      if (last != std::string::npos && strict[last] == ',') strict[last] = ' ';
      strict += text.front();
    }
    text.remove_prefix(size);
  }
  return strict;
}

class TreeBuilder final : public Json::json_sax_t {
 public:
  TreeBuilder(std::string_view text, const Path& file) : text_(text), file_(&file) {}

  JsonValue take() { return std::move(open_.front().children.front()); }

  bool null() override { return add(JsonValue::Kind::kNull); }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return scalar(std::to_string(value)); }
  bool number_float(number_float_t value, const string_t&) override { return scalar(text("{}", value)); }
  bool string(string_t& value) override { return scalar(std::move(value)); }
  bool binary(binary_t&) override { return add(JsonValue::Kind::kNull); }
  bool start_object(std::size_t) override { return open(JsonValue::Kind::kObject); }
  bool start_array(std::size_t) override { return open(JsonValue::Kind::kArray); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& value) override {
    key_ = trim(value);
    return true;
  }

  bool parse_error(std::size_t position, const std::string&, const Json::exception& error) override {
    // The parser counts the character that it stopped at. Its message starts with its own name for the error, and a
    // column that respelling may have moved.
    const std::string_view read = text_.substr(0, std::max<std::size_t>(position, 1) - 1);
    std::string_view cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    fail(ErrorKind::kInvalidArgument, "{}:{}: not valid JSON: {}", *file_, std::ranges::count(read, '\n') + 1,
         excerpt(cause, 200));
  }

 private:
  bool scalar(std::string value) { return add(JsonValue::Kind::kScalar, std::move(value)); }

  bool add(JsonValue::Kind kind, std::string value = {}) {
    if (++count_ > kMaxJsonValues)
      fail(ErrorKind::kInvalidArgument, "{} has more than {} values", *file_, kMaxJsonValues);
    open_.back().children.push_back({kind, std::exchange(key_, {}), std::move(value)});
    return true;
  }

  bool open(JsonValue::Kind kind) {
    if (open_.size() > kMaxJsonDepth) {
      fail(ErrorKind::kInvalidArgument, "{} is nested more than {} deep", *file_, kMaxJsonDepth);
    }
    add(kind);
    open_.emplace_back();
    return true;
  }

  bool close() {
    std::vector<JsonValue> children = std::move(open_.back().children);
    open_.pop_back();
    open_.back().children.back().children = std::move(children);
    return true;
  }

  std::string_view text_;
  const Path* file_;
  /// Holders for the children of the document, and of each value that is not yet closed.
  std::vector<JsonValue> open_{JsonValue()};
  std::string key_;
  std::size_t count_ = 0;
};

}  // namespace

JsonValue parse_json(std::string_view bytes, const Path& file) {
  const std::string strict = to_strict(as_text(bytes, file));
  if (trim(strict).empty()) fail(ErrorKind::kInvalidArgument, "{} is empty", file);
  TreeBuilder builder(strict, file);
  Json::sax_parse(strict, &builder);
  return builder.take();
}

}  // namespace kjit
