#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/argmax.hpp"

// Emulated: argmax dtype=fp16

namespace kjit::testing {

TEST_CASE("argmax matches the reference on random layouts", "[argmax][sanitizer]") {
  for (std::uint64_t round = 0; round < 40; ++round) {
    Random random(5200 + round);
    CAPTURE(round);
    CHECK(ArgmaxCall({.tokens = random.between(0, 5),
                      .width = random.between(1, random.pick({9, 600, 9000, 70000})),
                      .dtype = random.pick({fp32, fp16, bf16}),
                      .index_dtype = random.pick({int32, int64}),
                      .offset = random.between(0, 7),
                      .out_stride = random.between(1, 2)})
              .run() == "");
  }
}

TEST_CASE("argmax is right with each size of cluster", "[argmax]") {
  for (std::int64_t blocks = 16; blocks >= 1; blocks /= 2) {
    CAPTURE(blocks);
    CHECK(ArgmaxCall({.tokens = 2 * rig().gpu.multiprocessors / blocks - 1, .width = 20001}).run() == "");
  }
}

TEST_CASE("argmax finds a maximum at either end of an unaligned row", "[argmax][sanitizer]") {
  const std::int64_t width = GENERATE(21, 40003);
  ArgmaxCall call({.tokens = 2, .width = width, .dtype = bf16, .offset = 1});
  for (const std::int64_t from_end : {0, 3, 6, 7}) {
    call.refill(1);
    call.set(0, from_end, 200);
    call.set(1, width - 1 - from_end, 200);
    CAPTURE(width, from_end);
    CHECK(call.run() == "");
  }
}

TEST_CASE("argmax passes over NaN, takes the zeros as equal, and gives 0 for a row with no number", "[argmax]") {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const std::int64_t width = GENERATE(50, 40000);
  ArgmaxCall call({.tokens = 5, .width = width, .dtype = GENERATE(fp32, fp16), .index_dtype = int32});
  for (std::int64_t column = 0; column < width; ++column) {
    for (std::int64_t row = 0; const float value : {kNan, -kInfinity, kNan, -1.0F, -3.0F})
      call.set(row++, column, value);
  }
  call.set(2, width - 9, -60000);
  call.set(3, 7, -0.0F);
  call.set(3, width - 2, 0.0F);
  call.set(4, 30, kNan);
  call.set(4, 31, kInfinity);
  CHECK(call.run() == "");
  CHECK(download<std::int32_t>(call.args.out) ==
        std::vector<std::int32_t>{0, 0, static_cast<std::int32_t>(width - 9), 7, 31});
}

TEST_CASE("argmax names a bad argument, and writes nothing", "[argmax]") {
  ArgmaxCall call({});
  auto& [logits, out] = call.args;
  CHECK_THAT(refusal(call, logits.shape[1], 0),
             mentions("argmax: logits has shape [3, 0], expected a width of at least 1"));
  CHECK_THAT(refusal(call, logits.dtype, int32), mentions("argmax: logits has dtype int32"));
  CHECK_THAT(refusal(call, logits.strides[1], 2), mentions("argmax: logits ") && mentions("innermost stride"));
  CHECK(refusal(call, out.shape[0], 2) == "argmax: out has shape [2], expected [3] to match logits");
  CHECK_THAT(refusal(call, out.dtype, fp32), mentions("argmax: out has dtype fp32"));
}

}  // namespace kjit::testing
