#include "cache/bundle.hpp"

#include <cstdio>
#include <set>

#include "cache/bundle_list.hpp"
#include "cache/disk_cache.hpp"
#include "cache/index.hpp"
#include "cache/sweep.hpp"

namespace kjit {
namespace {

namespace fs = std::filesystem;

constexpr const char* kListName = "kjit-bundle";
/// Nearly a million entries' worth.
constexpr std::uint64_t kMaxListBytes = std::uint64_t{64} << 20U;

/// A folder that is filled out of sight, and then published or removed. The modes ignore the umask, since the user that
/// serves from an image is seldom the one that built it.
///
/// A destination that exists may be a mount point, or lie in a folder of somebody else's. So it is filled from within.
class Staging {
 public:
  explicit Staging(Path destination)
      : destination_(std::move(destination)),
        is_within_(is_empty_folder(destination_)),
        root_(temporary_for(is_within_ ? destination_ / kListName : destination_)) {
    make_directories(root_, 0755);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(root_, ignored);
  }

  const Path& root() const { return root_; }

  void put(const Path& path, std::string_view bytes) const {
    make_directories(path.parent_path(), 0755);
    publish_file(path, bytes);
    set_mode(path, 0644);
    for (Path folder = path; folder != root_;) set_mode(folder = folder.parent_path(), 0755);
  }

  void commit() const {
    if (!is_within_) return move(root_, destination_);
    // The list goes last, since no import takes a bundle without it.
    const Path entries = Store(destination_).index_path().parent_path();
    move(root_ / entries.filename(), entries);
    try {
      move(root_ / kListName, destination_ / kListName);
    } catch (const Error&) {
      std::error_code ignored;
      fs::remove_all(entries, ignored);
      throw;
    }
  }

 private:
  /// False where there is nothing. Anything else is an error.
  static bool is_empty_folder(const Path& path) {
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path, error);
    if (fs::exists(status) && !(fs::is_directory(status) && list_directory(path).empty())) {
      fail(ErrorKind::kIo, "{} already exists; a bundle goes in a new or empty folder", path);
    }
    return fs::exists(status);
  }

  static void move(const Path& from, const Path& to) {
    if (rename(from.c_str(), to.c_str()) != 0) fail_errno("publish", to);
  }

  static void set_mode(const Path& path, mode_t mode) {
    if (chmod(path.c_str(), mode) != 0) fail_errno("set the mode of", path);
  }

  Path destination_;
  bool is_within_;
  Path root_;
};

/// Empty if it was evicted since the listing.
std::optional<Entry> load_from_any(std::span<const Store> stores, const EntryId& id) {
  std::string fault;
  for (const Store& store : stores) {
    try {
      if (std::optional<Entry> entry = store.load(id)) return entry;
    } catch (const Error& error) {
      fault = error.what();
    }
  }
  if (!fault.empty()) fail(ErrorKind::kIo, "{}; rebuild it with kjit prewarm, or delete it", fault);
  return std::nullopt;
}

/// Opens its files without following any link below the root.
class BundleReader {
 public:
  explicit BundleReader(const Path& root) : store_(root) {}

  std::vector<EntryId> ids() const {
    return read(store_.root() / kListName,
                [](const InputFile& file) { return decode_bundle_list(file.read_all(kMaxListBytes)); });
  }

  Entry entry(const EntryId& id) const {
    return read(store_.path_of(id), [&](const InputFile& file) { return read_entry(file, id); });
  }

 private:
  template <class Decode>
  std::invoke_result_t<Decode, const InputFile&> read(const Path& path, Decode decode) const {
    const std::optional<InputFile> file =
        InputFile::open_beneath(store_.root(), path.lexically_relative(store_.root()));
    if (!file) fail(ErrorKind::kIo, "{} is missing, or is not a plain file", path);
    store_.check_trust(path, *file);
    try {
      return decode(*file);
    } catch (const Error& error) {
      fail(ErrorKind::kIo, "{} is damaged: {}", path, error.what());
    }
  }

  Store store_;
};

/// "out/" and "out/." name the folder "out".
Path folder_path(const Path& path) {
  if (path.empty()) fail(ErrorKind::kInvalidArgument, "the bundle's path is empty");
  const Path normal = absolute_path(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace

cache::Tally write_bundle(std::span<const Store> stores, const Path& destination, const std::set<Digest>& keys,
                          const std::set<Target>& targets) {
  std::set<EntryId> candidates;
  for (const Store& store : stores) {
    for (const Store::File& file : store.files()) {
      if (!file.is_temporary && (keys.empty() || keys.contains(file.id.recipe))) candidates.insert(file.id);
    }
  }

  const Staging staging(folder_path(destination));
  const Store bundle(staging.root());
  cache::Tally written;
  std::vector<EntryId> ids;
  std::vector<IndexRecord> records;
  std::set<Digest> lacking = keys;
  for (const EntryId& id : candidates) {
    const std::optional<Entry> entry = load_from_any(stores, id);
    if (!entry || !(targets.empty() || targets.contains(Target::parse(entry->description.target)))) continue;
    lacking.erase(id.recipe);
    const std::string bytes = encode_entry(*entry);
    staging.put(bundle.path_of(id), bytes);
    ids.push_back(id);
    records.push_back({id, subject_of(entry->description), bytes.size()});
    ++written.files;
    written.bytes += bytes.size();
  }
  if (!lacking.empty()) fail(ErrorKind::kIo, "key {} was evicted during the export", lacking.begin()->hex());
  if (ids.empty()) fail(ErrorKind::kNotCached, "the cache has no such entries to export; run kjit prewarm first");
  staging.put(bundle.index_path(), encode_index(records));
  staging.put(bundle.root() / kListName, encode_bundle_list(ids));
  staging.commit();
  return written;
}

cache::Imported cache::import_bundle(const Config& config, const std::filesystem::path& bundle) {
  const BundleReader reader(folder_path(bundle));
  std::vector<EntryId> ids;
  try {
    ids = reader.ids();
    std::uint64_t bytes = 0;
    for (const EntryId& id : ids) bytes += encode_entry(reader.entry(id)).size();
    if (config.cache_max_size != 0 && bytes > low_water(config.cache_max_size)) {
      throw Error(ErrorKind::kIo, too_big_for_cap(bytes, config.cache_max_size));
    }
  } catch (const Error& error) {
    fail(ErrorKind::kIo, "nothing was imported from {}: {}", bundle, error.what());
  }

  // The layers are left out, since the bundle may well be one of them.
  Config writable_only = config;
  writable_only.cache_read_dirs.clear();
  const Log log(config.log_level, config.log_sink);
  const DiskCache cache(writable_only, log);
  Imported imported;
  for (const EntryId& id : ids) {
    if (cache.find(id)) {
      ++imported.present;
    } else {
      imported.added.bytes += cache.save(reader.entry(id));
      ++imported.added.files;
    }
  }
  return imported;
}

}  // namespace kjit
