// A model's config as a file: how it may be written, and how bad ones are refused.

#include "plan/models.hpp"

namespace kjit::testing::models {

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
      {llama("'partial_rotary_factors': [0.5, 2]"), "partial_rotary_factors[1] is '2'"},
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

TEST_CASE("a config can't multiply its choices without bound") {
  std::string layers;
  for (int dim = 8; dim <= 400; dim += 8) layers += "{'head_dim': " + std::to_string(dim) + "},";
  CHECK_THAT(refusal(llama("'per_layer_config': [" + layers + "]")), mentions("more than 32 shapes of attention"));
}

}  // namespace kjit::testing::models
