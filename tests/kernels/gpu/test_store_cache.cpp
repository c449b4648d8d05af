#include "kernels/ops/stores.hpp"

#include <algorithm>
#include <vector>

#include "kernels/gpu/huge_cache.hpp"
#include "support/catch.hpp"

namespace kjit::testing {

TEST_CASE("store_cache reaches rows past 4 GiB and changes no others", "[store_cache]") {
  constexpr std::int64_t kRow = 1024;
  constexpr std::int64_t kStride = 2 * kRow;  // A slot holds K and then V.
  constexpr std::int64_t kAt4GiB = (std::int64_t{1} << 32) / kStride;
  constexpr std::int64_t kRows = kAt4GiB + 64;
  const std::vector<std::int64_t> slots{kAt4GiB + 5, 1, kAt4GiB / 2, kAt4GiB - 1, kAt4GiB, kRows - 1};
  const std::int64_t tokens = std::ssize(slots);

  gpu::Buffer huge(rig().device, kRows * kStride);
  const Tensor cache = Tensor::dense(huge.data(), uint8, {kRows, kStride}, 0);
  for (const DType index_dtype : {int32, int64}) {
    CAPTURE(name_of(index_dtype));
    huge.fill(0);
    Arena arena;
    const Tensor kv = arena.tensor("kv", uint8, {tokens, kStride});
    const Tensor indices = arena.integers("indices", index_dtype, slots);
    const Tensor copy = arena.tensor("copy", uint8, {2, kStride});
    const Tensor swapped = arena.integers("swapped", index_dtype, std::vector<std::int64_t>{1, 0});
    arena.upload();
    const auto store = [&](const Tensor& from, const Tensor& to, const Tensor& at) {
      ops::store_cache(
          rig().runtime,
          {columns(from, 0, kRow), columns(from, kRow, kRow), columns(to, 0, kRow), columns(to, kRow, kRow), at},
          rig().stream);
    };

    store(kv, cache, indices);
    std::int64_t nonzero = 0;
    for (std::int64_t token = 0; const std::int64_t slot : slots) {
      const std::span row(arena.host(kv, {token++}), kStride);
      CAPTURE(slot);
      CHECK(std::ranges::equal(huge.download<char>(static_cast<std::size_t>(slot * kStride), kStride), row));
      nonzero += kStride - std::ranges::count(row, 0);
    }
    CHECK(count_nonzero(huge) == nonzero);

    // And back, from two source rows that lie more than 4 GiB apart: slots 1 and kRows - 1.
    store(Tensor::strided(huge.data(kStride), uint8, {2, kStride}, {(kRows - 2) * kStride, 1}, 0), copy, swapped);
    std::copy_n(arena.host(kv, {1}), kStride, arena.host(copy, {1}));
    std::copy_n(arena.host(kv, {tokens - 1}), kStride, arena.host(copy, {0}));
    CHECK(arena.differences() == "");
  }
}

}  // namespace kjit::testing
