// Emulated: moe_route experts=8,60,160,512 k=6 dtype=fp16
// Emulated: moe_route experts=32 k=1,32 dtype=fp32

#include <limits>

#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/moe_act_and_mul.hpp"
#include "workloads/ops/moe_align.hpp"
#include "workloads/ops/moe_route.hpp"

namespace kjit::testing {

using enum ops::Scoring;

TEST_CASE("moe_route matches the reference with random options", "[moe_route][sanitizer]") {
  struct Shape {
    std::int64_t experts;
    std::int64_t k;
    DType dtype;
    std::int64_t groups;
  };
  const Shape shape = GENERATE(Shape{128, 8, bf16, 32}, Shape{128, 8, bf16, 2}, Shape{256, 8, fp32, 8},
                               Shape{8, 6, fp16, 4}, Shape{60, 6, fp16, 15}, Shape{160, 6, fp16, 8},
                               Shape{512, 6, fp16, 16}, Shape{32, 1, fp32, 32}, Shape{32, 32, fp32, 1});
  for (std::uint64_t round = 0; round < 24; ++round) {
    Random random(7000 + round);
    RouteCase about{.tokens = random.between(0, 9),
                    .experts = shape.experts,
                    .dtype = shape.dtype,
                    .gap = random.pick({0, 0, 1, 8})};
    if (random.one_in(2)) about.bias = random.pick({fp32, fp16, bf16});
    if (random.one_in(3)) about.valid_tokens = static_cast<std::int32_t>(random.between(-1, 10));
    ops::MoeRouteArgs& options = about.options;
    options.k = shape.k;
    options.scoring = random.pick({kSoftmax, kSigmoid});
    options.groups = shape.groups;
    options.kept_groups = random.between((shape.k * shape.groups + shape.experts - 1) / shape.experts, shape.groups);
    options.renormalize = random.one_in(2);
    options.eps = random.pick({0.0F, 0.25F});
    options.scale = random.pick({1.0F, 2.5F});
    options.shared_experts = std::min(random.between(0, 2), 32 - shape.k);
    options.shared_weight = 0.4F;
    CAPTURE(shape.experts, shape.k, round);
    CHECK(RouteCall(about).run() == "");
  }
}

TEST_CASE("moe_route gives equal experts in order, and passes over NaN", "[moe_route][sanitizer]") {
  RouteCall call({.tokens = 1});
  call.args.scoring = GENERATE(kSoftmax, kSigmoid);
  for (std::int64_t expert = 0; expert < 128; ++expert)
    set_float(call.arena, call.args.logits, {0, expert}, expert % 2 == 0 ? 0.0F : -0.0F);
  set_float(call.arena, call.args.logits, {0, 2}, std::numeric_limits<float>::quiet_NaN());
  set_float(call.arena, call.args.logits, {0, 5}, -std::numeric_limits<float>::infinity());
  set_float(call.arena, call.args.logits, {0, 127}, 1);
  CHECK(call.run() == "");
  CHECK(download<std::int32_t>(call.args.ids) == std::vector{127, 0, 1, 3, 4, 6, 7, 8});
}

TEST_CASE("moe_route gives distinct experts for a row of NaN", "[moe_route][sanitizer]") {
  RouteCall call({.tokens = 1, .bias = fp32});
  call.args.groups = 4;
  call.args.kept_groups = 2;
  for (std::int64_t expert = 0; expert < 128; ++expert)
    set_float(call.arena, call.args.logits, {0, expert}, std::numeric_limits<float>::quiet_NaN());
  call.arena.upload();
  call.launch();
  CHECK(download<std::int32_t>(call.args.ids) == std::vector{0, 1, 2, 3, 4, 5, 6, 7});
}

TEST_CASE("moe_route names a bad argument, and writes nothing", "[moe_route]") {
  RouteCall call({.bias = fp32, .valid_tokens = 2});
  ops::MoeRouteArgs& args = call.args;
  CHECK(refusal(call, args.k, 4) == "moe_route: weights has shape [5, 8], expected [5, 4] to match k + shared_experts");
  CHECK_THAT(refusal(call, args.k, 0), mentions("moe_route: k is 0"));
  CHECK_THAT(refusal(call, args.shared_experts, 25), mentions("at most 32 in all"));
  CHECK_THAT(refusal(call, args.ids.dtype, fp32), mentions("moe_route: ids has dtype fp32"));
  CHECK_THAT(refusal(call, args.ids.data, args.weights.data), mentions("moe_route: ids starts where weights does"));
  CHECK_THAT(refusal(call, args.bias, args.logits), mentions("moe_route: bias has shape"));
  CHECK_THAT(refusal(call, args.valid_tokens, args.ids), mentions("moe_route: valid_tokens has shape"));
  CHECK_THAT(refusal(call, args.groups, 3), mentions("expected a divisor of the 128 experts"));
  CHECK_THAT(refusal(call, args.kept_groups, 2), mentions("moe_route: kept_groups is 2"));
  CHECK_THAT(refusal(call, args.eps, -1), mentions("moe_route: eps is -1"));
  args.groups = 64;
  CHECK_THAT(refusal(call, args.kept_groups, 3), mentions("fewer experts than k=8"));
  CHECK_THAT(refusal(call, args.kept_groups, 4), mentions("4 times a power of two"));
}

TEST_CASE("moe_align matches the reference on random batches", "[moe_align][sanitizer]") {
  for (std::uint64_t round = 0; round < 40; ++round) {
    Random random(7100 + round);
    CAPTURE(round);
    CHECK(AlignCall(
              {.tokens = random.pick<std::int64_t>({0, 1, 1024, 1025, random.between(2, 200), random.between(2, 3500)}),
               .k = 1,
               .experts = random.pick({1, 8, 31, 32, 160, 1023}),
               .block_size = random.pick({1, 3, 16, 128}),
               .dtype = random.pick({int32, int64}),
               .drop_unassigned = random.one_in(2),
               .totals = random.between(1, 2),
               .spare = random.pick({0, 0, 3, 2000}),
               .stride = random.between(1, 2)})
              .run() == "");
  }
}

TEST_CASE("moe_align's worst cases fill its outputs exactly", "[moe_align][sanitizer]") {
  AlignCall call({.tokens = GENERATE(3, 9, 9 + 16 * 5, 9 + 16 * 2100), .k = 1, .experts = 8});
  std::vector<std::int64_t> ids(static_cast<std::size_t>(call.args.ids.shape[0]), 7);
  std::iota(ids.begin(), ids.begin() + std::min<std::int64_t>(9, std::ssize(ids)), -1);
  call.arena.set_integers(call.args.ids, ids);
  CHECK(call.run() == "");
  CHECK(download<std::int32_t>(call.args.total)[0] == call.args.sorted.shape[0]);
}

TEST_CASE("moe_align names a bad argument, and writes nothing", "[moe_align]") {
  AlignCall call({});
  ops::MoeAlignArgs& args = call.args;
  CHECK_THAT(refusal(call, args.sorted.shape[0], 639), mentions("moe_align: sorted has 639 elements, expected 640 "));
  CHECK_THAT(refusal(call, args.block_experts.shape[0], 39), mentions("moe_align: block_experts has 39 elements"));
  CHECK_THAT(refusal(call, args.total.shape[0], 0), mentions("moe_align: total has 0 elements"));
  CHECK(refusal(call, args.experts, 1024) == "moe_align: experts is 1024, expected 1 to 1023");
  CHECK_THAT(refusal(call, args.block_size, 0), mentions("moe_align: block_size is 0"));
  CHECK_THAT(refusal(call, args.sorted.data, args.ids.data), mentions("starts where ids does"));
  CHECK_THAT(refusal(call, args.ids, Tensor::strided(args.ids.data, int32, {4, 4}, {8, 1}, args.ids.device)),
             mentions("moe_align: ids has rows 8 apart"));
  CHECK(ops::can_use_moe_align(rig().runtime, {1024}).reason() == "moe_align: experts is 1024, expected 1 to 1023");
}

TEST_CASE("moe_act_and_mul writes the live rows and no others", "[moe_act_and_mul][sanitizer]") {
  for (std::uint64_t round = 0; round < 30; ++round) {
    Random random(7200 + round);
    const std::int64_t grain = random.pick({1, 8, 8});
    CAPTURE(round);
    CHECK(FilterCall({.tokens = random.between(0, 20),
                      .rows = {.width = grain * random.between(1, 100), .gap = grain * random.between(0, 1)},
                      .rows_per_id = random.pick({1, 3, 16}),
                      .id_dtype = random.pick({int32, int64}),
                      .is_sorted = random.one_in(2)})
              .run() == "");
  }
}

TEST_CASE("moe_act_and_mul is right on medium and large batches", "[moe_act_and_mul][sanitizer]") {
  const std::int64_t tokens = GENERATE(3, 33) * rig().gpu.multiprocessors;
  CHECK(FilterCall({.tokens = tokens, .rows = {.width = 1024}, .rows_per_id = 4, .is_sorted = true}).run() == "");
}

TEST_CASE("moe_act_and_mul refuses a filter that doesn't cover its rows", "[moe_act_and_mul]") {
  FilterCall call({.rows_per_id = 4, .is_sorted = true});
  ops::MoeActAndMulArgs& args = call.args;
  CHECK(refusal(call, args.rows_per_id, 2) ==
        "moe_act_and_mul: expert_ids has 3 elements, expected at least 6 for x's rows");
  CHECK_THAT(refusal(call, args.rows_per_id, -1), mentions("moe_act_and_mul: rows_per_id is -1"));
  CHECK_THAT(refusal(call, args.sorted, args.total), mentions("moe_act_and_mul: sorted has 1 elements"));
  CHECK_THAT(refusal(call, args.total, std::nullopt), mentions("sorted and total must be given together"));
  CHECK_THAT(refusal(call, args.assignments, 0), mentions("moe_act_and_mul: assignments is 0"));
}

}  // namespace kjit::testing
