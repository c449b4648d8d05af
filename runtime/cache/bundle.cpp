#include "cache/bundle.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "base/home.hpp"
#include "base/strings.hpp"
#include "base/system_fault.hpp"
#include "cache/bundle_list.hpp"
#include "cache/disk_cache.hpp"
#include "cache/index.hpp"
#include "cache/record_files.hpp"
#include "cache/staging.hpp"
#include "cache/sweep.hpp"

namespace kjit {
namespace {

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

/// The latest of each contest that was held for one of the entries, sorted by id.
std::vector<Record> records_for(std::span<const Store> stores, std::span<const EntryId> entries) {
  std::vector<Record> records;
  for (const Store& store : stores) {
    const RecordFiles files(store);
    for (const RecordId& id : files.ids()) {
      if (!std::ranges::binary_search(entries, id.key, {}, &EntryId::recipe)) continue;
      try {
        if (std::optional<Record> record = files.load(id)) keep_latest(records, std::move(*record));
      } catch (const Error& error) {
        fail(ErrorKind::kIo, "{}; tune again, or delete it", error.what());
      }
    }
  }
  std::ranges::sort(records, {}, &Record::id);
  return records;
}

/// Opens its files without following any link below the root.
class BundleReader {
 public:
  explicit BundleReader(const Path& root) : store_(root) {}

  BundleList list() const {
    return read(store_.root() / kBundleListName,
                [](const InputFile& file) { return decode_bundle_list(file.read_all(kMaxBundleListBytes)); });
  }

  Entry entry(const EntryId& id) const {
    return read(store_.path_of(id), [&](const InputFile& file) { return read_entry(file, id); });
  }

  Record record(const RecordId& id) const {
    return read(RecordFiles(store_).path_of(id), [&](const InputFile& file) { return read_record(file, id); });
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
    } catch (const SystemFault&) {
      throw;
    } catch (const Error& error) {
      fail(ErrorKind::kIo, "{} is damaged: {}", path, error.what());
    }
  }

  Store store_;
};

/// "out/" and "out/." name the folder "out".
Path folder_path(const Path& path) {
  if (path.empty()) fail(ErrorKind::kInvalidArgument, "the bundle's path is empty");
  const Path normal = absolute_path(expand_home(path)).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace

cache::Tally write_bundle(std::span<const Store> stores, const Path& destination, const std::set<Digest>& keys,
                          const cache::ExportOptions& options) {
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
  const std::set<Target> targets(options.targets.begin(), options.targets.end());
  std::set<Target> lacking_targets = targets;
  for (const EntryId& id : candidates) {
    if (options.interrupted && options.interrupted()) fail(ErrorKind::kIo, "the export was interrupted");
    const std::optional<Entry> entry = load_from_any(stores, id);
    if (!entry) continue;
    const Target target = Target::parse(entry->description.target);
    if (!targets.empty() && !targets.contains(target)) continue;
    lacking_targets.erase(target);
    lacking.erase(id.recipe);
    const std::string bytes = encode_entry(*entry);
    staging.put(bundle.path_of(id), bytes);
    ids.push_back(id);
    records.push_back({id, subject_of(entry->description), bytes.size()});
    ++written.files;
    written.bytes += bytes.size();
  }
  if (!lacking.empty()) fail(ErrorKind::kIo, "key {} was evicted during the export", lacking.begin()->hex());
  if (!lacking_targets.empty()) {
    fail(ErrorKind::kNotCached,
         "the cache has no such entries for {}, so nothing was exported; run kjit prewarm --arch {} first",
         join(lacking_targets, std::mem_fn(&Target::name), " or "), lacking_targets.begin()->name());
  }
  if (ids.empty()) fail(ErrorKind::kNotCached, "the cache has no such entries to export; run kjit prewarm first");
  staging.put(bundle.index_path(), encode_index(std::move(records)));
  BundleList list{ids};
  for (const Record& record : records_for(stores, ids)) {
    const std::string bytes = encode_record(record);
    staging.put(RecordFiles(bundle).path_of(list.records.emplace_back(record.id())), bytes);
    ++written.files;
    written.bytes += bytes.size();
  }
  staging.put(bundle.root() / kBundleListName, encode_bundle_list(list));
  staging.commit();
  return written;
}

cache::Imported cache::import_bundle(const Config& config, const std::filesystem::path& bundle) {
  const BundleReader reader(folder_path(bundle));
  BundleList list;
  std::vector<Record> records;
  try {
    list = reader.list();
    for (const RecordId& id : list.records) records.push_back(reader.record(id));
    std::uint64_t bytes = 0;
    for (const EntryId& id : list.entries) bytes += encode_entry(reader.entry(id)).size();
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
  for (const EntryId& id : list.entries) {
    if (cache.find(id)) {
      ++imported.present;
    } else {
      imported.added.bytes += cache.save(reader.entry(id));
      ++imported.added.files;
    }
  }
  // After the entries, so that whoever sees a record finds its winner.
  for (const Record& record : records) {
    const RecordFiles files(cache.writable().value());
    if (files.load_if_whole(record.id())) {
      ++imported.present;
    } else {
      imported.added.bytes += encode_record(files.settle(record)).size();
      ++imported.added.files;
    }
  }
  return imported;
}

}  // namespace kjit
