#pragma once

#include <map>
#include <set>

#include "cache/disk_cache.hpp"
#include "cache/synthetic.hpp"
#include "kjit/cache.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {

/// A fixture whose cache can be filled without compiling.
struct Stocked : Fixture {
  /// Writes it as a compile would.
  Path put(const Entry& entry) const {
    const Log logger(config.log_level, config.log_sink);
    DiskCache(config, logger).save(entry);
    return Store(config.cache_dir).path_of(entry.description.id);
  }
  Path put(int number) const { return put(synthetic_entry(number)); }

  Path path_of(int number) const { return Store(config.cache_dir).path_of(synthetic_entry(number).description.id); }

  /// Which of the numbers below the limit are in the cache.
  std::set<int> present(int limit) const {
    std::set<int> numbers;
    for (int number = 0; number < limit; ++number) {
      if (fs::exists(path_of(number))) numbers.insert(number);
    }
    return numbers;
  }

  /// The entry of `fill(value)`, as though another release of NVRTC had built it.
  Entry relabelled(int value, CompilerVersion compiler) {
    const Path kept = std::exchange(config.cache_dir, dir / ("scratch" + std::to_string(value)));
    static_cast<void>(Runtime(config).inspect(fill(value), kSm90));
    Entry entry = decode_entry(read_file(cache_files().at(0)));
    config.cache_dir = kept;
    entry.description.compiler = compiler;
    entry.description.id.compiler = Digest::of(compiler.name());
    return entry;
  }

  const std::uint64_t entry_bytes = encode_entry(synthetic_entry(0)).size();
};

inline void set_age(const Path& file, std::chrono::minutes age) {
  fs::last_write_time(file, fs::file_time_type::clock::now() - age);
}

/// Every name under the folder, with a file's bytes.
inline std::map<Path, std::string> snapshot(const Path& folder) {
  std::map<Path, std::string> contents;
  for (const fs::directory_entry& item : fs::recursive_directory_iterator(folder)) {
    contents[item.path().lexically_relative(folder)] = item.is_regular_file() ? read_file(item) : "";
  }
  return contents;
}

}  // namespace kjit::testing
