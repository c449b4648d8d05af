#include "plan/models.hpp"

namespace kjit::testing::models {
namespace {

constexpr const char* kLatent = "'kv_lora_rank': 512, 'qk_rope_head_dim': 64";

std::string deepseek_v32() { return small("DeepseekV32ForCausalLM", kLatent + std::string(", 'index_topk': 2048")); }

}  // namespace

TEST_CASE("a mixture of experts has its router for both dtypes of logits, the alignment and the filtered activation") {
  const auto [architecture, fields, router] = GENERATE(table<std::string, std::string, std::string>({
      {"Qwen3MoeForCausalLM", "'num_experts': 128, 'num_experts_per_tok': 8", "experts=128 k=8"},
      {"Glm4MoeForCausalLM", "'n_routed_experts': 160, 'n_shared_experts': 1, 'num_experts_per_tok': 8",
       "experts=160 k=8"},
      {"GptOssForCausalLM", "'num_local_experts': 128, 'experts_per_token': 4", "experts=128 k=4"},
      {"DeepseekV4ForCausalLM", "'n_routed_experts': 384, 'num_experts_per_tok': 6", "experts=384 k=6"},
      {"HunYuanMoEV1ForCausalLM", "'num_experts': [64, 64], 'moe_topk': [8, 8]", "experts=64 k=8"},
  }));
  const Plan plan = plan_of(small(architecture, fields));
  CHECK(texts_of(plan, "moe_route") == Texts{"moe_route " + router, "moe_route " + router + " dtype=fp32"});
  CHECK(texts_of(plan, "moe_align") == Texts{"moe_align"});
  CHECK(texts_of(plan, "moe_act_and_mul") == Texts{"moe_act_and_mul"});
  CHECK(texts_of(plan_of(small(architecture, fields), {.dtype = fp16}), "moe_act_and_mul") ==
        Texts{"moe_act_and_mul dtype=fp16"});
}

TEST_CASE("a dense model has no ops for experts, whatever it writes for their number") {
  const std::string count = GENERATE("null", "0", "-1", "1");
  const Plan plan = plan_of(llama("'num_experts_per_tok': 2, 'num_experts': " + count));
  for (const char* kernel : {"moe_route", "moe_align", "moe_act_and_mul"}) CHECK(texts_of(plan, kernel).empty());
}

TEST_CASE("a router that can't be planned is left out with the reason") {
  const auto [fields, reason] = GENERATE(table<std::string, std::string>({
      {"'num_experts': 128", "num_experts=128, but not how many a token gets"},
      {"'num_experts': 896, 'num_experts_per_tok': 16", "experts=896"},
  }));
  const Plan plan = plan_of(llama(fields));
  CHECK(texts_of(plan, "moe_route").empty());
  CHECK(texts_of(plan, "moe_align") == Texts{"moe_align"});
  CHECK_THAT(notes_of(plan), mentions(reason));
}

TEST_CASE("latent attention has a store of its own") {
  const Plan plan = plan_of(small("DeepseekV3ForCausalLM", kLatent));
  CHECK(texts_of(plan, "store_mla") == Texts{"store_mla nope_bytes=1024 rope_bytes=128"});
  for (const char* kernel : {"topk_v1", "topk_v2", "store_cache", "qknorm_rope", "qknorm_rope_store"}) {
    CHECK(texts_of(plan, kernel).empty());
  }
  CHECK(stores(llama("'kv_lora_rank': null")) == row(256));
  CHECK(stores(llama("'kv_lora_rank': 512, 'use_mla': false")) == row(256));
}

TEST_CASE("sparse latent attention has both kinds of fp8 row, unless the cache's dtype is given") {
  const Texts plain{"store_mla nope_bytes=1024 rope_bytes=128"};
  Texts rows{"store_mla nope_bytes=512 rope_bytes=64", "store_mla nope_bytes=528 rope_bytes=128"};
  CHECK(texts_of(plan_of(deepseek_v32(), {.kv_dtype = bf16}), "store_mla") == plain);
  CHECK(texts_of(plan_of(deepseek_v32(), {.kv_dtype = fp8_e4m3}), "store_mla") == rows);
  rows.insert(*plain.begin());
  CHECK(texts_of(plan_of(deepseek_v32()), "store_mla") == rows);
}

TEST_CASE("top-k is found wherever a family keeps its k") {
  const Texts fp32_only{"topk_v2"};
  const auto [members, v1, v2] = GENERATE_COPY(table<std::string, Texts, Texts>({
      {deepseek_v32(), {}, fp32_only},
      {small("DeepseekV4ForCausalLM", "'index_topk': 1024"), {"topk_v1 topk=1024"}, fp32_only},
      {small("DeepseekV4ForCausalLM"), {"topk_v1 topk=512"}, fp32_only},
      {small("DeepseekV4ForCausalLM", "'index_topk': 512, 'index_source_layer_ids': [2]"),
       {"topk_v1 topk=512"},
       {"topk_v2", "topk_v2 dtype=bf16"}},
      {small("KimiLinearForCausalLM", "'dsa_config': {'index_topk': 2048}"), {}, fp32_only},
      {small("Step5ForCausalLM", "'sparse_config': {'topk': 512}"), {"topk_v1 topk=512"}, fp32_only},
      {small("MiniCPMForCausalLM", "'sparse_config': {'topk': 64}"), {}, {}},
  }));
  const Plan plan = plan_of(members);
  CHECK(texts_of(plan, "topk_v1") == v1);
  CHECK(texts_of(plan, "topk_v2") == v2);
}

TEST_CASE("only a block-FP8 checkpoint has the fp8 ops, in groups as wide as its blocks") {
  const Plan blocks = plan_of(llama("'quantization_config': {'weight_block_size': [128, 32]}"));
  for (const char* kernel : {"quantize_fp8", "silu_and_mul_fp8", "rmsnorm_fp8"}) {
    CHECK(texts_of(blocks, kernel) == Texts{kernel + std::string(" group_size=32")});
    CHECK(texts_of(plan_of(llama("'quantization_config': {'quant_method': 'fp8'}")), kernel).empty());
  }
}

}  // namespace kjit::testing::models
