#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace kjit::workloads {

/// The same numbers in every run, unless KJIT_TEST_SEED changes.
class Random {
 public:
  explicit Random(std::uint64_t sequence) : engine_(sequence ^ (seed_of_run() << 32U)) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(std::int64_t odds) { return between(1, odds) == 1; }

  /// `count` different numbers below `limit`, in any order.
  std::vector<std::int64_t> distinct(std::int64_t count, std::int64_t limit) {
    if (count > limit) throw std::invalid_argument("there are not that many different numbers");
    std::vector<std::int64_t> numbers(static_cast<std::size_t>(limit));
    std::iota(numbers.begin(), numbers.end(), 0);
    std::shuffle(numbers.begin(), numbers.end(), engine_);
    numbers.resize(static_cast<std::size_t>(count));
    return numbers;
  }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[between(0, std::ssize(choices) - 1)];
  }

 private:
  static std::uint64_t seed_of_run() {
    const char* seed = std::getenv("KJIT_TEST_SEED");
    return seed != nullptr ? std::stoull(seed) : 0;
  }

  std::mt19937_64 engine_;
};

}  // namespace kjit::workloads
