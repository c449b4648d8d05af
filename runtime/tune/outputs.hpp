#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kjit/tuning.hpp"

namespace kjit {

/// The memory that a call writes, and copies of it on the host. It calls no driver.
class Outputs {
 public:
  /// From a tensor's first element to its last, with whatever lies between them. Those that overlap are joined.
  struct Region {
    std::byte* start = nullptr;
    std::size_t bytes = 0;
  };
  /// The bytes of each region.
  using Image = std::vector<std::string>;

  /// Borrows them.
  explicit Outputs(std::span<const Example::Output> outputs);

  std::span<const Region> regions() const { return regions_; }
  std::size_t size() const { return outputs_.size(); }

  /// Zeroes those of one tensor's elements that have the same bits in `got` and in `wanted`, unless those are zeros.
  void clear(Image& image, std::size_t output, const Image& got, const Image& wanted) const;

  /// Names the first element that is out of tolerance. Empty if there is none.
  std::string compare(const Image& got, const Image& wanted, std::optional<double> tolerance) const;

 private:
  /// The region of a tensor that is not empty, and the offset of its first element there.
  std::pair<std::size_t, std::size_t> locate(const Tensor& tensor) const;

  std::span<const Example::Output> outputs_;
  std::vector<Region> regions_;
};

}  // namespace kjit
