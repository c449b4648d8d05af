#include "cache/checkup.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "cache/bundle_list.hpp"
#include "cache/key_lock.hpp"
#include "cache/record_files.hpp"

namespace kjit {
namespace {

constexpr const char* kCopyAgain = "export and copy it again";

struct Contents {
  std::size_t entries = 0;
  std::uint64_t bytes = 0;
  std::vector<std::string> faults;

  std::string summary() const { return text("{} {}, {} bytes", entries, entries == 1 ? "entry" : "entries", bytes); }
};

/// Under a temporary's name, which a cleaner will remove should we die before we do.
void try_write(const Store& store) {
  store.prepare(EntryId());
  const Path path = temporary_for(store.path_of({}));
  publish_file(path, "kjit doctor");
  unlink(path.c_str());
}

class Examiner {
 public:
  void examine_writable(const std::optional<Store>& store, std::uint64_t cap) try {
    if (!store) fail(ErrorKind::kIo, "there is no cache directory, since HOME is not set");
    // Read first: a cache that can't be written may still serve.
    const Contents contents = read_all(*store);
    try_write(*store);
    note(Health::kOk, text("{} is writable and holds {}", store->root(), contents.summary()));
    note_damage(contents, "each is rebuilt at its next use; on a host that can't compile, import them again");
    if (cap != 0 && contents.bytes > cap) {
      note(Health::kWarning, text("it is past its cap of {} bytes (KJIT_CACHE_MAX_SIZE)", cap), "run: kjit cache gc");
    }
    if (KeyLock(store->lock_path(), Digest::of("doctor")).acquire({}) == KeyLock::State::kUnavailable) {
      note(Health::kWarning, text("{} can't be locked, so ranks that start together each compile", store->lock_path()),
           "prewarm before the ranks start, or keep the cache on a file system with locks");
    }
  } catch (const Error& error) {
    note(Health::kWarning, text("{}; new kernels are kept in memory only", error.what()),
         "point KJIT_CACHE_DIR at a directory with free space that only its owner or group can write");
  }

  void examine_layer(const Store& store) try {
    const Contents contents = read_all(store);
    if (contents.entries + contents.faults.size() == 0) fail(ErrorKind::kIo, "{} holds no entries", store.root());
    note(Health::kOk, text("{} is read-only and holds {}", store.root(), contents.summary()));
    note_damage(contents, kCopyAgain);
    examine_list(store);
  } catch (const Error& error) {
    note(Health::kWarning, error.what(), "correct KJIT_CACHE_READ_DIRS");
  }

  CacheCheckup take() { return std::move(checkup_); }

 private:
  void note(Health health, std::string detail, std::string fix = {}) {
    checkup_.findings.push_back({"cache", health, std::move(detail), std::move(fix)});
  }

  void note_damage(const Contents& contents, const char* fix) {
    if (contents.faults.empty()) return;
    note(Health::kWarning,
         text("{} of its entries can't be used; the first: {}", contents.faults.size(), contents.faults.front()), fix);
  }

  /// A bundle whose copy was cut short has only whole entries, and too few of them.
  void examine_list(const Store& store) {
    const Path path = store.root() / kBundleListName;
    try {
      const std::optional<InputFile> list = InputFile::open(path);
      if (!list) return;
      const auto [entries, records] = decode_bundle_list(list->read_all(kMaxBundleListBytes));
      const auto count_missing = [](const auto& files, const auto& ids) {
        return std::ranges::count_if(ids, [&](const auto& id) { return access(files.path_of(id).c_str(), F_OK) != 0; });
      };
      const auto missing = count_missing(store, entries) + count_missing(RecordFiles(store), records);
      if (missing > 0)
        note(Health::kWarning, text("{}: {} of the entries on its list are missing", store.root(), missing),
             kCopyAgain);
    } catch (const Error& error) {
      note(Health::kWarning, text("{} can't be used: {}", path, error.what()), kCopyAgain);
    }
  }

  Contents read_all(const Store& store) {
    store.check_trust();
    Contents contents;
    for (const Store::File& file : store.files()) {
      try {
        const std::optional<Entry> entry = file.is_temporary ? std::nullopt : store.load(file.id);
        if (!entry) continue;
        ++contents.entries;
        contents.bytes += encode_entry(*entry).size();
        const Description& about = entry->description;
        CompilerVersion& oldest = checkup_.oldest_compiler.try_emplace(about.target, about.compiler).first->second;
        oldest = std::min(oldest, about.compiler);
      } catch (const Error& error) {
        contents.faults.emplace_back(error.what());
      }
    }
    return contents;
  }

  CacheCheckup checkup_;
};

}  // namespace

CacheCheckup check_cache(const DiskCache& cache) {
  Examiner examiner;
  examiner.examine_writable(cache.writable(), cache.max_size());
  for (const Store& store : cache.read_only()) examiner.examine_layer(store);
  return examiner.take();
}

}  // namespace kjit
