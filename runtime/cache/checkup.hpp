#pragma once

// The cache's part of `kjit doctor`.

#include <map>
#include <string>
#include <vector>

#include "cache/disk_cache.hpp"
#include "kjit/report.hpp"

namespace kjit {

struct CacheCheckup {
  std::vector<Finding> findings;
  std::map<std::string, CompilerVersion> oldest_compiler;  ///< For each target that has an entry.
};

/// Reads every entry of every layer, without counting that as a use, and tries a write and a lock.
CacheCheckup check_cache(const DiskCache& cache);

}  // namespace kjit
