#pragma once

// The data that workloads are made of.

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/rig.hpp"
#include "kjit/ops/slots.hpp"
#include "kjit/tensor.hpp"

namespace kjit::cli {

using Bytes = std::vector<std::uint8_t>;

/// `count` values from `draw`. To save time they repeat after a prime number of them, which no row's width divides.
template <class Draw>
auto random_values(std::int64_t count, Draw draw) {
  constexpr std::int64_t kPeriod = 1000003;
  std::vector<decltype(draw())> values(static_cast<std::size_t>(count));
  std::generate_n(values.begin(), std::min(count, kPeriod), draw);
  for (std::int64_t done = kPeriod; done < count; done += kPeriod) {
    std::copy_n(values.begin(), std::min(count - done, kPeriod), values.begin() + done);
  }
  return values;
}

inline Bytes random_bytes(Rig& rig, std::int64_t count) {
  return random_values(count, [&] { return static_cast<std::uint8_t>(rig.random()); });
}

/// Throws, naming the first element that differs.
template <class T>
void expect_equal(std::string_view name, const std::vector<T>& found, const std::vector<T>& expected) {
  if (found == expected) return;
  if (found.size() != expected.size()) {
    throw std::runtime_error(fmt::format("{} has {} elements, expected {}", name, found.size(), expected.size()));
  }
  const auto [wrong, right] = std::ranges::mismatch(found, expected);
  throw std::runtime_error(
      fmt::format("element {} of {} is {}, expected {}", wrong - found.begin(), name, *wrong, *right));
}

/// Values on the host, and a copy on the device for each set.
template <class T>
class Array {
 public:
  Array(Rig& rig, std::vector<T> values, std::int64_t sets = 1)
      : host_(std::move(values)),
        stride_((host_.size() * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment),
        device_(rig.device, offset(sets)) {
    device_.upload(host_);
    for (std::int64_t set = 1; set < sets; ++set) device_.copy_from(device_, 0, offset(set), stride_, rig.stream);
  }

  /// As they were before any launch.
  const std::vector<T>& host() const { return host_; }
  const T* device(std::int64_t set = 0) const { return reinterpret_cast<const T*>(device_.data(offset(set))); }
  /// Set 0.
  std::vector<T> download() const { return device_.download<T>(0, host_.size()); }

 private:
  static constexpr std::size_t kAlignment = 256;

  std::size_t offset(std::int64_t set) const { return static_cast<std::size_t>(set) * stride_; }

  std::vector<T> host_;
  std::size_t stride_;
  gpu::Buffer device_;
};

/// Each token of each set has a random row of its own among `rows()`: its slot, or its position.
class RowNumbers {
 public:
  /// With `padded`, the first token's slot is negative, and that of the first set's last token is reserved.
  RowNumbers(Rig& rig, std::int64_t tokens, std::int64_t sets, DType dtype, bool padded = false)
      : tokens_(tokens),
        rows_((sets + 1) * tokens + 1),
        dtype_(dtype),
        host_(rig.distinct_slots(sets * tokens, rows_)),
        device_(rig.device, host_.size() * static_cast<std::size_t>(size_of(dtype))) {
    if (padded) {
      host_.front() = -1;
      options_ = {.reserved_skip_index = (*this)[tokens - 1], .skip_negative = true};
    }
    if (dtype == int64) {
      device_.upload(host_);
    } else {
      device_.upload(std::vector<std::int32_t>(host_.begin(), host_.end()));
    }
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t operator[](std::int64_t token) const { return host_[static_cast<std::size_t>(token)]; }
  const ops::SlotOptions& options() const { return options_; }
  Tensor tensor(std::int64_t set) const {
    return Tensor::dense(device_.data() + set * tokens_ * size_of(dtype_), dtype_, {tokens_});
  }

  /// Throws unless the cache holds what `write_row(token, row)` puts at the first set's slots. All the rest must be as
  /// it was, so a stray write fails too.
  template <class WriteRow>
  void expect_stored(std::string_view name, const Array<std::uint8_t>& cache, const WriteRow& write_row) const {
    Bytes expected = cache.host();
    const std::int64_t row_bytes = std::ssize(expected) / rows_;
    for (std::int64_t token = 0; token < tokens_; ++token) {
      const std::int64_t slot = (*this)[token];
      if (slot >= 0 && slot != options_.reserved_skip_index) write_row(token, expected.data() + slot * row_bytes);
    }
    expect_equal(name, cache.download(), expected);
  }

 private:
  std::int64_t tokens_;
  std::int64_t rows_;
  DType dtype_;
  std::vector<std::int64_t> host_;
  gpu::Buffer device_;
  ops::SlotOptions options_;
};

}  // namespace kjit::cli
