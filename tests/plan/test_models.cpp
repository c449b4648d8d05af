#include "kjit/kjit.hpp"
#include "plan/plans.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

Plan plan_of_file(const std::string& bytes, const ModelOptions& options = {}) {
  const TempDir dir;
  return plan_model(write_file(dir / "config.json", bytes), options);
}

/// Takes an object's members, with ' for ".
Plan plan_of(const std::string& members, const ModelOptions& options = {}) {
  return plan_of_file("{" + replaced(members, "'", "\"") + "}", options);
}

Texts stores(const std::string& members, const ModelOptions& options = {}) {
  return texts_of(plan_of(members, options), "store_cache");
}

Texts prologues(const std::string& members, const ModelOptions& options = {}) {
  return texts_of(plan_of(members, options), "qknorm_rope_store");
}

std::string refusal(const std::string& members, const ModelOptions& options = {}) {
  return rejection([&] { plan_of(members, options); });
}

Texts row(int bytes) { return {"store_cache row_bytes=" + std::to_string(bytes)}; }
Texts prologue(const std::string& values) { return {"qknorm_rope_store " + values}; }

/// Two KV heads of 64 in bf16.
std::string small(const std::string& architecture, const std::string& more = "") {
  return "'architectures': ['" + architecture + "'], 'head_dim': 64, 'num_key_value_heads': 2, 'dtype': 'bfloat16'" +
         (more.empty() ? "" : ", " + more);
}

std::string llama(const std::string& more = "") { return small("LlamaForCausalLM", more); }

}  // namespace

TEST_CASE("a model gives each op that its server may call, and no other") {
  CHECK(texts_of(plan_of(llama())) == Texts{"store_cache row_bytes=256", "qknorm_rope_store head_dim=64 norm=none"});
  CHECK(texts_of(plan_of(small("Qwen3ForCausalLM"), {.kv_dtype = fp8_e5m2})) ==
        Texts{"store_cache row_bytes=128", "qknorm_rope_store head_dim=64 kv_dtype=fp8_e5m2", "qknorm_rope head_dim=64",
              "qknorm_rope head_dim=64 round_norm_before_rope=true", "qknorm_rope head_dim=64 cache_dtype=bf16",
              "qknorm_rope head_dim=64 cache_dtype=bf16 round_norm_before_rope=true"});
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
  CHECK(texts_of(plan, "qknorm_rope_store") == prologue("head_dim=128"));
  CHECK_THAT(plan.origins().front(),
             mentions("thinker_config.text_config.hidden_size=256") && mentions("torch_dtype=bfloat16"));
  CHECK(stores("'llm_config': {" + llama() + "}, 'language_config': {'head_dim': 8}") == row(256));
  CHECK(stores("'language_config': {" + llama() + "}, 'text_config': {'head_dim': 8}") == row(256));
}

TEST_CASE("a float32 model is served in fp16, and Gemma in bf16") {
  const std::string shape = ", 'head_dim': 64, 'num_key_value_heads': 1";
  const std::string stated =
      GENERATE("", ", 'torch_dtype': 'float32'", ", 'dtype': 'float', 'torch_dtype': 'bfloat16'");
  CHECK(prologues("'model_type': 'qwen3'" + shape + stated) == prologue("head_dim=64 dtype=fp16"));
  CHECK(prologues("'model_type': 'qwen3'" + shape + stated, {.dtype = bf16}) == prologue("head_dim=64"));
  CHECK(prologues("'model_type': 'gemma3_text'" + shape + stated) == prologue("head_dim=64 norm=gemma"));
}

TEST_CASE("a narrower V and a sliding window's pool get rows of their own") {
  const Plan plan = plan_of(llama("'v_head_dim': 32, 'swa_head_dim': 128, 'swa_num_key_value_heads': 4"));
  CHECK(texts_of(plan) == Texts{"store_cache row_bytes=256 v_row_bytes=128", "store_cache row_bytes=256",
                                "store_cache row_bytes=1024", "qknorm_rope_store head_dim=128 norm=none"});
  CHECK_THAT(plan.notes().at(0), mentions("v_head_dim=32"));
  CHECK(stores(llama("'swa_v_head_dim': 16")).contains("store_cache row_bytes=256 v_row_bytes=64"));
}

TEST_CASE("the rope dim is stated, or a share of the head") {
  const auto [more, dim] = GENERATE(table<std::string, std::string>({
      {"'rotary_dim': 48, 'partial_rotary_factor': 0.5", "48"},
      {"'partial_rotary_factor': 0.25", "16"},
      {"'partial_rotary_factor': 0.355", "22"},
      {"'rope_parameters': {'rope_theta': 1e6, 'partial_rotary_factor': 0.5}", "32"},
      {"'rope_parameters': {'full_attention': {'partial_rotary_factor': 0.5}}", "32"},
  }));
  CHECK(prologues(llama(more)) == prologue("head_dim=64 rope_dim=" + dim + " norm=none"));
  CHECK(prologues(llama(more), {.rope_dim = 8}) == prologue("head_dim=64 rope_dim=8 norm=none"));
}

TEST_CASE("the family decides the norm and the pairing") {
  CHECK(prologues(small("Gemma3ForCausalLM")) == prologue("head_dim=64 norm=gemma"));
  CHECK(prologues(small("Qwen3NextForCausalLM")) == prologue("head_dim=64 norm=gemma"));
  CHECK(prologues(small("Glm4ForCausalLM")) == prologue("head_dim=64 rope_dim=32 is_neox=false norm=none"));
  CHECK(prologues(small("Glm4MoeForCausalLM", "'use_qk_norm': true")) == prologue("head_dim=64 rope_dim=32"));
  CHECK(prologues(small("Glm4MoeForCausalLM", "'use_qk_norm': false")) ==
        prologue("head_dim=64 rope_dim=32 norm=none"));
}

TEST_CASE("an unknown family gets every norm rather than a guess") {
  CHECK(prologues(small("Novel")) == Texts{"qknorm_rope_store head_dim=64", "qknorm_rope_store head_dim=64 norm=gemma",
                                           "qknorm_rope_store head_dim=64 norm=none"});
  CHECK(prologues(small("Novel"), {.norm = "none", .neox = false}) == prologue("head_dim=64 is_neox=false norm=none"));
}

TEST_CASE("Gemma 3's defaults win over its hidden size") {
  CHECK(stores("'text_config': {'model_type': 'gemma3_text', 'hidden_size': 3840, 'num_attention_heads': 16}") ==
        row(4 * 256 * 2));
}

TEST_CASE("latent attention has only its top-k") {
  CHECK(texts_of(plan_of(small("DeepseekV32", "'kv_lora_rank': 512, 'index_topk': 2048"))) == Texts{"topk_v2"});
  CHECK(texts_of(plan_of(small("DeepseekV4ForCausalLM", "'index_topk': 512"))) == Texts{"topk_v2", "topk_v1 topk=512"});
  const Plan empty = plan_of("'kv_lora_rank': 512");
  CHECK(empty.specs().empty());
  CHECK_THAT(empty.notes().at(0), mentions("kv_lora_rank=512"));
  CHECK(stores(llama("'kv_lora_rank': null")) == row(256));
}

TEST_CASE("sparse attention stores an index head in the cache's dtype") {
  const std::string family = "MiniMaxM3SparseForCausalLM";
  const std::string sparse = small(family, "'sparse_attention_config': {'sparse_index_dim': 96}");
  CHECK(texts_of(plan_of(sparse), "store_kv_index") == Texts{"store_kv_index head_bytes=192"});
  CHECK(texts_of(plan_of(sparse, {.kv_dtype = fp8_e4m3}), "store_kv_index") == Texts{"store_kv_index head_bytes=96"});
  CHECK(prologues(sparse) == prologue("head_dim=64 norm=gemma"));
  CHECK_THAT(refusal(small(family)), mentions("sparse_index_dim is missing: give --index-dim"));
  CHECK(texts_of(plan_of(small(family), {.index_dim = 8})).contains("store_kv_index head_bytes=16"));
}

TEST_CASE("a diffusion transformer rotates neighbours and caches nothing") {
  const Plan plan =
      plan_of("'_class_name': 'TinyTransformer2DModel', 'attention_head_dim': 64, 'axes_dims_rope': [8,20,20]");
  CHECK(texts_of(plan).contains("qknorm_rope head_dim=64 rope_dim=48 is_neox=false dtype=fp16"));
  CHECK(texts_of(plan) == texts_of(plan, "qknorm_rope"));
}

TEST_CASE("a shape that an op refuses is left out with the reason") {
  const Plan plan = plan_of(llama(), {.head_dim = 100});
  CHECK(texts_of(plan) == row(400));
  CHECK_THAT(plan.notes().at(0), mentions("head_dim=100 is not a multiple of 8"));
}

TEST_CASE("missing fields are named with the flags that supply them") {
  const std::string bare = "'text_config': {'hidden_size': 512}";
  CHECK_THAT(refusal(bare), mentions("config.json: text_config.head_dim is missing") && mentions("--head-dim") &&
                                mentions("text_config.num_key_value_heads is missing") && mentions("--kv-heads"));
  CHECK_THAT(refusal(bare, {.head_dim = 64}), mentions("--kv-heads") && !mentions("--head-dim"));
  CHECK(stores(bare, {.head_dim = 64, .kv_heads = 3}) == row(384));
}

TEST_CASE("an ambiguous config is refused by file, field and cause") {
  const auto [members, words] = GENERATE(table<std::string, std::string>({
      {llama("'head_dim': 128"), "head_dim is given twice"},
      {llama("'v_head_dim': NaN"), "v_head_dim is 'NaN', expected an integer"},
      {llama("'v_head_dim': 64.5"), "v_head_dim is '64.5'"},
      {llama("'v_head_dim': -64"), "v_head_dim is '-64'"},
      {llama("'v_head_dim': true"), "v_head_dim is 'true'"},
      {llama("'v_head_dim': '64>(); trap<1'"), "v_head_dim is '64>(); trap<1'"},
      {llama("'num_kv_heads': [2, 4]"), "num_kv_heads is a list"},
      {llama("'num_kv_heads': 18446744073709551615"), "num_kv_heads is '18446744073709551615'"},
      {llama("'text_config': 'other.json'"), "text_config is 'other.json', expected an object"},
      {llama("'partial_rotary_factor': 1, 'rope_parameters': {'partial_rotary_factor': 0.5}"), "contradicts"},
      {"'head_dim': 8, 'num_kv_heads': 1, 'dtype': 'int8'", "dtype is 'int8', expected bfloat16"},
      {"'hidden_size': 100, 'num_attention_heads': 3", "does not divide by num_attention_heads=3; give --head-dim"},
  }));
  CHECK_THAT(refusal(members), mentions("config.json: ") && mentions(words));
}

TEST_CASE("a config reads the same however it was saved") {
  const std::string messy =
      "\xEF\xBB\xBF// exported\r\n{\r\n\r\n \"architectures\": \" LlamaForCausalLM \", # by hand\r\n"
      " /* \"head_dim\": 8, */ \"head_dim\": 64.0, \"num_key_value_heads\" :\t\"2\", \"multi_query\": False,\r\n"
      " \"limits\": [-Infinity, Infinity, NaN, None,], \"url\": \"a//b#c \\\" NaN caf\xE9\", \"x\": 1, \"x\": 2,\r\n"
      " \"torch_dtype\": \"torch.bfloat16\",\r\n}\r\n\r\n";
  CHECK(texts_of(plan_of_file(messy)) == texts_of(plan_of(llama())));
}

TEST_CASE("a file that is no config is refused with the cause") {
  const auto [bytes, words] = GENERATE(table<std::string, std::string>({
      {" \n", "config.json is empty"},
      {"[1]", "the config is a list"},
      {"{\n/*\n*/ \"a\": NaN\n\"b\": 2}", "config.json:4: not valid JSON"},
      {"{\"a\": 1", "config.json:1: not valid JSON"},
      {std::string("\xFF\xFE{\0}\0", 6), "is UTF-16"},
      {std::string("{\0}\0", 4), "save it as UTF-8"},
      {std::string(100000, '['), "nested more than 64 deep"},
  }));
  const std::string saved = bytes;
  CHECK_THAT(rejection([&] { plan_of_file(saved); }), mentions(words));
}

TEST_CASE("a config past the limits, or not there, is refused") {
  const TempDir dir;
  const auto why = [&] { return rejection([&] { plan_model(dir.path()); }); };
  CHECK_THAT(why(), mentions("config.json does not exist"));
  write_file(dir / "config.json",
             "[" + replaced(std::string(1000, 'x'), "x", replaced(std::string(1000, 'y'), "y", "0,")) + "]");
  CHECK_THAT(why(), mentions("more than 1000000 values"));
  fs::resize_file(dir / "config.json", std::uintmax_t{1} << 32U);
  CHECK_THAT(why(), mentions("past the limit of 16777216"));
}

TEST_CASE("a prewarmed model is preloaded and dispatched without NVRTC") {
  Fixture fixture;
  write_file(fixture.dir / "model/config.json", "{" + replaced(llama(), "'", "\"") + "}");
  const Plan plan = plan_model(fixture.dir / "model", {.tp = 2, .kv_dtype = fp8_e4m3});
  Runtime(fixture.config).prewarm(plan.specs(), {.targets = {kSm90}});

  fixture.config.no_compile = true;
  fixture.config.nvrtc_library = fixture.dir / "absent.so";
  Runtime server(fixture.config);
  server.preload(plan.specs());
  CHECK(server.stats().memory_entries == 2);
  CHECK(answer(ops::can_use_store_cache(server, 64)) == "yes");
  CHECK(answer(ops::can_use_qknorm_rope_store(server, {64, 64, true, bf16, fp8_e4m3, ops::Norm::kNone})) == "yes");
}

}  // namespace kjit::testing
