#include "spec/manifest.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/digest.hpp"
#include "base/home.hpp"
#include "base/shell.hpp"
#include "base/text_file.hpp"
#include "spec/builtin.hpp"

namespace kjit {
namespace {

constexpr std::string_view kTemplateWord = "template";
constexpr std::size_t kLabelDigits = 8;
constexpr std::size_t kMaxMessage = 500;

/// Linux refuses a program any one argument of 128 KiB, and `sh -c` makes one of the whole command.
constexpr std::size_t kMaxCommand = 120000;

// Each character of the first follows a backslash to stand for its place in the second.
constexpr std::string_view kEscapes = "nrt\"\\";
constexpr std::string_view kEscaped = "\n\r\t\"\\";

/// The part of a word that needs no quotes: a flag's name, and its equals sign.
std::string_view flag_of(std::string_view word) {
  const std::string_view flag = word.substr(0, word.find('=') + 1);
  return is_plain_word(flag) ? flag : "";
}

std::string manifest_word(std::string_view word) {
  if (is_plain_word(word)) return std::string(word);
  std::string quoted = std::string(flag_of(word)) + '"';
  for (const char c : word.substr(flag_of(word).size())) {
    const std::size_t escape = kEscaped.find(c);
    if (escape != std::string_view::npos) quoted += '\\';
    quoted += escape != std::string_view::npos ? kEscapes[escape] : c;
  }
  return quoted + '"';
}

std::string shell_flag(std::string_view word) {
  return is_plain_word(word) ? std::string(word)
                             : std::string(flag_of(word)) + shell_word(word.substr(flag_of(word).size()));
}

/// Takes the text up to the closing quote, and the quote, off the line.
std::string take_quoted(std::string_view& line, char quote) {
  std::string piece;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] == quote) {
      line.remove_prefix(at + 1);
      return piece;
    }
    if (quote == '"' && line[at] == '\\' && at + 1 < line.size()) {
      const std::size_t escape = kEscapes.find(line[++at]);
      if (escape == std::string_view::npos) {
        fail(ErrorKind::kInvalidArgument, R"(\{} is not \n, \r, \t, \" or \\)", line[at]);
      }
      piece += kEscaped[escape];
    } else {
      piece += line[at];
    }
  }
  fail(ErrorKind::kInvalidArgument, "a {} is not closed", quote);
}

/// Also the no-break space of text copied from a page, and the mark that joining two files leaves in the middle.
std::size_t space_at(std::string_view line) {
  if (kSpaces.find(line.front()) != std::string_view::npos) return 1;
  return line.starts_with("\xC2\xA0") ? 2 : line.size() - without_bom(line).size();
}

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  for (bool in_word = false; !line.empty();) {
    if (const std::size_t space = space_at(line); space > 0) {
      line.remove_prefix(space);
      in_word = false;
      continue;
    }
    const char c = line.front();
    if (c == '#' && !in_word) break;
    if (!std::exchange(in_word, true)) words.emplace_back();
    line.remove_prefix(1);
    words.back() += c == '"' || c == '\'' ? take_quoted(line, c) : std::string(1, c);
  }
  return words;
}

/// Empty for a blank line, a comment or the header.
std::optional<Statement> statement_of(std::string_view line, std::size_t number) {
  std::vector<std::string> words = words_of(line);
  if (words.empty()) return std::nullopt;
  if (words.front() == kManifestHeader.substr(0, kManifestHeader.find(' '))) {
    if (words == words_of(kManifestHeader)) return std::nullopt;
    fail(ErrorKind::kInvalidArgument, "'{}' is another format; this kjit reads '{}'", excerpt(line), kManifestHeader);
  }
  const bool is_template = words.front() == kTemplateWord;
  if (is_template) words.erase(words.begin());
  if (words.empty()) fail(ErrorKind::kInvalidArgument, "a template needs a name");

  Statement statement{.kind = is_template ? Statement::Kind::kTemplate : Statement::Kind::kSpecs,
                      .name = words.front(),
                      .words = {words.begin() + 1, words.end()},
                      .line = number};
  if (!is_identifier(statement.kernel()) || !is_plain_word(statement.name)) {
    fail(ErrorKind::kInvalidArgument, "'{}' is not a kernel's name; a line is KERNEL name=value...",
         excerpt(statement.name));
  }
  if (!is_template && words.size() > 1 && line.find('=') == std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "'{}' is not name=value", excerpt(words[1]));
  }
  return statement;
}

Path from_folder(const Path& folder, const std::string& written) {
  std::error_code ignored;
  return folder / (std::filesystem::exists(folder / written, ignored) ? Path(written) : expand_home(written));
}

void apply_flag(Declaration& declaration, std::string_view flag, const std::string& value, const Path& folder) {
  if ((flag == "--file" || flag == "--source") && !(declaration.file.empty() && declaration.source.empty())) {
    fail(ErrorKind::kInvalidArgument, "give one --file or one --source");
  }
  if (flag == "--file") {
    // A file that isn't there stays relative, to be looked for along the kernel path.
    std::error_code ignored;
    const Path file = from_folder(folder, value);
    declaration.file = std::filesystem::is_regular_file(file, ignored) ? file : Path(value);
  } else if (flag == "--source") {
    declaration.source = value;
  } else if (flag == "--entry") {
    declaration.entries.push_back(value);
  } else if (flag == "--param") {
    declaration.params.push_back(Param::declared(value));
  } else if (flag == "--define") {
    declaration.defines.push_back(value);
  } else if (flag == "--include-dir") {
    declaration.include_dirs.push_back(from_folder(folder, value));
  } else if (flag == "--option") {
    declaration.options.push_back(value);
  } else if (flag == "--min-arch") {
    declaration.min_target = Target::parse(value);
  } else if (flag == "--rule") {
    declaration.rules.push_back(Rule::declared(value));
  } else if (flag == "--dtypes") {
    declaration.dtypes = parse_dtype_spelling(value);
  } else if (flag == "--tuned-by") {
    declaration.tuned_by.push_back(value);
  } else if (flag == "--field") {
    declaration.fields.push_back(value);
  } else {
    fail(ErrorKind::kInvalidArgument,
         "'{}' is not --file, --source, --entry, --param, --define, --include-dir, --option, --min-arch, "
         "--arch-specific, --family-specific, --rule, --dtypes, --tuned-by or --field",
         excerpt(flag));
  }
}

std::vector<std::string> flags_of(const Declaration& declaration) {
  std::vector<std::string> flags;
  const auto add = [&](const std::string& flag, const std::string& value) {
    // Joined, since a value may look like a flag; but after a bare "=" a parser goes on to the next word.
    flags.push_back(value.empty() ? flag : flag + "=" + value);
    if (value.empty()) flags.emplace_back();
  };
  if (!declaration.file.empty()) add("--file", declaration.file);
  for (const std::string& entry : declaration.entries) add("--entry", entry);
  for (const Param& param : declaration.params) add("--param", param.declaration());
  for (const std::string& define : declaration.defines) add("--define", define);
  for (const Path& dir : declaration.include_dirs) add("--include-dir", dir.empty() ? absolute_path(".") : dir);
  for (const std::string& option : declaration.options) add("--option", option);
  if (declaration.min_target != Target()) add("--min-arch", declaration.min_target.name());
  if (declaration.arch_specific) flags.emplace_back("--arch-specific");
  if (declaration.family_specific) flags.emplace_back("--family-specific");
  if (declaration.dtypes == DTypeSpelling::kPrelude) add("--dtypes", "prelude");
  if (declaration.dtypes == DTypeSpelling::kToolkit) add("--dtypes", "toolkit");
  for (const std::string& size : declaration.tuned_by) add("--tuned-by", size);
  for (const std::string& field : declaration.fields) add("--field", field);
  if (!declaration.source.empty()) add("--source", declaration.source);
  return flags;
}

/// A template's flags don't carry its defaults, so every value is stated, but for a `pdl` left to the target.
std::vector<std::string> all_assignments(const Spec& spec) {
  std::vector<std::string> assignments;
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    const std::int64_t value = spec.values()[index++];
    if (param.name() == "pdl" && value == Param::kByTarget) continue;
    assignments.push_back(param.name() + "=" + param.format(value));
  }
  return assignments;
}

}  // namespace

std::string Statement::text() const {
  std::string joined = kind == Kind::kTemplate ? kjit::text("{} {}", kTemplateWord, name) : name;
  for (const std::string& word : words) joined.append(" ").append(manifest_word(word));
  return joined;
}

void for_each_statement(std::string_view bytes, const Path& file, const std::function<void(const Statement&)>& visit) {
  std::string_view rest = as_text(bytes, file);
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
    try {
      if (const std::optional<Statement> statement = statement_of(line, number)) visit(*statement);
    } catch (const Error& error) {
      fail(error.kind(), "{}:{}: {}", file, number, excerpt(error.what(), kMaxMessage));
    }
  }
}

Declaration declaration_of(const Statement& statement, const Path& folder) {
  Declaration declaration{.name = std::string(statement.kernel())};
  for (auto word = statement.words.begin(); word != statement.words.end(); ++word) {
    if (*word == "--arch-specific" || *word == "--family-specific") {
      (*word == "--arch-specific" ? declaration.arch_specific : declaration.family_specific) = true;
      continue;
    }
    const std::size_t equals = word->find('=');
    const std::string flag = word->substr(0, equals);
    if (equals == std::string::npos && ++word == statement.words.end()) {
      fail(ErrorKind::kInvalidArgument, "'{}' is not a flag with a value", excerpt(flag));
    }
    apply_flag(declaration, flag, equals == std::string::npos ? *word : word->substr(equals + 1), folder);
  }
  return declaration;
}

std::vector<Statement> statements_of(const Spec& spec) {
  const Declaration& declaration = spec.declaration();
  if (is_builtin(spec)) return {*statement_of(spec.text(), 0)};
  Statement declared{.kind = Statement::Kind::kTemplate, .name = declaration.name, .words = flags_of(declaration)};
  declared.name += "@" + Digest::of(declared.text()).hex().substr(0, kLabelDigits);
  return {declared, {.name = declared.name, .words = all_assignments(spec)}};
}

std::string prewarm_command(const Spec& spec, Target target) {
  const Declaration& declaration = spec.declaration();
  if (is_builtin(spec)) return text("kjit prewarm {} --arch {}", spec.text(target), target.name());
  std::string command = "kjit prewarm " + declaration.name;
  for (const std::string& assignment : all_assignments(spec)) command.append(" ").append(assignment);
  command += " --arch " + target.name();
  for (const std::string& flag : flags_of(declaration)) command.append(" ").append(shell_flag(flag));
  if (command.size() <= kMaxCommand) return command;
  return text(
      "kjit prewarm --manifest FILE --arch {}  # after a run that may compile, with KJIT_RECORD=FILE: the source is "
      "too long for a command line",
      target.name());
}

}  // namespace kjit
