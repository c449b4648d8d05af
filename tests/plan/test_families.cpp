// Models cut down to the fields that matter. The expected values are those of SGLang 1.0.1's config and model classes.

#include "base/format.hpp"
#include "plan/model_config.hpp"
#include "plan/models.hpp"

namespace kjit::testing::models {
namespace {

struct Served {
  const char* members;
  std::vector<int> row_bytes;
  std::vector<const char*> prologues;
};

/// What `read` finds in a config, as "head dim, rope dim, pairing and norm".
Texts layers_in(const std::string& members, std::vector<ops::Layers> (*read)(const ModelConfig&)) {
  const JsonValue json = parse_json(as_json(members), "c");
  Texts found;
  for (const ops::Layers& layers : read(ModelConfig(json, {}))) {
    found.insert(text("{} {} {} {}", layers.head_dim.value, layers.rope_dim.value,
                      layers.is_neox.value ? "neox" : "neighbours", layers.norms.value.front()));
  }
  return found;
}

}  // namespace

TEST_CASE("a text model gets the stores and prologues that SGLang calls") {
  const auto [members, row_bytes, expected] = GENERATE(values<Served>({
      // Older spellings of the sizes.
      {"'model_type': 'gpt2', 'n_embd': 1024, 'n_head': 16", {2048}, {}},
      {"'model_type': 'gpt_bigcode', 'n_embd': 6144, 'n_head': 48", {256}, {}},
      {"'model_type': 'gpt_bigcode', 'n_embd': 768, 'n_head': 12, 'multi_query': false", {1536}, {}},
      {"'model_type': 'whisper', 'd_model': 1280, 'decoder_attention_heads': 20", {2560}, {}},
      {"'model_type': 'gptj', 'n_embd': 4096, 'n_head': 16, 'rotary_dim': 64",
       {8192},
       {"head_dim=256 rope_dim=64 is_neox=false norm=none"}},
      {"'model_type': 'dbrx', 'd_model': 6144, 'n_heads': 48, 'attn_config': {'kv_n_heads': 8}",
       {2048},
       {"head_dim=128 norm=none"}},
      {"'model_type': 'chatglm', 'kv_channels': 128, 'num_attention_heads': 32, 'multi_query_group_num': 2",
       {512},
       {"head_dim=128 rope_dim=64 is_neox=false norm=none"}},
      {"'architectures': ['DeciLMForCausalLM'], 'hidden_size': 8192, 'num_attention_heads': 64, 'block_configs': ["
       "{'attention': {'n_heads_in_group': null, 'no_op': true}}, {'attention': {'n_heads_in_group': 8}}]",
       {2048},
       {"head_dim=128 norm=none"}},

      // Sizes left to the configuration class.
      {"'model_type': 'llava', 'text_config': {'model_type': 'llama'}", {8192}, {"head_dim=128 norm=none"}},
      {"'model_type': 'llava_next', 'text_config': {'model_type': 'mistral'}", {2048}, {"head_dim=128 norm=none"}},
      {"'model_type': 'paligemma', 'text_config': {'model_type': 'gemma2', 'hidden_size': 3584, "
       "'num_attention_heads': 16, 'num_key_value_heads': 8}",
       {4096},
       {"head_dim=256 norm=none"}},
      {"'model_type': 'gemma3', 'text_config': {'hidden_size': 2560}", {2048}, {"head_dim=256 norm=gemma"}},
      {"'model_type': 'qwen3_next', 'hidden_size': 2048, 'num_attention_heads': 16",
       {1024},
       {"head_dim=256 rope_dim=64 norm=gemma"}},
      {"'model_type': 'phi', 'hidden_size': 2048, 'num_attention_heads': 32",
       {4096},
       {"head_dim=64 rope_dim=32 norm=none"}},
      {"'model_type': 'glm4_moe', 'hidden_size': 6200, 'num_attention_heads': 96",
       {1024},
       {"head_dim=64 rope_dim=32 norm=none"}},

      // Layers that differ.
      {"'model_type': 'gemma4_text', 'head_dim': 256, 'num_key_value_heads': 16, 'global_head_dim': 512, "
       "'num_global_key_value_heads': 4, 'attention_k_eq_v': true, 'rope_parameters': {'sliding_attention': {}, "
       "'full_attention': {'rope_type': 'proportional', 'partial_rotary_factor': 0.25}}",
       {8192, 4096},
       {"head_dim=256", "head_dim=512"}},
      {"'model_type': 'gemma4_text', 'num_key_value_heads': 1, 'num_global_key_value_heads': 4, "
       "'attention_k_eq_v': false",
       {512, 1024},
       {"head_dim=256", "head_dim=512"}},
      {"'model_type': 'gemma4_text', 'num_key_value_heads': 8, 'per_layer_config': {'05': {'head_dim': 512, "
       "'num_key_value_heads': 2}}",
       {4096, 2048},
       {"head_dim=256", "head_dim=512"}},
      {"'model_type': 'step3p5', 'head_dim': 128, 'num_attention_groups': 8, 'partial_rotary_factors': [0.5, 1], "
       "'attention_other_setting': {'num_attention_groups': 4}",
       {2048, 1024},
       {"head_dim=128 rope_dim=64 norm=gemma", "head_dim=128 norm=gemma"}},

      // What only the model's code tells.
      {"'model_type': 'cohere2', 'head_dim': 128, 'num_key_value_heads': 8",
       {2048},
       {"head_dim=128 is_neox=false norm=none"}},
      {"'model_type': 'ernie4_5_moe', 'hidden_size': 2560, 'num_attention_heads': 20",
       {1024},
       {"head_dim=128 is_neox=false norm=none"}},
      {"'model_type': 'minimax_m2', 'rotary_dim': 64, 'use_qk_norm': true",
       {2048},
       {"head_dim=128 rope_dim=64 norm=none"}},
      {"'model_type': 'llama4_text'", {2048}, {"head_dim=128"}},
      {"'model_type': 'llama4_text', 'use_qk_norm': false", {2048}, {"head_dim=128 norm=none"}},
      {"'model_type': 'nemotron_h', 'num_key_value_heads': 2, 'mamba_head_dim': 64", {512}, {}},
      {"'model_type': 'mamba2', 'head_dim': 64, 'num_heads': 128", {}, {}},

      // Latent attention that is left to the class, and its fields in a model that has none.
      {"'language_config': {'model_type': 'deepseek_v2', 'hidden_size': 2048, 'num_attention_heads': 16}", {}, {}},
      {"'language_config': {'model_type': 'deepseek_v2', 'hidden_size': 1280, 'num_attention_heads': 10, "
       "'use_mla': false, 'kv_lora_rank': null, 'qk_rope_head_dim': 0, 'v_head_dim': 0}",
       {2560},
       {"head_dim=128 norm=none"}},
  }));
  const std::string config = members;
  INFO(config);
  Texts rows;
  for (const int bytes : row_bytes) rows.merge(row(bytes));
  Texts fused;
  for (const char* values : expected) fused.merge(prologue(values));

  const Plan plan = plan_of(config + ", 'torch_dtype': 'bfloat16'");
  CHECK(texts_of(plan, "store_cache") == rows);
  CHECK(prologues_of(plan) == fused);
  CHECK_THAT(notes_of(plan), !mentions("kjit doesn't"));
}

TEST_CASE("gpt-oss runs in bf16 whatever its config says") {
  const std::string stated = GENERATE("", ", 'dtype': 'float32'");
  CHECK(prologues("'architectures': ['GptOssForCausalLM'], 'quantization_config': {'quant_method': 'mxfp4'}" + stated)
            .contains("qknorm_rope_store head_dim=64 norm=none"));
}

TEST_CASE("Falcon's newer decoder ignores multi_query") {
  const std::string falcon = "'model_type': 'falcon', 'head_dim': 64, 'num_kv_heads': 8, 'multi_query': true";
  CHECK(stores(falcon) == row(64 * 2));
  CHECK(stores(falcon + ", 'new_decoder_architecture': true") == row(8 * 64 * 2));
}

TEST_CASE("latent attention rotates its own part of a head, with either pairing") {
  CHECK(layers_in("'model_type': 'minicpm3', 'qk_rope_head_dim': 32", latent_layers_of) ==
        Texts{"32 32 neox none", "32 32 neighbours none"});
  CHECK(layers_in("'model_type': 'deepseek_v2'", latent_layers_of).contains("64 64 neighbours none"));
  CHECK(layers_in("'model_type': 'glm5_next', 'qk_rope_head_dim': 0", latent_layers_of).empty());
  CHECK(layers_in("'model_type': 'bailing_hybrid', 'kv_lora_rank': 512, 'head_dim': 128, 'rotary_dim': 64, "
                  "'use_qk_norm': true",
                  latent_layers_of)
            .contains("128 64 neox rms"));
}

TEST_CASE("a vision encoder counts if it shares the text model's kernels") {
  const std::string sizes = "'vision_config': {'hidden_size': 1152, 'num_attention_heads': 16";
  CHECK(layers_in("'architectures': ['KimiK25ForConditionalGeneration'], " + sizes + "}", vision_layers_of) ==
        Texts{"72 72 neighbours none"});
  CHECK(layers_in(sizes + ", 'qk_normalization': true}", vision_layers_of) == Texts{"72 0 neox rms"});
  CHECK(layers_in(sizes + "}", vision_layers_of).empty());
}

TEST_CASE("embedding, reward and diffusion models sample nothing") {
  const auto [members, generates] = GENERATE(table<std::string, bool>({
      {"'architectures': ['LlamaForCausalLM']", true},
      {"'architectures': ['ChatGLMModel']", true},
      {"'architectures': ['BertModel']", false},
      {"'architectures': ['Qwen2ForRewardModel']", false},
      {"'architectures': ['Qwen3ForSequenceClassification']", false},
      {"'_class_name': 'FluxTransformer2DModel'", false},
  }));
  const JsonValue json = parse_json(as_json(members), "c");
  CHECK(ModelConfig(json, {}).generates().value == generates);
}

TEST_CASE("a diffusion transformer runs in bf16 and caches nothing") {
  const auto [members, values] = GENERATE(table<std::string, std::string>({
      {"'FluxTransformer2DModel', 'attention_head_dim': 128, 'axes_dims_rope': [16, 56, 56]",
       "head_dim=128 is_neox=false"},
      {"'ZImageTransformer2DModel', 'dim': 3840, 'n_heads': 30, 'axes_dims': [32, 48, 48]",
       "head_dim=128 is_neox=false"},
      {"'WanTransformer3DModel', 'attention_head_dim': 128, 'dtype': 'float32'", "head_dim=128 is_neox=false"},
      {"'Cosmos3OmniTransformer', 'head_dim': 128", "head_dim=128"},
      {"'CogView4Transformer2DModel', 'attention_head_dim': 128, 'rope_axes_dim': [256, 256]", "head_dim=128"},
      {"'MiniMaxH3DiTModel', 'attention_head_dim': 128, 'rope_inv_freq_len': 16", "head_dim=128 rope_dim=96"},
      {"'NovelTransformer2DModel', 'attention_head_dim': 64, 'axes_dims_rope': [8, 20, 20]", "head_dim=64 rope_dim=48"},
  }));
  const Plan plan = plan_of("'_class_name': " + members);
  CHECK(texts_of(plan).contains("qknorm_rope " + values));
  CHECK(texts_of(plan, "store_cache").empty());
  CHECK(prologues_of(plan).empty());
}

}  // namespace kjit::testing::models
