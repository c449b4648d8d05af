#include <cmath>
#include <cstdint>

#include "support/catch.hpp"

// Last, since it defines CUDA's keywords.
#include <kjit/topk/filter.cuh>

namespace kjit::testing {

TEST_CASE("whatever passes a bar late in a row would pass it early too", "[topk]") {
  // The keys of NaN, -inf, zero and +inf, where the floats next to a key are not its neighbours in value.
  for (const std::uint32_t edge : {0x00000004U, 0x007FFFFFU, 0x80000000U, 0xFF800000U}) {
    for (std::uint32_t key = edge - 4; key != edge + 4; ++key) {
      const kernels::Bar bar(std::uint64_t{key} << 32U | ~1000U);
      const float early = bar.at(0);
      const float late = bar.at(2000);
      CAPTURE(key, early, late);
      CHECK((std::isnan(late) || late >= early));
    }
  }
}

}  // namespace kjit::testing
