#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/rmsnorm.hpp"

namespace kjit::testing {

TEST_CASE("rmsnorm matches the reference on random layouts", "[rmsnorm][sanitizer]") {
  for (std::uint64_t round = 0; round < 60; ++round) {
    Random random(5100 + round);
    const std::int64_t grain = random.pick({1, 8, 8});
    CAPTURE(round);
    CHECK(NormCall({.tokens = random.between(0, 5),
                    .width = grain * random.between(1, random.pick({40, 300, 2200})),
                    .adds = random.one_in(2),
                    .in_place = random.one_in(2),
                    .norm = random.pick({ops::Norm::kRms, ops::Norm::kGemma}),
                    .dtype = random.pick({bf16, fp16}),
                    .heads = random.pick({0, 0, 1, 3}),
                    .gap = grain * random.between(0, 2),
                    .offset = grain * random.between(0, 2),
                    .deviation = random.pick({1e-3, 1.0, 3000.0}),
                    .eps = random.pick({1e-6F, 0.5F})})
              .run() == "");
  }
}

TEST_CASE("rmsnorm gives a row the same bits at any batch size and alignment", "[rmsnorm]") {
  const std::int64_t width = GENERATE(128, 1152, 4096, 8192, 8200, 16384, 16392);
  // Rounding to fp16 hides less than to bf16. The rows depend on their number alone.
  const NormCase small{.tokens = 5, .width = width, .adds = true, .dtype = fp16};
  NormCase large = small;
  large.tokens = std::max<std::int64_t>(std::int64_t{8300} * rig().gpu.multiprocessors / width, 7);
  NormCase unaligned = small;
  unaligned.offset = 1;

  std::vector<std::vector<std::uint16_t>> results;
  for (const NormCase& about : {small, large, unaligned}) {
    NormCall call(about);
    CAPTURE(width, about.tokens, about.offset);
    CHECK(call.run() == "");
    const auto* first = call.arena.host<std::uint16_t>(call.args.out);
    results.emplace_back(first, first + small.tokens * width);
  }
  CHECK((results[1] == results[0] && results[2] == results[0]));
}

TEST_CASE("rmsnorm names a bad argument, and writes nothing", "[rmsnorm]") {
  NormCall call({.width = 64, .adds = true});
  auto& [x, weight, out, residual, norm, eps] = call.args;
  CHECK(refusal(call, weight.shape[0], 32) == "rmsnorm: weight has shape [32], expected [64] to match x");
  CHECK(refusal(call, residual.value().shape[0], 2) ==
        "rmsnorm: residual has shape [2, 64], expected [3, 64] to match x");
  CHECK_THAT(refusal(call, x.rank, 1), mentions("rmsnorm: x has shape [3]"));
  CHECK_THAT(refusal(call, weight.dtype, fp32), mentions("rmsnorm: weight has dtype fp32"));
  CHECK_THAT(refusal(call, out.strides[0], 0), mentions("rmsnorm: out "));
  CHECK(refusal(call, out, residual.value()) == "rmsnorm: out is the residual, expected another tensor");
  CHECK(refusal(call, norm, ops::Norm::kNone) == "rmsnorm: norm is none, expected rms or gemma");
  CHECK_THAT(refusal(call, eps, -1), mentions("rmsnorm: eps is -1"));
}

}  // namespace kjit::testing
