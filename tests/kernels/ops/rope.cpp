#include "kernels/ops/rope.hpp"

// Emulated: qknorm_rope head_dim=128 rope_dim=128,64
// Emulated: qknorm_rope head_dim=128 rope_dim=96 dtype=fp16 cache_dtype=fp16
// Emulated: qknorm_rope head_dim=64 is_neox=false cache_dtype=bf16 round_norm_before_rope=true
// Emulated: qknorm_rope head_dim=48 rope_dim=18 dtype=fp16
// Emulated: qknorm_rope head_dim=8 rope_dim=2 is_neox=false cache_dtype=bf16
// Emulated: qknorm_rope head_dim=264 rope_dim=132 dtype=fp16 round_norm_before_rope=true
// Emulated: qknorm_rope head_dim=512 is_neox=false dtype=fp16
// Emulated: qknorm_rope_store head_dim=128 rope_dim=64 kv_dtype=fp8_e4m3 norm=gemma
// Emulated: qknorm_rope_store head_dim=48 rope_dim=18 dtype=fp16
// Emulated: qknorm_rope_store head_dim=64 is_neox=false dtype=fp16 kv_dtype=fp8_e5m2 norm=none arithmetic=kjit,sglang
// Emulated: qknorm_rope_store head_dim=24 rope_dim=10 is_neox=false dtype=fp16 kv_dtype=fp8_e4m3

namespace kjit::testing {
namespace {

using enum ops::Norm;
using enum ops::Arithmetic;

constexpr bool kNeox = true;
constexpr bool kInterleaved = false;
constexpr bool kRoundFirst = true;

std::vector<RopeKey> built(std::vector<RopeKey> keys, std::initializer_list<RopeKey> on_gpu) {
  if (!is_emulated()) keys.insert(keys.end(), on_gpu);
  std::vector<Spec> specs;
  specs.reserve(keys.size());
  for (const RopeKey& key : keys) specs.push_back(key.spec());
  rig().runtime.preload(specs);
  return keys;
}

RopeKey stored(RopeKey key, DType kv_dtype, ops::Norm norm, ops::Arithmetic arithmetic = ops::Arithmetic::kKjit) {
  key.arithmetic = arithmetic;
  key.kv_dtype = kv_dtype;
  key.norm = norm;
  return key;
}

}  // namespace

std::vector<RopeKey> rope_keys() {
  return built(
      {
          {128, 128, kNeox, bf16, fp32},
          {128, 64, kNeox, bf16, fp32},
          {128, 96, kNeox, fp16, fp16},
          {64, 64, kInterleaved, bf16, bf16, kRoundFirst},
          {48, 18, kNeox, fp16, fp32},
          {8, 2, kInterleaved, bf16, bf16},
          {264, 132, kNeox, fp16, fp32, kRoundFirst},
          {512, 512, kInterleaved, fp16, fp32},
      },
      {
          {128, 128, kNeox, fp16, fp32},
          {128, 128, kInterleaved, bf16, fp32},
          {128, 128, kNeox, bf16, bf16, kRoundFirst},
          {128, 128, kNeox, fp16, fp16, kRoundFirst},
          {128, 96, kNeox, bf16, fp32, kRoundFirst},
          {128, 64, kInterleaved, fp16, fp32},
          {128, 2, kNeox, bf16, bf16},
          {64, 64, kNeox, bf16, fp32},
          {256, 64, kNeox, bf16, fp32},
          {256, 256, kNeox, bf16, bf16},
          {8, 8, kNeox, fp16, fp16},
          {16, 12, kNeox, bf16, bf16},
          {32, 30, kInterleaved, fp16, fp16, kRoundFirst},
          {72, 72, kNeox, bf16, fp32},
          {80, 20, kInterleaved, bf16, fp32},
          {96, 96, kInterleaved, fp16, fp16},
          {192, 64, kInterleaved, bf16, bf16},
          {320, 320, kNeox, bf16, fp32},
          {504, 502, kNeox, bf16, fp32},
          {512, 128, kNeox, bf16, bf16},
      });
}

std::vector<RopeKey> rope_store_keys() {
  return built(
      {
          kPlainStore,
          kFp8Store,
          stored({}, fp8_e4m3, kRms, kSglang),
          stored({64, 64, kInterleaved, fp16, fp16}, fp8_e5m2, kNone, kSglang),
          stored({48, 18, kNeox, fp16, fp32}, fp16, kRms),
          stored({64, 64, kInterleaved, fp16, fp16}, fp8_e5m2, kNone),
          stored({24, 10, kInterleaved, fp16, fp32}, fp8_e4m3, kRms),
      },
      {
          stored({128, 96, kNeox, fp16, fp16}, fp16, kRms),
          stored({256, 256}, bf16, kGemma, kSglang),
          stored({128, 64}, fp8_e4m3, kRms, kSglang),
          stored({128, 128, kInterleaved, bf16, fp32}, bf16, kRms),
          stored({512, 512, kInterleaved, fp16, fp32}, fp16, kRms),
          stored({128, 128, kNeox, bf16, bf16}, bf16, kNone),
          stored({128, 128, kNeox, bf16, fp32}, fp8_e4m3, kRms),
          stored({256, 64, kNeox, bf16, fp32}, bf16, kGemma),
          stored({256, 256, kNeox, bf16, bf16}, fp8_e5m2, kGemma),
          stored({8, 2, kNeox, bf16, fp32}, fp8_e5m2, kRms),
          stored({80, 20, kNeox, fp16, fp16}, fp8_e4m3, kNone),
          stored({264, 132, kInterleaved, bf16, fp32}, fp8_e4m3, kGemma),
          stored({504, 502, kNeox, fp16, fp32}, fp16, kNone),
      });
}

Skews random_skews(Random& random) {
  return [&random, grain = random.pick({1, 2, 4, 16, 16})](std::string_view) {
    return Skew{grain * random.between(0, 2), grain * random.between(0, 2), grain * random.between(0, 1)};
  };
}

RopeCase large_batch(RopeCase description) {
  constexpr std::int64_t kThreadsPerMultiprocessor = 2100;
  const RopeKey& key = description.key;
  const bool is_rope_alone = !key.kv_dtype && key.norm == kNone;
  const std::int64_t lanes = std::clamp<std::int64_t>((is_rope_alone ? key.rope_dim : key.head_dim) / 8, 1, 32);
  const std::int64_t heads = description.q_heads + description.k_heads * (description.key.kv_dtype ? 2 : 1);
  description.tokens = kThreadsPerMultiprocessor * rig().gpu.multiprocessors / (lanes * heads) | 1;
  return description;
}

std::string errors_on_every_path(const RopeKey& key) {
  // Odd head counts leave the last lane group of each tensor short.
  const RopeCase small{.key = key, .tokens = is_emulated() ? 9 : 41, .q_heads = 5, .k_heads = 3};
  RopeCase skewed = small;
  skewed.skews = [](std::string_view) { return Skew{1, 1, 1}; };

  RopeCall large(large_batch(small));
  if (const std::string problem = large.run(); !problem.empty()) return "in a large batch: " + problem;
  for (const auto& [name, description] : {std::pair("in a small batch: ", small), std::pair("unaligned: ", skewed)}) {
    RopeCall call(description);
    if (const std::string problem = call.run(); !problem.empty()) return name + problem;
    if (call.heads(small.tokens) != large.heads(small.tokens)) return name + std::string("not the large batch's bits");
  }
  return {};
}

}  // namespace kjit::testing
