#include "kernels/gpu/huge_cache.hpp"

#include <algorithm>
#include <span>

namespace kjit::testing {
namespace {

constexpr const char* kCountSource = R"(
__global__ void count_nonzero(const unsigned char* bytes, unsigned long size, unsigned long long* count) {
  const unsigned long step = 1UL * gridDim.x * blockDim.x;
  for (unsigned long at = 1UL * blockIdx.x * blockDim.x + threadIdx.x; at < size; at += step) {
    if (bytes[at] != 0) atomicAdd(count, 1ULL);
  }
}
)";

}  // namespace

std::int64_t count_nonzero(const gpu::Buffer& buffer) {
  Rig& on = rig();
  static const Template& counter =
      on.runtime.add({.name = "count_nonzero", .source = kCountSource, .entries = {"count_nonzero"}});
  gpu::Buffer count(on.device, sizeof(std::int64_t));
  count.fill(0);
  on.runtime.kernel(counter()).launch({.grid = 4096, .block = 256, .stream = on.stream}, buffer.data(), buffer.size(),
                                      count.data());
  return count.download<std::int64_t>().at(0);
}

HugeCache::HugeCache() : buffer_(rig().device, kRows * kSlotBytes) { buffer_.fill(0); }

Tensor HugeCache::stand_in_for(const Tensor& small) {
  const std::int64_t bytes = small.shape[1] * size_of(small.dtype);
  const std::int64_t first = parts_.empty() ? 0 : parts_.back().first + parts_.back().bytes;
  parts_.push_back({small, first, bytes});
  return Tensor::strided(buffer_.data(static_cast<std::size_t>(first)), small.dtype, {kRows, small.shape[1]},
                         {kSlotBytes / size_of(small.dtype), 1}, 0);
}

std::string HugeCache::differences(Arena& arena, const Tensor& small_indices) const {
  std::int64_t nonzero = 0;
  for (const Part& part : parts_) {
    for (std::int64_t token = 0; const std::int64_t slot : kSlots) {
      const std::span row(arena.host(part.small, {arena.integer(small_indices, {token++})}),
                          static_cast<std::size_t>(part.bytes));
      const auto start = static_cast<std::size_t>(slot * kSlotBytes + part.first);
      if (!std::ranges::equal(buffer_.download<char>(start, row.size()), row)) {
        return "slot " + std::to_string(slot) + " is wrong from byte " + std::to_string(part.first);
      }
      nonzero += part.bytes - std::ranges::count(row, 0);
    }
  }
  return count_nonzero(buffer_) == nonzero ? "" : "other slots were written";
}

}  // namespace kjit::testing
