#include "cache/store.hpp"

#include <unistd.h>

#include <charconv>

#include "base/environment.hpp"
#include "base/format.hpp"

namespace kjit {
namespace {

constexpr std::string_view kLayout = "v1";
constexpr std::string_view kSuffix = ".kjit";
constexpr std::size_t kShardDigits = 2;
constexpr std::size_t kDigestDigits = 32;

std::string file_name(const EntryId& id) { return text("{}-{}{}", id.recipe.hex(), id.compiler.hex(), kSuffix); }

/// Garbage for text that isn't a digest; callers compare what they get with the name they had.
Digest read_digest(std::string_view hex) {
  constexpr std::size_t kHalf = kDigestDigits / 2;
  Digest digest;
  std::from_chars(hex.data(), hex.data() + kHalf, digest.high, 16);
  std::from_chars(hex.data() + kHalf, hex.data() + kDigestDigits, digest.low, 16);
  return digest;
}

}  // namespace

std::optional<Store> Store::writable(const Config& config) {
  if (!config.cache_dir.empty()) return Store(absolute_path(config.cache_dir));
  // The XDG specification says to ignore a relative path.
  if (const Path cache = environment("XDG_CACHE_HOME"); cache.is_absolute()) return Store(cache / "kjit", true);
  if (const Path home = environment("HOME"); home.is_absolute()) return Store(home / ".cache/kjit", true);
  return std::nullopt;
}

Path Store::path_of(const EntryId& id) const {
  const std::string name = file_name(id);
  return root_ / kLayout / name.substr(0, kShardDigits) / name;
}

Path Store::lock_path() const { return root_ / kLayout / "lock"; }

void Store::check_trust(const Path& path, const struct stat& status) const {
  if ((status.st_mode & S_IWOTH) != 0) {
    fail(ErrorKind::kIo, "{} is not trusted, since anybody can write to it and cubins are code; run: chmod o-w {}",
         path, path);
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
  check_trust(root_ / kLayout);
}

void Store::prepare(const EntryId& id) const {
  const Path shard = path_of(id).parent_path();
  check_trust();
  make_directories(shard, is_private_ ? 0700 : 0775);
  check_trust(shard);
}

std::optional<Entry> Store::load(const EntryId& id, bool mark_used) const {
  const Path path = path_of(id);
  const std::optional<InputFile> file = InputFile::open(path);
  if (!file) return std::nullopt;
  check_trust();
  check_trust(path.parent_path());
  check_trust(path, file->status());
  try {
    Entry entry = read_entry(*file);
    if (entry.description.id != id) throw Error(ErrorKind::kIo, "it holds another key's entry");
    if (mark_used) file->touch();
    return entry;
  } catch (const Error& error) {
    fail(ErrorKind::kIo, "{} is damaged: {}", path, error.what());
  }
}

void Store::save(const Entry& entry) const {
  prepare(entry.description.id);
  publish_file(path_of(entry.description.id), encode_entry(entry));
}

std::vector<EntryId> Store::variants(const Digest& recipe) const {
  std::vector<EntryId> ids;
  for (const File& file : files_in(path_of({recipe, {}}).parent_path())) {
    if (!file.is_temporary && file.id.recipe == recipe) ids.push_back(file.id);
  }
  return ids;
}

std::vector<Store::File> Store::files_in(const Path& shard) {
  constexpr std::size_t kNameSize = 2 * kDigestDigits + 1 + kSuffix.size();
  std::vector<File> files;
  const std::string digits = shard.filename();
  for (const std::string_view name : list_directory(shard)) {
    if (name.size() < kNameSize || !name.starts_with(digits)) continue;
    const EntryId id{read_digest(name), read_digest(name.substr(kDigestDigits + 1))};
    const std::string_view rest = name.substr(kNameSize);
    if (name.starts_with(file_name(id)) && (rest.empty() || rest.starts_with(kTemporaryMark))) {
      files.push_back({shard / name, id, !rest.empty()});
    }
  }
  return files;
}

std::vector<Store::File> Store::files() const {
  std::vector<File> files;
  for (const std::string& name : list_directory(root_ / kLayout)) {
    const Path shard = root_ / kLayout / name;
    std::error_code error;
    if (name.size() != kShardDigits || std::filesystem::is_symlink(shard, error)) continue;
    for (File& file : files_in(shard)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace kjit
