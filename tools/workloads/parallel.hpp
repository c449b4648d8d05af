#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <thread>
#include <vector>

namespace kjit::workloads {

/// Runs `body(0)` to `body(count - 1)`, on every core if there are enough elements in all to repay the threads. Catch's
/// macros are not safe in `body`.
inline void in_parallel(std::int64_t count, std::int64_t elements, const std::function<void(std::int64_t)>& body) {
  constexpr std::int64_t kElementsPerThread = 30'000;
  const auto threads =
      std::min<std::int64_t>({count, elements / kElementsPerThread, std::thread::hardware_concurrency()});
  std::atomic<std::int64_t> next = 0;
  const auto work = [&] {
    for (std::int64_t index = next++; index < count; index = next++) body(index);
  };
  std::vector<std::future<void>> others;
  for (std::int64_t thread = 1; thread < threads; ++thread) others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

}  // namespace kjit::workloads
