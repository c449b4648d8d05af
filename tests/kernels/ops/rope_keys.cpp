#include "kernels/ops/rope.hpp"

namespace kjit::testing {
namespace {

using enum ops::Norm;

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

RopeKey stored(RopeKey key, DType kv_dtype, ops::Norm norm) {
  key.kv_dtype = kv_dtype;
  key.norm = norm;
  return key;
}

}  // namespace

Spec RopeKey::spec() const {
  if (!kv_dtype) return ops::qknorm_rope_template()(head_dim, rope_dim, is_neox, dtype, table_dtype, round_first);
  const std::string_view word = norm == kRms ? "rms" : norm == kGemma ? "gemma" : "none";
  return ops::qknorm_rope_store_template()(head_dim, rope_dim, is_neox, dtype, *kv_dtype, word);
}

std::ostream& operator<<(std::ostream& out, const RopeKey& key) {
  return out << key.spec().text() << " with a " << name_of(key.table_dtype) << " table";
}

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
          stored({48, 18, kNeox, fp16, fp32}, fp16, kRms),
          stored({64, 64, kInterleaved, fp16, fp16}, fp8_e5m2, kNone),
          stored({24, 10, kInterleaved, fp16, fp32}, fp8_e4m3, kRms),
      },
      {
          stored({128, 96, kNeox, fp16, fp16}, fp16, kRms),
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

}  // namespace kjit::testing
