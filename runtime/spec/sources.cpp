#include "spec/sources.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/embedded.hpp"

namespace kjit {
namespace {

constexpr std::string_view kKernelPrefix = "kjit/";
constexpr std::string_view kLibcudacxxMark = "cuda/std/version";
constexpr std::size_t kMaxFiles = 20000;

/// A file's name is written into an #include, and by NVRTC into a line table, and must not end either.
std::string fit_for_source(std::string_view name) {
  std::string fit = printable(name);
  std::ranges::replace_if(fit, [](char c) { return c == '>' || c == '"'; }, '?');
  return fit;
}

}  // namespace

SourceSet::SourceSet(const Declaration& declaration, const SearchPath& search, std::function<void()> when_heavy)
    : declaration_(&declaration), search_(&search), when_heavy_(std::move(when_heavy)) {
  add(find_template());
  read_definitions();
  read_pending();
  const bool is_complete = add_computed();
  survey_.included = survey_.sources.size();
  add_standard_headers();
  if (!is_complete) add_named_in_comments();
  when_heavy_ = nullptr;
}

SourceSet::SourceSet(const Declaration& declaration, const SearchPath& search, Survey remembered)
    : declaration_(&declaration), search_(&search), survey_(std::move(remembered)), is_remembered_(true) {}

/// Most remembered sets are never added to, and so never need this.
void SourceSet::recall_names() {
  if (!files_.empty()) return;
  files_.resize(survey_.sources.size());
  for (const Source& source : survey_.sources) {
    names_.insert(source.name);
    const std::string first_choice = source.name.substr(0, source.name.find_last_not_of('~') + 1);
    name_by_identity_.emplace(source.is_kernel || source.path.empty() ? first_choice : source.path, source.name);
  }
}

std::optional<Digest> SourceSet::find_digest(std::string_view name) {
  const Found from = find_template();
  const std::optional<Found> found = find({.name = std::string(name), .is_quoted = true}, &from);
  if (!found || found->is_standard) return std::nullopt;
  return found->path.empty() ? Digest::of(found->text) : view_.read(found->path).second;
}

bool SourceSet::contains(std::string_view name) const {
  return std::ranges::count(files().first(survey_.included), name, &Source::name) > 0;
}

void SourceSet::include(std::string_view name) {
  recall_names();
  if (std::optional<Found> found = find({.name = std::string(name)}, nullptr)) add(std::move(*found));
  read_pending();
}

std::vector<Source> SourceSet::take() { return std::move(survey_.sources); }

SourceSet::Found SourceSet::find_template() const {
  const Path& file = declaration_->file;
  if (file.empty()) return {.name = declaration_->name + ".cuh", .path = {}, .text = declaration_->source};
  if (file.is_absolute() && view_.is_file(file)) return {.name = file.filename(), .path = file};
  for (const Path& dir : search_->kernel_dirs) {
    if (view_.is_file(dir / file)) return {.name = file.filename(), .path = dir / file};
  }
  fail(ErrorKind::kIo, "{}: the template {} is not a file{}", declaration_->name, file,
       file.is_absolute() ? "" : " in the working directory or along KJIT_KERNEL_PATH");
}

std::optional<SourceSet::Found> SourceSet::find_kernel(const Path& name) const {
  std::string normal = name.lexically_normal();
  if (!normal.starts_with(kKernelPrefix)) return std::nullopt;
  const std::string relative = normal.substr(kKernelPrefix.size());
  for (const Path& dir : search_->kernel_dirs) {
    if (view_.is_file(dir / relative))
      return Found{.name = std::move(normal), .path = dir / relative, .is_kernel = true};
  }
  const std::span<const EmbeddedFile> embedded = embedded_kernels();
  const auto file = std::ranges::find(embedded, relative, &EmbeddedFile::name);
  if (file == embedded.end()) return std::nullopt;
  return Found{.name = std::move(normal), .path = {}, .text = file->text, .is_kernel = true};
}

std::optional<SourceSet::Found> SourceSet::find_standard(const StandardHeader& header) const {
  Found found =
      find_kernel(header.file)
          .value_or(Found{.name = std::string(header.file), .path = {}, .text = header.text, .is_kernel = true});
  found.is_standard = true;
  return found;
}

/// So is libcu++ where a template brings its own copy: what that declares is not the template's.
bool SourceSet::is_toolkits(const Found& file) const {
  if (file.include_dir.empty()) return false;
  return std::ranges::count(search_->toolkit_dirs, file.include_dir) > 0 ||
         (file.name.starts_with("cuda/") && view_.is_file(file.include_dir / kLibcudacxxMark));
}

std::optional<SourceSet::Found> SourceSet::find(const Mention& mention, const Found* includer) const {
  const Path written = mention.name;
  const auto in = [&](const Path& dir, const Path& name, const Path& include_dir) -> std::optional<Found> {
    if (!view_.is_file(dir / written)) return std::nullopt;
    return Found{.name = name.lexically_normal(), .path = dir / written, .include_dir = include_dir};
  };
  if (written.is_absolute()) return in({}, written.filename(), {});
  if (includer != nullptr && mention.is_quoted) {
    const Path beside = Path(includer->name).parent_path() / written;
    if (includer->is_kernel) {
      if (auto found = find_kernel(beside)) return found;
    } else if (!includer->path.empty()) {
      if (auto found = in(includer->path.parent_path(), beside, includer->include_dir)) return found;
    }
  }
  if (auto found = find_kernel(written)) return found;
  return find_in_libraries(mention, includer);
}

std::optional<SourceSet::Found> SourceSet::find_along(const std::vector<Path>& dirs, const Path& name) const {
  for (const Path& dir : dirs) {
    if (view_.is_file(dir / name))
      return Found{.name = name.lexically_normal(), .path = dir / name, .include_dir = dir};
  }
  return std::nullopt;
}

/// In `include_dirs`, the toolkit, or kjit's stand-ins for the standard library.
std::optional<SourceSet::Found> SourceSet::find_in_libraries(const Mention& mention, const Found* includer) const {
  const auto given = [&](const Path& name) { return find_along(declaration_->include_dirs, name); };
  // The real one is mostly host code, whichever copy of CUB it is in.
  if (mention.name == "cub/cub.cuh" && !mention.is_probe && (!given(mention.name) || given("cub/version.cuh"))) {
    return find_kernel("kjit/std/cub.h");
  }
  if (auto found = given(mention.name)) return found;
  // Two releases of libcu++ don't mix, and CUTLASS tells them apart by asking for files that only one has.
  if (mention.name.starts_with("cuda/std/") && given(kLibcudacxxMark)) return std::nullopt;

  using Kind = StandardHeader::Kind;
  const std::optional<StandardHeader> standard = find_standard_header(mention.name);
  // A standard name isn't looked for in the toolkit, whose folder may be /usr/include, with the host's C library in it.
  if (!standard || standard->kind == Kind::kToolkit) {
    if (auto found = find_along(search_->toolkit_dirs, mention.name); found || !standard) return found;
  }
  // The toolkit names the C++ library only for other compilers, and following that would add all of libcu++ to the key.
  if (standard->kind == Kind::kLibcudacxx && includer != nullptr && is_toolkits(*includer)) return std::nullopt;
  // Code that asks for a header first can do without it, and would use more of it than a stand-in has.
  if (mention.is_probe && (standard->kind == Kind::kHostOnly || standard->kind == Kind::kToolkit)) return std::nullopt;
  return find_standard(*standard);
}

/// Returns the file's name in the set.
std::string SourceSet::add(Found found) {
  if (!found.path.empty()) found.real_path = view_.resolve(found.path);
  const std::string identity = found.is_kernel || found.path.empty() ? found.name : found.real_path;
  if (const auto known = name_by_identity_.find(identity); known != name_by_identity_.end()) return known->second;

  if (files_.size() == kMaxFiles) {
    fail(ErrorKind::kInvalidArgument, "{}: includes more than {} files", declaration_->name, kMaxFiles);
  }
  found.name = fit_for_source(found.name);
  while (!names_.insert(found.name).second) found.name += '~';
  name_by_identity_.emplace(identity, found.name);
  if (found.is_standard && survey_.included == 0) return postponed_.emplace_back(std::move(found)).name;
  return files_.emplace_back(std::move(found)).name;
}

void SourceSet::read_pending() {
  while (survey_.sources.size() < files_.size()) {
    const Found& file = files_[survey_.sources.size()];
    const auto [from_disk, disk_digest] = file.path.empty() ? std::pair<std::string, Digest>() : view_.read(file.path);
    const std::string_view text = without_bom(file.path.empty() ? file.text : from_disk);
    if (text.find('\0') != std::string_view::npos) {
      fail(ErrorKind::kInvalidArgument, "{}: {} holds a NUL byte; sources must be UTF-8 text", declaration_->name,
           file.name);
    }
    Source source{.name = file.name,
                  .text = file.is_alias ? std::string(text) : rewrite_includes(text, file),
                  .file_digest = file.path.empty() && !file.is_alias ? Digest::of(file.text) : disk_digest,
                  .path = file.real_path,
                  .is_kernel = file.is_kernel,
                  .include_dir = file.include_dir};
    source.digest = source.text == file.text && !file.is_alias ? source.file_digest : Digest::of(source.text);
    survey_.bytes += source.text.size();
    survey_.sources.push_back(std::move(source));
    if (when_heavy_ && survey_.is_heavy()) std::exchange(when_heavy_, nullptr)();
  }
}

std::string SourceSet::rewrite_includes(std::string_view text, const Found& file) {
  const bool is_users = !file.is_kernel && !is_toolkits(file);
  // This is most of a built-in's disk hit. A test holds the embedded kernels to what the short cut needs.
  const bool is_plain = file.is_kernel && file.path.empty() && !file.name.starts_with("kjit/std/");
  Directives directives = read_directives(text, is_plain   ? Scan::kLineStarts
                                                : is_users ? Scan::kWords
                                                           : Scan::kDirectives);
  if (is_users) {
    implicit_used_ |= directives.implicit_used;
    implicit_declared_ |= directives.implicit_declared;
  }
  std::ranges::move(directives.macros, std::back_inserter(survey_.macros));
  std::string rewritten;
  rewritten.reserve(text.size());
  std::size_t copied = 0;
  for (const Mention& mention : directives.headers) {
    std::optional<Found> found = find(mention, &file);
    if (!found) continue;
    survey_.includes_standard_header = survey_.includes_standard_header || (is_users && found->is_standard);
    rewritten += text.substr(copied, mention.start - copied);
    // A name that was continued over lines leaves as many, or every later message would name the wrong line.
    for (const char c : text.substr(mention.start, mention.end - mention.start)) rewritten += c == '\n' ? "\\\n" : "";
    rewritten.append("<").append(add(*std::move(found))).append(">");
    copied = mention.end;
  }
  for (ComputedInclude& include : directives.computed_includes) computed_.emplace_back(std::move(include), &file);
  header_macros_.add(std::move(directives.header_macros));
  rewritten.append(text.substr(copied));
  return rewritten;
}

void SourceSet::read_definitions() {
  const auto read = [&](std::string definition) {
    if (const std::size_t equals = definition.find('='); equals != std::string::npos) definition[equals] = ' ';
    Directives directives = read_directives("#define " + definition);
    implicit_declared_ |= directives.implicit_declared;
    header_macros_.add(std::move(directives.header_macros));
  };
  std::ranges::for_each(declaration_->defines, read);
  for (const std::string& option : declaration_->options) {
    if (option.starts_with("-D")) read(option.substr(2));
  }
}

/// Returns whether that is known to be all that they can reach. Only the toolkit's macros are known to be plain enough.
bool SourceSet::add_computed() {
  bool is_complete = true;
  // A file that is read may have further includes, and further definitions for the earlier ones.
  for (std::size_t known = 0; known < files_.size(); read_pending()) {
    known = files_.size();
    is_complete = true;
    for (const auto& [include, includer] : computed_) {
      bool is_found = false;
      for (const Mention& mention : header_macros_.expand(include)) is_found |= add_expansion(mention, *includer);
      is_complete = is_complete && is_found && is_toolkits(*includer);
    }
  }
  return is_complete;
}

/// A computed include can't be rewritten, so what it may find gets that very name too. False if it finds nothing.
bool SourceSet::add_expansion(const Mention& mention, const Found& includer) {
  if (names_.contains(mention.name)) return true;
  std::optional<Found> found = mention.name.starts_with('/') ? std::nullopt : find(mention, &includer);
  if (!found) return false;
  if (const std::string name = add(*std::move(found)); name != mention.name) {
    const std::string& alias = alias_texts_.emplace_back(text("#include <{}>\n", name));
    add({.name = mention.name, .path = {}, .text = alias, .is_alias = true});
  }
  return true;
}

void SourceSet::add_standard_headers() {
  std::ranges::move(postponed_, std::back_inserter(files_));
  for (std::size_t index = 0; index < kImplicitHeaders.size(); ++index) {
    if (!implicit_used_[index] || implicit_declared_[index]) continue;
    include(kImplicitHeaders.at(index));
    survey_.preamble += text("#include <{}>\n", kImplicitHeaders.at(index));
  }
  read_pending();
}

/// A macro that can't be followed reaches only what is named somewhere, so then a comment or a dead branch counts too.
/// What they name is there for NVRTC to find, and has no say in how a dtype is spelled.
void SourceSet::add_named_in_comments() {
  const bool includes_standard_header = survey_.includes_standard_header;
  for (std::size_t index = 0; index < survey_.sources.size(); ++index) {
    const Directives directives = read_directives(survey_.sources[index].text, Scan::kEverything);
    for (const Mention& mention : directives.headers) {
      if (!mention.is_quoted && names_.contains(mention.name)) continue;
      if (auto found = find(mention, &files_[index]); found && !found->is_standard) add(*std::move(found));
    }
    read_pending();
  }
  survey_.includes_standard_header = includes_standard_header;
}

}  // namespace kjit
