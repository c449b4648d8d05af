#include "workloads/ops/rope.hpp"

namespace kjit::workloads {
namespace {

Case check(std::string name, const RopeCase& description) { return case_of<RopeCall>(std::move(name), description); }

/// One for each entry point.
std::vector<Case> checks_of(const RopeKey& key) {
  return {check("one token", {.key = key, .tokens = 1}),
          check("a batch with int32 indices",
                {.key = key, .tokens = 257, .q_heads = 32, .k_heads = 8, .index_dtype = int32}),
          check("views that are only 2-byte aligned", {.key = key, .skews = skew_of("k", {.offset = 1})})};
}

void add_timed(Suite& suite, const std::string& name, const RopeKey& key) {
  add_batches<RopeCall>(suite.timed, name, RopeCase{.key = key, .q_heads = 32, .k_heads = 8, .positions = 4096});
}

}  // namespace

Suite qknorm_suite() {
  const RopeKey as_sglang{.rope_dim = 0, .arithmetic = ops::Arithmetic::kSglang};
  Suite suite{checks_of({.rope_dim = 0}), Limit::kInPlace};
  suite.checks.push_back(check("SGLang's arithmetic", {.key = as_sglang}));
  suite.checks.push_back(
      check("Gemma's norm",
            {.key = {.head_dim = 256, .rope_dim = 0, .norm = ops::Norm::kGemma, .arithmetic = as_sglang.arithmetic}}));
  add_timed(suite, "head_dim=128 heads=32+8", as_sglang);
  return suite;
}

Suite rope_suite() {
  Suite suite{checks_of({.norm = ops::Norm::kNone}), Limit::kInPlace};
  suite.checks.push_back(check("interleaved pairs in part of each head",
                               {.key = {.head_dim = 192, .rope_dim = 64, .is_neox = false, .norm = ops::Norm::kNone}}));
  add_timed(suite, "head_dim=128 heads=32+8", {.norm = ops::Norm::kNone});
  return suite;
}

Suite qknorm_rope_suite() {
  Suite suite{checks_of({}), Limit::kInPlace};
  suite.checks.push_back(check("interleaved pairs in fp16", {.key = {64, 64, false, fp16}}));
  suite.checks.push_back(check("half of each head rotated", {.key = {.rope_dim = 64}}));
  add_timed(suite, "head_dim=128 heads=32+8", {});
  add_timed(suite, "head_dim=64 interleaved heads=32+8", {64, 64, false});
  return suite;
}

Suite qknorm_rope_store_suite() {
  Suite suite{checks_of({.kv_dtype = bf16}), Limit::kInPlace};
  suite.checks.insert(
      suite.checks.end(),
      {check("a scaled fp8 cache", {.key = {.kv_dtype = fp8_e4m3}, .scaled = true}),
       check("SGLang's arithmetic", {.key = {.kv_dtype = bf16, .arithmetic = ops::Arithmetic::kSglang}}),
       check("SGLang's arithmetic with fp8",
             {.key = {.kv_dtype = fp8_e4m3, .arithmetic = ops::Arithmetic::kSglang}, .scaled = true}),
       check("no norm", {.key = {.kv_dtype = bf16, .norm = ops::Norm::kNone}}),
       check("Gemma's norm", {.key = {.rope_dim = 64, .kv_dtype = bf16, .norm = ops::Norm::kGemma}}),
       check("padding slots are skipped", {.key = {.kv_dtype = bf16}, .padded = true})});
  add_timed(suite, "head_dim=128 heads=32+8 bf16", {.kv_dtype = bf16});
  add_timed(suite, "head_dim=128 heads=32+8 fp8", {.kv_dtype = fp8_e4m3});
  return suite;
}

}  // namespace kjit::workloads
