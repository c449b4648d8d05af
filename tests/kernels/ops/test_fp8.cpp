// Emulated: quantize_fp8 group_size=16,256 dtype=fp16
// Emulated: silu_and_mul_fp8 group_size=32 dtype=fp16
// Emulated: rmsnorm_fp8 group_size=32 dtype=fp16

#include <bit>

#include "kernels/harness/refusal.hpp"
#include "kjit/ops/act_and_mul.hpp"
#include "support/catch.hpp"
#include "workloads/ops/fp8.hpp"

namespace kjit::testing {
namespace {

using Source = QuantizeCase::Source;

constexpr Fp8Format kByRows{.layout = ScaleLayout::kRows};

Fp8Format random_format(Random& random, std::int64_t group_size) {
  return {group_size, random.pick({ScaleLayout::kRows, ScaleLayout::kColumns, ScaleLayout::kPaddedColumns}),
          random.one_in(3)};
}

/// What the device holds of two dense outputs.
auto results(const Tensor& q, const Tensor& scales) {
  return std::pair(download<std::uint8_t>(q), download<std::int32_t>(scales));
}

auto quantized(const Tensor& x) {
  const QuantizeCall call({.tokens = x.shape[0], .width = x.shape[1], .format = kByRows});
  ops::quantize_fp8(rig().runtime, {x, call.args.q, call.args.scales}, rig().stream);
  return results(call.args.q, call.args.scales);
}

}  // namespace

TEST_CASE("quantize_fp8 and silu_and_mul_fp8 match the reference on random layouts", "[fp8][sanitizer]") {
  for (std::uint64_t round = 0; round < 150; ++round) {
    Random random(7100 + round);
    const Source source = random.pick({Source::kPlain, Source::kPlain, Source::kSilu, Source::kRoundedSilu});
    const std::int64_t group_size = source == Source::kPlain ? random.pick({16, 128, 256}) : random.pick({32, 128});
    const std::int64_t grain = random.pick({1, 16, 16});
    const std::int64_t experts = random.pick({0, 0, 0, 1, 4});
    CAPTURE(round);
    CHECK(QuantizeCall({.tokens = random.between(0, 11),
                        .width = group_size * random.between(1, 13),
                        .source = source,
                        .format = random_format(random, group_size),
                        .dtype = group_size == 128 ? bf16 : fp16,
                        .experts = experts,
                        .has_counts = random.one_in(2),
                        .has_ids = experts == 0 && random.one_in(3),
                        .count_dtype = random.pick({int32, int64}),
                        .gap = grain * random.pick({0, 0, 1}),
                        .offset = grain * random.between(0, 2),
                        .deviation = random.pick({1e-11, 1e-3, 3.0, 30.0})})
              .run() == "");
  }
}

TEST_CASE("the blocks of a stack of matrices stride over all its counted rows", "[fp8][sanitizer]") {
  // Each matrix then has one block, and up to 288 pieces.
  const std::int64_t experts = std::int64_t{8} * rig().gpu.multiprocessors;
  CHECK(QuantizeCall({.tokens = 36, .width = 128, .experts = experts, .has_counts = true}).run() == "");
}

TEST_CASE("rmsnorm_fp8 matches the reference on random layouts", "[fp8][sanitizer]") {
  for (std::uint64_t round = 0; round < 40; ++round) {
    Random random(7300 + round);
    const std::int64_t group_size = random.pick({32, 128});
    const std::int64_t grain = random.pick({1, 16, 16});
    CAPTURE(round);
    CHECK(NormFp8Call({{.tokens = random.between(0, 5),
                        .width = group_size * random.between(1, random.pick({256, 2400, 18000}) / group_size),
                        .adds = random.one_in(2),
                        .in_place = random.one_in(2),
                        .norm = random.pick({ops::Norm::kRms, ops::Norm::kGemma}),
                        .dtype = group_size == 128 ? bf16 : fp16,
                        .gap = grain * random.between(0, 2),
                        .offset = grain * random.between(0, 2),
                        .deviation = random.pick({1e-3, 1.0, 3000.0})},
                       random_format(random, group_size),
                       random.one_in(2)})
              .run() == "");
  }
}

TEST_CASE("the fused fp8 ops have the bits of two launches, at any batch size and alignment", "[fp8]") {
  const std::int64_t width = GENERATE(1152, 8320);
  const auto [is_large, offset] = GENERATE(std::pair(false, 0), std::pair(true, 0), std::pair(false, 1));
  const std::int64_t tokens = is_large ? std::int64_t{8300} * rig().gpu.multiprocessors / width + 1 : 3;
  CAPTURE(width, tokens, offset);

  NormFp8Call norm({{.tokens = tokens, .width = width, .adds = true, .offset = offset}, kByRows});
  CHECK(norm.run() == "");
  const auto normalized = results(norm.fused.q, norm.fused.scales);
  norm.refill(0);
  norm.arena.upload();
  ops::rmsnorm(rig().runtime, norm.args, rig().stream);
  CHECK((normalized == quantized(norm.args.out)));

  QuantizeCall silu({.tokens = tokens, .width = width, .source = Source::kSilu, .format = kByRows, .offset = offset});
  CHECK(silu.run() == "");
  const Tensor gates = columns(silu.args.x, 0, width);
  ops::act_and_mul(rig().runtime, {.x = silu.args.x, .out = gates}, rig().stream);
  CHECK((results(silu.args.q, silu.args.scales) == quantized(gates)));
}

TEST_CASE("quantize_fp8 keeps NaN out of the scale, and gives it the code that is asked for", "[fp8]") {
  using enum ops::NanAs;
  const auto [nan_as, code] = GENERATE(std::pair(kNan, 0x7F), std::pair(kMax, 0x7E), std::pair(kMin, 0xFE));
  QuantizeCall call({.tokens = 1, .width = 256});
  call.args.nan_as = nan_as;
  auto* x = call.arena.host<std::uint16_t>(call.args.x);
  std::fill_n(x, 256, 0);
  std::ranges::copy(std::array<std::uint16_t, 4>{0x43E0, 0xFFC0, 0xC3E0, 0x3F80}, x);  // 448, NaN, -448 and 1.
  call.arena.upload();
  call.launch();
  const auto [codes, scales] = results(call.args.q, call.args.scales);
  CHECK(std::vector<int>(codes.begin(), codes.begin() + 5) == std::vector{0x7E, code, 0xFE, 0x38, 0});
  CHECK(std::bit_cast<float>(scales.front()) == 448 * (1.0F / 448));
  CHECK(std::ranges::count(codes.begin() + 128, codes.end(), 0) == 128);
  CHECK(std::bit_cast<float>(scales.back()) == 1e-10F * (1.0F / 448));
}

TEST_CASE("the fp8 ops name a bad argument, and write nothing", "[fp8]") {
  QuantizeCall plain({.width = 256, .has_counts = true, .has_ids = true});
  auto& [x, q, scales, row_counts, sorted, assignments, power_of_two, nan_as, round_activation] = plain.args;
  CHECK(refusal(plain, q.shape[1], 128) == "quantize_fp8: q has shape [3, 128], expected [3, 256] to match x");
  CHECK(refusal(plain, q.dtype, fp8_e5m2) == "quantize_fp8: q has dtype fp8_e5m2, expected fp8_e4m3 or uint8");
  CHECK(refusal(plain, scales.dtype, int32) == "quantize_fp8: scales has dtype int32, expected fp32");
  for (const std::int64_t groups : {0, 3, 32, 512})
    CHECK_THAT(refusal(plain, scales.shape[1], groups), mentions("expected groups of 16, 32, 64, 128 or 256"));
  CHECK_THAT(refusal(plain, scales.strides[1], 1), mentions("elements that don't overlap"));
  CHECK_THAT(refusal(plain, x.rank, 1), mentions("quantize_fp8: x has shape [3]"));
  CHECK_THAT(refusal(plain, q.data, x.data), mentions("start at one address"));
  CHECK(refusal(plain, row_counts.value().shape[0], 2) ==
        "quantize_fp8: row_counts has shape [2], expected [1] to match x");
  CHECK(refusal(plain, sorted.value().shape[0], 2) ==
        "quantize_fp8: sorted has 2 elements, expected at least x's 3 rows");
  CHECK_THAT(refusal(plain, assignments, 0), mentions("quantize_fp8: assignments is 0"));
  CHECK(refusal(plain, assignments, -1) ==
        "quantize_fp8: assignments is -1, expected the size of the ids that were sorted");

  QuantizeCall silu({.width = 256, .source = Source::kSilu, .experts = 2});
  CHECK(refusal(silu, silu.args.x.shape[2], 511) == "silu_and_mul_fp8: x has width 511, expected an even one");
  CHECK_THAT(refusal(silu, silu.args.x.shape[2], 256), mentions("expected [2, 3, 128] to match half of x"));
  CHECK_THAT(refusal(silu, silu.args.sorted, sorted), mentions("needs x to be a matrix"));

  NormFp8Call norm({{.width = 256, .adds = true}});
  CHECK_THAT(refusal(norm, norm.fused.q.shape[0], 2), mentions("rmsnorm_fp8: q has shape [2, 256]"));
  CHECK_THAT(refusal(norm, norm.fused.x, split_heads(norm.fused.x, 2)),
             mentions("rmsnorm_fp8: x has shape [3, 2, 128]"));
  CHECK(refusal(norm, norm.fused.out, norm.fused.residual) ==
        "rmsnorm_fp8: out is the residual, expected another tensor");
}

}  // namespace kjit::testing
