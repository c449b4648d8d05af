#include "engine/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "base/waiting.hpp"

namespace kjit {

void for_each_index(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next{0};
  std::atomic<int> helpers_done{0};
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto guarded = [&](const auto& body) {
    try {
      const Duty stop([&](Progress) {
        if (failed.test()) throw Cancelled();
      });
      body();
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  const auto drain = [&] {
    for (std::size_t index = next++; index < count && !failed.test(); index = next++) {
      Duty::run_all();
      work(index);
    }
  };

  std::vector<std::jthread> helpers;
  for (std::size_t left = std::min(count, threads); left > 1; --left) {
    try {
      helpers.emplace_back([&] {
        guarded(drain);
        ++helpers_done;
        wake_all(helpers_done);
      });
    } catch (const std::system_error&) {
      break;  // Out of threads: those we have will do it.
    }
  }
  guarded([&] {
    drain();
    for (int done = helpers_done; done < std::ssize(helpers); done = helpers_done) wait_while(helpers_done, done);
  });
  helpers.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace kjit
