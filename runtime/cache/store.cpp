#include "cache/store.hpp"

#include <unistd.h>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/shell.hpp"
#include "base/system_fault.hpp"
#include "cache/index.hpp"

namespace kjit {
namespace {

constexpr std::size_t kShardDigits = 2;

/// What follows an entry's name in that of its temporary: the mark and a number, perhaps more than once.
bool is_temporary_suffix(std::string_view suffix) {
  while (suffix.starts_with(kTemporaryMark)) {
    const std::size_t end = suffix.find_first_not_of("0123456789abcdef", kTemporaryMark.size());
    if (end == std::string_view::npos) return true;
    suffix.remove_prefix(end);
  }
  return false;
}

}  // namespace

Store::Store(Path root, bool is_private)
    : root_(std::move(root)), is_private_(is_private), index_(std::make_shared<IndexReader>(index_path())) {}

std::optional<Store> Store::writable(const Config& config) {
  if (!config.cache_dir.empty()) return Store(absolute_path(config.cache_dir));
  // The XDG specification says to ignore a relative path.
  if (const Path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) return Store(cache / "kjit", true);
  if (const Path home = environment("HOME"); home.is_absolute()) return Store(home / ".cache/kjit", true);
  return std::nullopt;
}

Path Store::path_of(const EntryId& id) const {
  const std::string name = file_name(id);
  return root_ / kStoreLayout / name.substr(0, kShardDigits) / name;
}

Path Store::lock_path() const { return root_ / kStoreLayout / "lock"; }
Path Store::index_path() const { return root_ / kStoreLayout / "kjit-index"; }

void Store::check_trust(const Path& path, const struct stat& status) const {
  if ((status.st_mode & S_IWOTH) != 0) {
    fail(ErrorKind::kIo, "{} is not trusted, since anybody can write to it and cubins are code; run: chmod o-w {}",
         path, shell_word(path.native()));
  }
  if (is_private_ && status.st_uid != geteuid() && status.st_uid != 0) {
    fail(ErrorKind::kIo, "{} is not trusted, since it belongs to user {}; name it in KJIT_CACHE_DIR to use it", path,
         status.st_uid);
  }
}

void Store::check_trust(const Path& folder) const {
  struct stat status{};
  if (stat(folder.c_str(), &status) == 0) check_trust(folder, status);
}

void Store::check_trust() const {
  check_trust(root_);
  check_trust(root_ / kStoreLayout);
}

void Store::check_trust(const Path& path, const InputFile& file) const {
  check_trust();
  check_trust(path.parent_path());
  check_trust(path, file.status());
}

void Store::prepare(const Path& folder) const {
  check_trust();
  make_directories(folder, is_private_ ? 0700 : 0775);
  check_trust(folder);
}

std::optional<Entry> Store::load(const EntryId& id, bool mark_used) const {
  const Path path = path_of(id);
  const std::optional<InputFile> file = InputFile::open(path);
  if (!file) return std::nullopt;
  check_trust(path, *file);
  try {
    Entry entry = read_entry(*file, id);
    if (mark_used) file->touch();
    return entry;
  } catch (const SystemFault&) {
    throw;
  } catch (const Error& error) {
    fail(ErrorKind::kIo, "{} is damaged: {}", path, error.what());
  }
}

std::optional<Description> Store::peek(const EntryId& id) const try {
  const std::optional<InputFile> file = InputFile::open(path_of(id));
  if (!file) return std::nullopt;
  return read_description(*file, id);
} catch (const Error&) {
  return std::nullopt;
}

std::uint64_t Store::save(const Entry& entry) const {
  const std::string bytes = encode_entry(entry);
  prepare(entry.description.id);
  publish_file(path_of(entry.description.id), bytes);
  return bytes.size();
}

std::vector<EntryId> Store::variants(const Digest& recipe) const { return entries_from(recipe.hex()); }

std::vector<EntryId> Store::family(std::uint64_t high) const { return entries_from(text("{:016x}", high)); }

std::vector<EntryId> Store::entries_from(std::string_view prefix) const {
  std::vector<EntryId> ids;
  for (const File& file : files_in(root_ / kStoreLayout / prefix.substr(0, kShardDigits), prefix)) {
    if (!file.is_temporary) ids.push_back(file.id);
  }
  return ids;
}

std::vector<Store::File> Store::files_in(const Path& shard, std::string_view prefix) {
  std::vector<File> files;
  for (const std::string_view name : list_directory(shard, prefix)) {
    const std::string_view stem = name.substr(0, name.find(kTemporaryMark));
    const bool is_temporary = is_temporary_suffix(name.substr(stem.size()));
    const std::optional<EntryId> id = parse_file_name(is_temporary ? stem : name);
    if (id) files.push_back({shard / name, *id, is_temporary});
  }
  return files;
}

std::vector<Store::File> Store::files() const {
  std::vector<File> files;
  for (const std::string& name : list_directory(root_ / kStoreLayout)) {
    const Path shard = root_ / kStoreLayout / name;
    std::error_code error;
    if (name.size() != kShardDigits || std::filesystem::is_symlink(shard, error)) continue;
    for (File& file : files_in(shard, name)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace kjit
