#include "plan/models.hpp"

namespace kjit::testing::models {

TEST_CASE("a model gives each op that its server may call, and no other") {
  CHECK(stores(llama()) == row(256));
  CHECK(prologues(llama()) == prologue("head_dim=64 norm=none"));
  for (const char* kernel : {"qknorm_rope", "store_kv_index", "topk_v1", "topk_v2"}) {
    CHECK(texts_of(plan_of(llama()), kernel).empty());
  }
  CHECK(plan_of(llama()).notes().empty());

  const Plan qwen = plan_of(small("Qwen3ForCausalLM"), {.kv_dtype = fp8_e5m2});
  CHECK(texts_of(qwen, "store_cache") == row(128));
  CHECK(prologues_of(qwen) == prologue("head_dim=64 kv_dtype=fp8_e5m2"));
  for (const std::string choices :
       {"", " round_norm_before_rope=true", " cache_dtype=bf16", " cache_dtype=bf16 round_norm_before_rope=true"}) {
    CHECK(texts_of(qwen).contains("qknorm_rope head_dim=64" + choices));
  }
  CHECK(texts_of(qwen).contains("qknorm_rope head_dim=64 round_norm_before_rope=true arithmetic=sglang"));  // Beam's.
}

TEST_CASE("a plan has SGLang's arithmetic for the model's norm, and for RoPE after a separate norm") {
  CHECK(texts_of(plan_of(small("Qwen3ForCausalLM")), "qknorm_rope_store") ==
        Texts{"qknorm_rope_store head_dim=64", "qknorm_rope_store head_dim=64 arithmetic=sglang",
              "qknorm_rope_store head_dim=64 norm=none arithmetic=sglang"});
  CHECK(texts_of(plan_of(llama()), "qknorm_rope_store") ==
        Texts{"qknorm_rope_store head_dim=64 norm=none", "qknorm_rope_store head_dim=64 norm=none arithmetic=sglang"});
}

TEST_CASE("a stated head dim wins over the hidden size") {
  const std::string shape = "'hidden_size': 640, 'num_attention_heads': 8";
  CHECK(stores(shape) == row(8 * 80 * 2));
  CHECK(stores(shape + ", 'head_dim': null") == row(8 * 80 * 2));
  CHECK(stores(shape + ", 'head_dim': 128") == row(8 * 128 * 2));
  CHECK(stores(shape + ", 'head_dim': 128", {.head_dim = 32}) == row(8 * 32 * 2));
}

TEST_CASE("KV heads come from the first spelling that is there") {
  std::string members = "'head_dim': 8";
  for (int heads = 2; const char* name : {"num_attention_heads", "num_attention_groups", "multi_query_group_num",
                                          "num_key_value_heads", "num_kv_heads", "n_head_kv"}) {
    members += ", '" + std::string(name) + "': " + std::to_string(++heads);
    CHECK(stores(members) == row(heads * 16));
  }
  CHECK(stores(members + ", 'multi_query': false") == row(8 * 16));
  CHECK(stores(members + ", 'multi_query': true") == row(16));
}

TEST_CASE("ranks share the KV heads, or repeat them") {
  const std::string six = "'head_dim': 64, 'num_key_value_heads': 6";
  CHECK(stores(six, {.tp = 3}) == row(2 * 64 * 2));
  CHECK(stores(six, {.tp = 12, .kv_dtype = fp8_e4m3}) == row(64));
  CHECK_THAT(refusal(six, {.tp = 4}), mentions("num_key_value_heads=6") && mentions("--tp 4"));
  CHECK_THAT(refusal(six, {.tp = 0}), mentions("--tp is 0"));
}

TEST_CASE("the text model is found through any nesting, and inherits only what is shared") {
  const Plan plan = plan_of(
      "'torch_dtype': 'bfloat16', 'head_dim': 16, 'text_config': {'head_dim': 24}, 'thinker_config': {"
      "'text_config': {'model_type': 'qwen3_moe', 'hidden_size': 256, 'num_attention_heads': 2}}");
  CHECK(prologues_of(plan) == prologue("head_dim=128"));
  CHECK_THAT(origin_of(plan, "store_cache"),
             mentions("thinker_config.text_config.hidden_size=256") && mentions("torch_dtype=bfloat16"));
  CHECK(stores("'llm_config': {" + llama() + "}, 'language_config': {'head_dim': 8}") == row(256));
  CHECK(stores("'language_config': {" + llama() + "}, 'text_config': {'head_dim': 8}") == row(256));
}

TEST_CASE("a float32 model is served in fp16, and Gemma in bf16") {
  const std::string shape = ", 'head_dim': 64, 'num_key_value_heads': 1";
  const std::string stated = GENERATE(", 'torch_dtype': 'float32'", ", 'dtype': 'float', 'torch_dtype': 'bfloat16'");
  CHECK(prologues("'model_type': 'qwen3'" + shape + stated) == prologue("head_dim=64 dtype=fp16"));
  CHECK(prologues("'model_type': 'qwen3'" + shape + stated, {.dtype = bf16}) == prologue("head_dim=64"));
  CHECK(prologues("'model_type': 'gemma3_text'" + shape + stated) == prologue("head_dim=64 norm=gemma"));
}

TEST_CASE("an uncertain dtype gives both") {
  const std::string members = GENERATE(
      "'model_type': 'llama', @", "'dtype': 'bfloat16', 'text_config': {'model_type': 'llama', 'dtype': 'float32', @}",
      "'architectures': ['PixtralForConditionalGeneration'], 'text_config': {'model_type': 'mistral', "
      "'dtype': 'float16', @}",
      "'architectures': ['LlavaLlamaForCausalLM'], 'dtype': 'bfloat16', @");
  const std::string config = replaced(members, "@", "'head_dim': 64, 'num_key_value_heads': 1");
  CHECK(prologues(config) ==
        Texts{"qknorm_rope_store head_dim=64 norm=none", "qknorm_rope_store head_dim=64 dtype=fp16 norm=none"});
  CHECK(prologues(config, {.dtype = bf16}) == prologue("head_dim=64 norm=none"));
}

TEST_CASE("a checkpoint that asks for an fp8 cache gets it, beside the plain one") {
  const auto [quantization, asks] = GENERATE(table<std::string, bool>({
      {"'quantization_config': {'kv_cache_scheme': {'type': 'float', 'num_bits': 8}}", true},
      {"'quantization_config': {'kv_cache_scheme': 'FP8'}", true},
      {"'quantization_config': {'quant_method': 'fp8', 'kv_cache_quant_algo': 'fp8'}", true},
      {"'quantization_config': {'quantization': {'kv_cache_quant_algo': 'FP8'}}", true},
      {"'compression_config': {'kv_cache_scheme': {'type': 'float', 'num_bits': 8}}", true},
      {"'quantization_config': {'kv_cache_scheme': {'type': 'int', 'num_bits': 8}}", false},
      {"'quantization_config': {'kv_cache_scheme': {'type': 'float', 'num_bits': 4}}", false},
      {"'quantization_config': {'quant_algo': 'FP8', 'kv_cache_quant_algo': null}", false},
  }));
  const Texts expected = asks ? Texts{"store_cache row_bytes=256", "store_cache row_bytes=128"} : row(256);
  CHECK(stores(llama(quantization)) == expected);
  CHECK(stores(quantization + ", 'text_config': {" + llama() + "}") == expected);
  CHECK(prologues(llama(quantization)).contains("qknorm_rope_store head_dim=64 kv_dtype=fp8_e4m3 norm=none") == asks);
  CHECK(stores(llama(quantization), {.kv_dtype = bf16}) == row(256));
}

TEST_CASE("hf_quant_config.json beside the config is read too") {
  const TempDir dir;
  const fs::path config = write_file(dir / "config.json", as_json(llama()));
  write_file(dir / "hf_quant_config.json", as_json("'quantization': {'kv_cache_quant_algo': 'FP8'}"));
  for (const fs::path& path : {dir.path(), config}) {
    CHECK(texts_of(plan_model(path), "store_cache") == Texts{"store_cache row_bytes=256", "store_cache row_bytes=128"});
  }
  write_file(dir / "hf_quant_config.json", "{");
  CHECK_THAT(rejection([&] { plan_model(config); }), mentions("hf_quant_config.json:1: not valid JSON"));
  CHECK(texts_of(plan_model(config, {.kv_dtype = fp8_e4m3}), "store_cache") == row(128));
}

TEST_CASE("a folder may hold a diffusion pipeline or a model in Mistral's format") {
  const TempDir dir;
  write_file(dir / "mistral/params.json", as_json("'dim': 4096, 'n_heads': 32, 'n_kv_heads': 8"));
  CHECK(texts_of(plan_model(dir / "mistral"), "store_cache") == row(8 * 128 * 2));
  write_file(dir / "flux/transformer/config.json",
             as_json("'_class_name': 'FluxTransformer2DModel', 'attention_head_dim': 128"));
  CHECK(texts_of(plan_model(dir / "flux")).contains("qknorm_rope head_dim=128 is_neox=false"));
}

TEST_CASE("a narrower V and a sliding window's pool get rows of their own") {
  const Plan plan = plan_of(llama("'v_head_dim': 32, 'swa_head_dim': 128, 'swa_num_key_value_heads': 4"));
  CHECK(texts_of(plan, "store_cache") ==
        Texts{"store_cache row_bytes=256 v_row_bytes=128", "store_cache row_bytes=256", "store_cache row_bytes=1024"});
  CHECK(prologues_of(plan) == prologue("head_dim=128 norm=none"));
  CHECK_THAT(notes_of(plan), mentions("v_head_dim=32"));
  CHECK(stores(llama("'swa_v_head_dim': 16")).contains("store_cache row_bytes=256 v_row_bytes=64"));
}

TEST_CASE("the rope dim is stated, or a share of the head") {
  const auto [more, dim] = GENERATE(table<std::string, std::string>({
      {"'rotary_dim': 48", "48"},
      {"'rope_pct': 0.25", "16"},
      {"'rope_scaling': {'partial_rotary_factor': 0.5}", "32"},
      {"'partial_rotary_factor': 0.25", "16"},
      {"'partial_rotary_factor': 0.355", "22"},
      {"'rope_parameters': {'rope_theta': 1e6, 'partial_rotary_factor': 0.5}", "32"},
      {"'rope_parameters': {'full_attention': {'partial_rotary_factor': 0.5}}", "32"},
  }));
  CHECK(prologues(llama(more)) == prologue("head_dim=64 rope_dim=" + dim + " norm=none"));
  CHECK(prologues(llama(more), {.rope_dim = 8}) == prologue("head_dim=64 rope_dim=8 norm=none"));
}

TEST_CASE("rope dims that differ by layer, or by the field that is read, are all built") {
  const std::string more = GENERATE("'rotary_dim': 64, 'partial_rotary_factor': 0.5",
                                    "'partial_rotary_factor': 1, 'rope_parameters': {'partial_rotary_factor': 0.5}",
                                    "'partial_rotary_factors': [0.5, 1, 1, 0.5]", "'swa_partial_rotary_factor': 0.5",
                                    "'rope_parameters': {'full': {'partial_rotary_factor': 0.5}, 'sliding': {}}");
  CHECK(prologues(llama(more)) ==
        Texts{"qknorm_rope_store head_dim=64 norm=none", "qknorm_rope_store head_dim=64 rope_dim=32 norm=none"});
}

TEST_CASE("the family decides the norm and the pairing") {
  CHECK(prologues(small("Gemma3ForCausalLM")) == prologue("head_dim=64 norm=gemma"));
  CHECK(prologues(small("Qwen3NextForCausalLM")) == prologue("head_dim=64 rope_dim=16 norm=gemma"));
  CHECK(prologues(small("Glm4ForCausalLM")) == prologue("head_dim=64 rope_dim=32 is_neox=false norm=none"));
  CHECK(prologues(small("Glm4MoeForCausalLM", "'use_qk_norm': true")) == prologue("head_dim=64 rope_dim=32"));
  CHECK(prologues(small("Glm4MoeForCausalLM", "'use_qk_norm': false")) ==
        prologue("head_dim=64 rope_dim=32 norm=none"));
  CHECK(prologues(llama("'rope_is_neox_style': false"))
            .contains("qknorm_rope_store head_dim=64 is_neox=false norm=none"));
}

TEST_CASE("an unknown family gets every norm and pairing rather than a guess, and a note") {
  Texts every;
  for (const std::string pairing : {"", " is_neox=false"}) {
    for (const char* norm : {"", " norm=gemma", " norm=none"}) every.merge(prologue("head_dim=64" + pairing + norm));
  }
  CHECK(prologues(small("Novel")) == every);
  CHECK(prologues(small("Novel"), {.norm = "none", .neox = false}) == prologue("head_dim=64 is_neox=false norm=none"));
  CHECK_THAT(notes_of(plan_of(small("Novel"))), mentions("doesn't know this model (architectures[0]=Novel)"));
}

TEST_CASE("a size that is not read is named in a note") {
  CHECK_THAT(notes_of(plan_of(llama("'num_swa_key_value_heads': 8, 'local_config': {'head_dim': 32}"))),
             mentions("doesn't read num_swa_key_value_heads or local_config.head_dim,"));
  CHECK(
      plan_of(llama("'mamba_head_dim': 8, 'cross_head_dim': null, 'vision_config': {'head_dim': 72}")).notes().empty());
}

TEST_CASE("a class's defaults stand in for absent fields, but not for null ones") {
  CHECK(stores("'text_config': {'model_type': 'gemma3_text', 'hidden_size': 3840, 'num_attention_heads': 16}") ==
        row(4 * 256 * 2));
  const std::string mistral = "'model_type': 'mistral', 'hidden_size': 2048, 'num_attention_heads': 32";
  CHECK(stores(mistral) == row(8 * 64 * 2));
  CHECK(stores(mistral + ", 'num_key_value_heads': null") == row(32 * 64 * 2));
  CHECK_THAT(refusal("'model_type': 'llama'"), mentions("head_dim is missing"));
  CHECK_THAT(refusal("'model_type': 'llava', 'text_config': {'model_type': 'novel'}"), mentions("head_dim is missing"));
}

TEST_CASE("sparse attention stores an index head in the cache's dtype") {
  const std::string family = "MiniMaxM3SparseForCausalLM";
  const std::string sparse =
      small(family, "'use_gemma_norm': true, 'sparse_attention_config': {'sparse_index_dim': 96}");
  CHECK(texts_of(plan_of(sparse), "store_kv_index") == Texts{"store_kv_index head_bytes=192"});
  CHECK(texts_of(plan_of(sparse, {.kv_dtype = fp8_e4m3}), "store_kv_index") == Texts{"store_kv_index head_bytes=96"});
  CHECK(stores(sparse, {.kv_dtype = fp8_e4m3}) ==
        Texts{"store_cache row_bytes=128", "store_cache row_bytes=96", "store_cache row_bytes=192"});
  CHECK(prologues(sparse) == prologue("head_dim=64 norm=gemma"));
  CHECK_THAT(refusal(small(family)), mentions("sparse_index_dim is missing: give --index-dim"));
  CHECK(texts_of(plan_of(small(family), {.index_dim = 8})).contains("store_kv_index head_bytes=16"));
}

TEST_CASE("a shape that an op refuses is left out with the reason") {
  const Plan plan = plan_of(llama(), {.head_dim = 100});
  CHECK(texts_of(plan, "store_cache") == row(400));
  CHECK(prologues_of(plan).empty());
  CHECK_THAT(notes_of(plan), mentions("head_dim=100 is not a multiple of 8"));
}

TEST_CASE("a prewarmed model is preloaded and dispatched without NVRTC") {
  Fixture fixture;
  write_file(fixture.dir / "model/config.json", as_json(llama()));
  const Plan plan = plan_model(fixture.dir / "model", {.tp = 2, .kv_dtype = fp8_e4m3});
  Runtime(fixture.config).prewarm(plan.specs(), {.targets = {kSm90}});

  fixture.config.no_compile = true;
  fixture.config.nvrtc_library = fixture.dir / "absent.so";
  Runtime server(fixture.config);
  server.preload(plan.specs());
  CHECK(server.stats().memory_entries == plan.specs().size());
  CHECK(answer(ops::can_use_store_cache(server, 64)) == "yes");
  CHECK(answer(ops::can_use_qknorm_rope_store(server, {64, 64, true, bf16, fp8_e4m3, ops::Norm::kNone})) == "yes");
}

}  // namespace kjit::testing::models
