#pragma once

#include <vector>

#include "kjit/report.hpp"
#include "remote/remote_cache.hpp"

namespace kjit {

struct RemoteCheckup {
  std::vector<Finding> findings{};
  bool is_readable = false;
};

/// For `doctor`. Unless the host is read-only, it writes one key that expires at once.
RemoteCheckup check_remote(RemoteCache& cache);

}  // namespace kjit
