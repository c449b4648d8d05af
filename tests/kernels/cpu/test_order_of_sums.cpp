// SGLang's and FlashInfer's order of sums, written plainly. A GPU's rsqrtf is approximate, so on one the kernels are
// compared with SGLang's own instead, in tests/python.

#include "kernels/ops/rope.hpp"
#include "support/catch.hpp"
#include "workloads/ops/rmsnorm.hpp"

// Emulated: qknorm_rope_store head_dim=64,128,256 dtype=fp16 arithmetic=sglang
// Emulated: qknorm_rope_store head_dim=128 rope_dim=64 dtype=fp16 arithmetic=sglang
// Emulated: qknorm head_dim=64 dtype=fp16 arithmetic=sglang

namespace kjit::testing {
namespace {

/// Adds the upper half of the list to the lower until one is left.
float halved(std::vector<float> sums) {
  sums.resize(32);
  for (std::size_t half = 16; half > 0; half /= 2) {
    for (std::size_t index = 0; index < half; ++index) sums[index] += sums[index + half];
  }
  return sums[0];
}

/// Chains of `length` neighbours. A square of a 16-bit value is exact, so no product rounds.
std::vector<float> chains_of(const std::vector<double>& row, std::size_t length, std::size_t most) {
  std::vector<float> sums(std::min(row.size() / length, most));
  for (std::size_t index = 0; index < row.size(); ++index)
    sums[index / length % most] += static_cast<float>(row[index] * row[index]);
  return sums;
}

std::vector<double> normalized(std::vector<double> row, float squares, const std::vector<double>& weight, float eps) {
  const float mean = std::fma(squares, 1 / static_cast<float>(row.size()), eps);
  const auto scale = static_cast<float>(1 / std::sqrt(double{mean}));
  const FloatFormat& format = FloatFormat::of(fp16);
  for (std::size_t index = 0; index < row.size(); ++index) {
    row[index] =
        format.decode(format.nearest(static_cast<float>(row[index]) * scale * static_cast<float>(weight[index])));
  }
  return row;
}

}  // namespace

TEST_CASE("SGLang's arithmetic adds a head's squares in SGLang's order, whatever the layout", "[emulator]") {
  const auto [head_dim, rope_dim] = GENERATE(table<int, int>({{64, 64}, {128, 128}, {256, 256}, {128, 64}, {64, 0}}));
  RopeKey key{.head_dim = head_dim, .rope_dim = rope_dim, .dtype = fp16, .arithmetic = ops::Arithmetic::kSglang};
  if (rope_dim > 0) key.kv_dtype = fp16;
  RopeCall call({.key = key, .tokens = 8192 / head_dim, .q_heads = 32, .k_heads = 1});
  const Tensor& q = call.args.q;
  fill_normal(call.arena, q, 1, 0);
  call.arena.set_integers(call.args.positions,
                          std::vector<std::int64_t>(static_cast<std::size_t>(q.shape[0])));  // No turn.
  Arena before = call.arena;
  REQUIRE(call.run() == "");

  const std::vector<double> weight = decoded(before, call.args.q_weight.value(), {});
  int wrong = 0;
  for (std::int64_t head = 0; head < q.shape[0] * 32; ++head) {
    const std::vector<double> row = decoded(before, q, {head / 32, head % 32});
    const float squares = halved(chains_of(row, row.size() / 32, 32));
    wrong += decoded(call.arena, q, {head / 32, head % 32}) != normalized(row, squares, weight, call.args.eps) ? 1 : 0;
  }
  CAPTURE(key);
  CHECK(wrong == 0);
}

TEST_CASE("rmsnorm adds a row's squares in FlashInfer's order", "[emulator]") {
  const std::int64_t width = GENERATE(1152, 12288);
  NormCall call({.tokens = 300000 / width, .width = width, .dtype = fp16});
  REQUIRE(call.run() == "");
  for (std::int64_t token = 0; token < call.args.x.shape[0]; ++token) {
    const std::vector<double> row = decoded(call.arena, call.args.x, {token});
    const std::vector<float> chains = chains_of(row, 8, 1024);
    std::vector<float> groups;
    for (auto first = chains.begin(); first != chains.end();) {
      const auto last = std::ranges::next(first, 32, chains.end());
      groups.push_back(halved({std::exchange(first, last), last}));
    }
    const bool is_same = decoded(call.arena, call.args.out, {token}) ==
                         normalized(row, halved(groups), decoded(call.arena, call.args.weight, {}), call.args.eps);
    REQUIRE(is_same);
  }
}

}  // namespace kjit::testing
