#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/waiting.hpp"
#include "remote/remote_cache.hpp"

namespace kjit::remote {

/// Saves the hosts of a fleet from compiling one key twice, as KeyLock does a host's processes. Nothing else depends on
/// it, so any failure lets the caller compile.
///
/// It is a key on the server that names its holder and expires after KJIT_LOCK_TIMEOUT. The holder renews it while its
/// compile makes progress, so no clocks must agree.
class Lease {
 public:
  explicit Lease(RemoteCache& cache);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  /// The release follows the uploads that this process has begun.
  ~Lease() { release(); }

  /// Whether to compile now: false if another host is at it. A host that may not write never holds the lease.
  bool try_take(std::string_view subject, RemoteCache::Budget& budget);

  /// After a false from `try_take`: waits until that host has finished or died, but no longer than a compile may take.
  void wait(std::string_view what);

 private:
  void renew(Progress progress);
  void release();

  RemoteCache* cache_;
  std::chrono::milliseconds term_;
  std::string name_;  ///< This holder's.
  std::string key_;
  std::string holder_;  ///< As last seen.
  int waits_ = 0;
  Clock::time_point renewal_due_;
  Duty heartbeat_;
};

}  // namespace kjit::remote
