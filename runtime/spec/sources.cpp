#include "spec/sources.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/embedded.hpp"

namespace kjit {
namespace {

constexpr std::string_view kKernelPrefix = "kjit/";
constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 20U;
constexpr std::size_t kMaxFiles = 20000;
constexpr std::string_view kBlanks = " \t";

bool is_file(const Path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

/// Where a header's name stands in a text, with its quotes or angle brackets.
struct Mention {
  std::size_t start;
  std::size_t size;
};

/// The next `#include "x"`, `#include <x>` or `__has_include(<x>)` from `position` on.
std::optional<Mention> next_mention(std::string_view text, std::size_t position) {
  constexpr std::string_view kWord = "include";
  // string_view's find would stop at every letter i, for a third of the time that a key takes.
  while (const void* word = memmem(text.data() + position, text.size() - position, kWord.data(), kWord.size())) {
    const std::string_view before(text.data(), static_cast<const char*>(word));
    position = before.size() + kWord.size();
    const bool is_directive = before.substr(0, before.find_last_not_of(kBlanks) + 1).ends_with('#');
    if (!is_directive && !before.ends_with("__has_")) continue;

    const std::size_t open = text.find_first_not_of(is_directive ? kBlanks : " \t(", position);
    if (open == std::string_view::npos || (text[open] != '"' && text[open] != '<')) continue;
    const std::size_t close = text.find_first_of(text[open] == '"' ? "\"\n" : ">\n", open + 1);
    if (close != std::string_view::npos && text[close] != '\n') return Mention{open, close - open + 1};
  }
  return std::nullopt;
}

}  // namespace

SourceSet::SourceSet(const Declaration& declaration, const SearchPath& search)
    : declaration_(&declaration), search_(&search) {
  add(find_template());
  read_pending();
}

void SourceSet::include(std::string_view name) {
  if (std::optional<Found> found = find(name, nullptr)) add(std::move(*found));
  read_pending();
}

std::vector<Source> SourceSet::take() { return std::move(sources_); }

SourceSet::Found SourceSet::find_template() const {
  const Path& file = declaration_->file;
  if (file.empty()) return {.name = declaration_->name + ".cuh", .path = {}, .text = declaration_->source};
  if (file.is_absolute() && is_file(file)) return {.name = file.filename(), .path = file};
  for (const Path& dir : search_->kernel_dirs) {
    if (is_file(dir / file)) return {.name = file.filename(), .path = dir / file};
  }
  fail(ErrorKind::kIo, "{}: the template {} is not a file{}", declaration_->name, file,
       file.is_absolute() ? "" : " in the working directory or along KJIT_KERNEL_PATH");
}

std::optional<SourceSet::Found> SourceSet::find_kernel(const Path& name) const {
  std::string normal = name.lexically_normal();
  if (!normal.starts_with(kKernelPrefix)) return std::nullopt;
  const std::string relative = normal.substr(kKernelPrefix.size());
  for (const Path& dir : search_->kernel_dirs) {
    if (is_file(dir / relative)) return Found{.name = std::move(normal), .path = dir / relative, .is_kernel = true};
  }
  const std::span<const EmbeddedFile> embedded = embedded_kernels();
  const auto file = std::ranges::find(embedded, relative, &EmbeddedFile::name);
  if (file == embedded.end()) return std::nullopt;
  return Found{.name = std::move(normal), .path = {}, .text = file->text, .is_kernel = true};
}

/// `includer` is null for an include in angle brackets.
std::optional<SourceSet::Found> SourceSet::find(const Path& written, const Found* includer) const {
  const auto in = [&](const Path& dir, const Path& name) -> std::optional<Found> {
    if (!is_file(dir / written)) return std::nullopt;
    return Found{.name = name.lexically_normal(), .path = dir / written};
  };
  if (written.is_absolute()) return in({}, written.filename());
  if (includer != nullptr) {
    const Path beside = Path(includer->name).parent_path() / written;
    if (includer->is_kernel) {
      if (auto found = find_kernel(beside)) return found;
    } else if (!includer->path.empty()) {
      if (auto found = in(includer->path.parent_path(), beside)) return found;
    }
  }
  if (auto found = find_kernel(written)) return found;
  for (const std::vector<Path>* dirs : {&declaration_->include_dirs, &search_->toolkit_dirs}) {
    for (const Path& dir : *dirs) {
      if (auto found = in(dir, written)) return found;
    }
  }
  return std::nullopt;
}

/// Returns the file's name in the set.
std::string SourceSet::add(Found found) {
  const bool by_name = found.is_kernel || found.path.empty();
  std::error_code error;
  const std::string identity = by_name ? found.name : std::filesystem::canonical(found.path, error).string();
  if (error) fail(ErrorKind::kIo, "cannot resolve {}: {}", found.path, error.message());
  if (const auto known = name_by_identity_.find(identity); known != name_by_identity_.end()) return known->second;

  if (files_.size() == kMaxFiles) {
    fail(ErrorKind::kInvalidArgument, "{}: includes more than {} files", declaration_->name, kMaxFiles);
  }
  while (!names_.insert(found.name).second) found.name += '~';
  name_by_identity_.emplace(identity, found.name);
  return files_.emplace_back(std::move(found)).name;
}

void SourceSet::read_pending() {
  while (sources_.size() < files_.size()) {
    const Found& file = files_[sources_.size()];
    std::string from_disk;
    if (!file.path.empty()) {
      const std::optional<InputFile> input = InputFile::open(file.path);
      if (!input) fail(ErrorKind::kIo, "{} vanished while it was being read", file.path);
      from_disk = input->read_all(kMaxFileBytes);
    }
    const std::string_view text = without_bom(file.path.empty() ? file.text : from_disk);
    if (text.find('\0') != std::string_view::npos) {
      fail(ErrorKind::kInvalidArgument, "{}: {} holds a NUL byte; sources must be UTF-8 text", declaration_->name,
           file.name);
    }
    sources_.push_back({file.name, rewrite_includes(text, file)});
  }
}

std::string SourceSet::rewrite_includes(std::string_view text, const Found& file) {
  std::string rewritten;
  std::size_t copied = 0;
  while (const std::optional<Mention> mention = next_mention(text, copied)) {
    const std::string_view written = text.substr(mention->start, mention->size);
    std::optional<Found> found =
        find(written.substr(1, written.size() - 2), written.starts_with('"') ? &file : nullptr);
    rewritten += text.substr(copied, mention->start - copied);
    if (found) {
      rewritten.append("<").append(add(*std::move(found))).append(">");
    } else {
      rewritten += written;
    }
    copied = mention->start + mention->size;
  }
  return rewritten.append(text.substr(copied));
}

}  // namespace kjit
