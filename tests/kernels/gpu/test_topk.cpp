#include "kernels/ops/topk.hpp"

#include "kernels/gpu/late_producer.hpp"
#include "support/catch.hpp"

namespace kjit::testing {

TEST_CASE("top-k is exact on rows of up to 2^24 scores", "[topk]") {
  constexpr std::int64_t kWidest = std::int64_t{1} << 24;
  // The first row is long enough for the division by the page size to be at its hardest.
  const Scores scores = [](Draw& d) {
    return d.row == 0 ? static_cast<float>(d.position) : d.row == 1 ? 0.0F : d.uniform();
  };
  CHECK(topk_errors({.lengths = {kWidest, kWidest - 1, kWidest}, .k = 2048, .scores = scores, .page_size = 7}) == "");
}

TEST_CASE("top-k is exact on every distribution in rows of a million", "[topk]") {
  const std::int64_t k = GENERATE(512, 2048);
  CHECK(topk_errors(
            {.lengths = Lengths(distributions().size(), (1 << 20) + k - 513), .k = k, .scores = mixed_scores()}) == "");
}

TEST_CASE("top-k is exact on long rows whose sampled scores are unlike the rest", "[topk]") {
  Config config = rig().config;
  config.clusters = GENERATE(true, false);
  Runtime runtime(config);
  const std::int64_t k = GENERATE(512, 2048);
  // High and low, for each stride from 32 to 512.
  const Scores scores = [](Draw& d) {
    return d.normal() + (d.sampled(32 << d.row / 2) ? (d.row % 2 == 0 ? 100.0F : -100.0F) : 0.0F);
  };
  CAPTURE(config.clusters, k);
  CHECK(topk_errors({.lengths = Lengths(10, 524288), .k = k, .scores = scores}, runtime) == "");
}

TEST_CASE("top-k reads rows that lie more than 4 GiB apart", "[topk]") {
  constexpr std::int64_t kStride = (std::int64_t{1} << 30) + 1024;
  TopkCall call({.lengths = {5000, kLongRow}});
  gpu::Buffer huge(rig().device, (kStride + kLongRow) * sizeof(float));
  for (const std::int64_t row : {0, 1}) {
    huge.upload(std::span(call.arena.host<float>(call.args.scores, {row}), kLongRow),
                static_cast<std::size_t>(row * kStride) * sizeof(float));
  }
  call.arena.upload();
  ops::TopkArgs args = call.args;
  args.scores = Tensor::strided(huge.data(), fp32, {2, kLongRow}, {kStride, 1}, 0);
  ops::topk_v2(rig().runtime, args, {}, rig().stream);
  CHECK(call.errors() == "");
}

TEST_CASE("top-k and its plan wait for a producer that writes their inputs late", "[topk][pdl][sm90]") {
  Runtime& runtime = sm90_rig().runtime;
  const bool in_graph = GENERATE(false, true);
  CAPTURE(in_graph);
  for (const int version : {1, 2}) {
    TopkCall call({.lengths = {300, 5001, kLongRow, kFilteredRow}, .version = version});
    REQUIRE(rerun(call) == "");
    call.refill({kFilteredRow, 400, 3000, kLongRow});
    after_late_upload(call.arena, in_graph, [&] { call.launch(runtime); });
    CAPTURE(version);
    CHECK(call.errors() == "");
  }

  Arena arena;
  const ops::TopkPlanArgs args{arena.integers("seq_lens", int32, Lengths{9, 900, 9}),
                               arena.tensor("plan", int32, {4, 2}), 100};
  arena.upload();
  ops::plan_topk_v2(runtime, args, rig().stream);
  arena.set_integers(args.seq_lens, Lengths{700, 9, 800});
  after_late_upload(arena, in_graph, [&] { ops::plan_topk_v2(runtime, args, rig().stream); });
  expect_plan(arena, args.seq_lens, args.plan, 100);
  CHECK(arena.differences() == "");
}

}  // namespace kjit::testing
