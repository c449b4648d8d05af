#include "cli/user.hpp"

namespace kjit::testing {
namespace {

constexpr std::string_view kLlama = R"({"architectures": ["LlamaForCausalLM"], "hidden_size": 512,
    "num_attention_heads": 8, "num_key_value_heads": 4, "torch_dtype": "bfloat16"})";

}  // namespace

TEST_CASE("a model prewarmed without a GPU is served without NVRTC") {
  User user;
  user.remove_driver();
  write_file(user.home() / "llama/config.json", kLlama);
  const Json report = user.json("prewarm --model llama --tp 2 --kv-dtype fp8_e4m3 --dtype auto --arch 80,90");
  CHECK(report.at("compiled") == report.at("kernels").size());
  user.remove_nvrtc();
  user.set("KJIT_NO_COMPILE", "1");
  CHECK(user.kjit("can-use store_cache row_bytes=128 --arch 80").out == "yes\n");
  CHECK(user.kjit("can-use qknorm_rope_store head_dim=64 kv_dtype=fp8_e4m3 norm=none --arch 90").out == "yes\n");
}

TEST_CASE("a dry run shows the fields behind each specialization") {
  const User user;
  write_file(user.home() / "c.json", kLlama);
  const std::string origin =
      "num_key_value_heads=4 / --tp 2, hidden_size=512 / num_attention_heads=8, torch_dtype=bfloat16";
  CHECK_THAT(user.kjit("prewarm --model c.json --tp 2 --dry-run").out,
             mentions("store_cache row_bytes=256\n") && mentions("from " + origin + "\n"));
  const Json report = user.json("prewarm --model c.json --tp 2 --dry-run");
  CHECK(element_with(report.at("kernels"), "kernel", "store_cache").at("from") == origin);
  CHECK(user.entries().empty());
}

TEST_CASE("flags supply what a config lacks") {
  const User user;
  write_file(user.home() / "c.json", "{}");
  CHECK_THAT(text_of(user.json("prewarm --model c.json", 2).at("error")), mentions("c.json: head_dim is missing"));
  CHECK_THAT(user.kjit("prewarm --model c.json --head-dim 064 --kv-heads 3 --rope-dim 32 --index-dim 16 --norm none "
                       "--neox False --dtype torch.bfloat16 --dry-run")
                 .out,
             mentions("row_bytes=384\n") && mentions("head_dim=64 rope_dim=32 is_neox=false norm=none\n") &&
                 mentions("head_bytes=32\n"));
  CHECK_THAT(text_of(user.json("prewarm --model c.json --kv-dtype fp8", 2).at("error")), mentions("--kv-dtype: 'fp8'"));
  CHECK_THAT(text_of(user.json("prewarm --tp 2", 2).at("error")), mentions("--model"));
}

TEST_CASE("a selection with nothing in it does not become the common set") {
  const User user;
  write_file(user.home() / "empty", "");
  const Json report = user.json("prewarm --manifest empty");
  CHECK(report.at("kernels").empty());
  CHECK_THAT(report.at("notes").dump(), mentions("empty lists no specialization"));
}

TEST_CASE("a plan's notes reach the user") {
  const User user;
  write_file(user.home() / "c.json", R"({"kv_lora_rank": 500, "qk_rope_head_dim": 64})");
  const std::string notes = user.kjit("prewarm --model c.json --dry-run").err;
  CHECK_THAT(notes, mentions("kjit note: ") && mentions("nope_bytes=1000"));
}

TEST_CASE("KJIT_RECORD writes what --manifest replays for another arch") {
  User user;
  user.set("KJIT_RECORD", "run.manifest");
  CHECK(user.kjit("can-use store_cache row_bytes=64").out == "yes\n");
  const Json kernels = user.json("prewarm --manifest run.manifest --arch 80").at("kernels");
  REQUIRE(kernels.size() == 1);
  CHECK(kernels[0].at("status") == "compiled");
  CHECK(kernels[0].at("params") == Json{{"row_bytes", 64}, {"v_row_bytes", 64}, {"pdl", false}});
}

TEST_CASE("a manifest's line that a kernel refuses is named, and the rest are built") {
  const User user;
  write_file(user.home() / "m", "store_cache row_bytes=8\nstore_cache row_bytes=6\n");
  const Finished finished = user.kjit("prewarm --manifest m");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, mentions("m:2: store_cache: row_bytes=6"));
  CHECK(user.entries().size() == 1);
}

TEST_CASE("a template of one's own is prewarmed from flags") {
  const User user;
  write_file(user.home() / "k.cuh", "template <int, class T> __global__ void k(T*) {}");
  const std::string flags = " --file k.cuh --entry 'k<{n}, {t}>' --param n:integer --param t:dtype";
  CHECK(user.json("prewarm" + flags + " k n=1,2 t=fp32").at("compiled") == 2);
  CHECK_THAT(text_of(user.json("prewarm k 'n=1>;' t=fp32" + flags, 2).at("error")), mentions("is not an integer"));
  CHECK_THAT(text_of(user.json("prewarm" + flags, 2).at("error")), mentions("need its name"));
}

TEST_CASE("can-use and inspect take a template of one's own, and inspect names the edit that made it compile again") {
  const User user;
  const std::string request = " k n=1 --file k.cuh --entry 'k<{n}>' --param n:integer";
  write_file(user.home() / "k.cuh", "template <int> __global__ void k() {}");
  CHECK(user.json("can-use" + request).at("supported") == true);
  CHECK(user.json("inspect" + request).at("cached") == true);
  write_file(user.home() / "k.cuh", "template <int> __global__ void k(int*) {}");
  CHECK_THAT(text_of(user.json("inspect" + request).at("differences").at(0)), mentions("k.cuh changed"));
}

}  // namespace kjit::testing
