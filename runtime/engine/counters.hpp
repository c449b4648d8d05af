#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "kjit/report.hpp"

namespace kjit {

/// Only misses count anything: a shared counter would make every hit write to one cache line.
struct Counters {
  using Counter = std::atomic<std::uint64_t>;

  Counter memory_entries{0};
  Counter disk_hits{0};
  Counter compiles{0};
  Counter failures{0};
  Counter disk_nanoseconds{0};
  Counter compile_nanoseconds{0};
  Counter load_nanoseconds{0};
  Counter remote_hits{0};
  Counter remote_uploads{0};
  Counter remote_errors{0};
  Counter remote_nanoseconds{0};

  Stats snapshot() const {
    const auto time = [](const Counter& counter) { return std::chrono::nanoseconds(counter.load()); };
    return {.memory_entries = memory_entries,
            .disk_hits = disk_hits,
            .compiles = compiles,
            .failures = failures,
            .disk_time = time(disk_nanoseconds),
            .compile_time = time(compile_nanoseconds),
            .load_time = time(load_nanoseconds),
            .remote_hits = remote_hits,
            .remote_uploads = remote_uploads,
            .remote_errors = remote_errors,
            .remote_time = time(remote_nanoseconds)};
  }
};

class Stopwatch {
 public:
  std::chrono::nanoseconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// All that `timed` has counted on this thread.
inline std::chrono::nanoseconds& time_counted() {
  thread_local std::chrono::nanoseconds counted{};
  return counted;
}

/// Runs `work` and adds its time to the counter, whether it returns or throws. What a `timed` inside it counts is left
/// out, so that the counters add up.
template <class Work>
auto timed(Counters::Counter& nanoseconds, Work work) {
  struct Tally {
    Counters::Counter* total = nullptr;
    std::chrono::nanoseconds before = time_counted();
    Stopwatch watch{};
    ~Tally() {
      const std::chrono::nanoseconds own = watch.elapsed() - (time_counted() - before);
      time_counted() += own;
      *total += static_cast<std::uint64_t>(own.count());
    }
  };
  const Tally tally{&nanoseconds};
  return work();
}

}  // namespace kjit
