// Seeded properties of both readers. tests/fuzz/ tries the same checks without end.

#include <random>

#include "fuzz/plan_checks.hpp"
#include "plan/plans.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

constexpr int kRounds = 3000;

/// The standard's distributions differ between libraries; the engine doesn't.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  std::string pick(std::initializer_list<const char*> choices) { return choices.begin()[below(choices.size())]; }

  /// Anything but NUL, and often what quoting must get right.
  std::string text() {
    std::string bytes = "x";
    for (std::size_t left = below(12); left > 0; --left) {
      bytes += below(2) == 0 ? std::string(1, static_cast<char>(1 + below(122)))
                             : pick({"'", "\"", "\\", "\n", "\r", " #", "=", "\xC2\xA0", "\xEF\xBB\xBF", "\xFF"});
    }
    return bytes;
  }

  std::string mutated(std::string bytes) {
    for (std::size_t left = 1 + below(3); left > 0; --left) {
      const std::string piece = below(2) == 0 ? bytes.substr(below(bytes.size()), below(12))
                                              : std::string(below(2), static_cast<char>(below(256)));
      const std::size_t at = below(bytes.size());
      bytes.replace(at, below(4), piece);
    }
    return bytes;
  }

 private:
  std::mt19937 engine_;
};

void check_mutations(const std::string& sample, bool (*check_reader)(std::string_view)) {
  REQUIRE(check_reader(sample));
  Dice dice(1);
  int taken = 0;
  for (int round = 0; round < kRounds; ++round) {
    const std::string bytes = dice.mutated(sample);
    INFO(bytes);
    REQUIRE_NOTHROW(taken += check_reader(bytes) ? 1 : 0);
  }
  // Both outcomes are common, or the checks proved little.
  CHECK(taken > kRounds / 20);
  CHECK(taken < kRounds - kRounds / 20);
}

}  // namespace

TEST_CASE("a damaged manifest is read soundly or refused by name") {
  check_mutations(read_file(build_directory() / "tests/format-1.manifest"), check_manifest_reader);
}

TEST_CASE("a damaged config is read soundly or refused by name") {
  check_mutations(R"({"architectures": ["MiniMaxM3SparseForCausalLM"], "dtype": "bfloat16", /* note */ "cap": Infinity,
      "text_config": {"hidden_size": 1024, "num_attention_heads": 8, "num_key_value_heads": 2, "swa_head_dim": 64,
      "rope_parameters": {"partial_rotary_factor": 0.5}, "index_topk": 512, "multi_query": False,
      "sparse_attention_config": {"sparse_index_dim": 128},}})",
                  check_config_reader);
}

TEST_CASE("any text in a declaration comes back from a manifest") {
  Dice dice(2);
  for (int round = 0; round < kRounds; ++round) {
    const Template kernel({.name = dice.pick({"k", "template", "store_cache"}),
                           .source = dice.text(),
                           .entries = {dice.text(), dice.text()},
                           .params = {integer("n"), choice("word", {"true", "auto"}), pdl()},
                           .defines = {"D=" + dice.text()},
                           .include_dirs = {"/" + dice.text()},
                           .options = {dice.pick({"", "--entry"}), dice.text()}});
    REQUIRE_NOTHROW(check_recorded(kernel(round - 5, round % 2 == 0 ? "true" : "auto")));
  }
}

TEST_CASE("a row's bytes follow from the shape, however the config spells it") {
  Dice dice(3);
  for (int round = 0; round < kRounds; ++round) {
    const std::size_t dim = 8 * (1 + dice.below(32));
    const std::size_t heads = std::size_t{1} << dice.below(6);
    const std::size_t tp = std::size_t{1} << dice.below(5);
    const bool is_fp8 = dice.below(2) == 0;
    const auto member = [&](const std::string& name, std::size_t value) {
      const std::string spelled = replaced(dice.pick({"N", "N.0", "\"N\"", "N0e-1"}), "N", std::to_string(value));
      return ("\"" + name + "\":").append(spelled) + "," +
             dice.pick({"", " ", "\r\n", "// \"}\n", "/* { */", "\"x\": NaN,"});
    };
    std::string config = member(dice.pick({"n_head_kv", "num_key_value_heads", "num_attention_groups"}), heads);
    config += member("num_attention_heads", 32);
    config += dice.below(2) == 0 ? member("head_dim", dim) : member("hidden_size", 32 * dim);
    config = replaced(dice.pick({"{@}", "\xEF\xBB\xBF{@}", R"({"llm_config": {@}})"}), "@", config);

    INFO(config);
    const Plan plan =
        read_model(config, "c", {.tp = static_cast<std::int64_t>(tp), .kv_dtype = is_fp8 ? fp8_e5m2 : fp16});
    const std::size_t bytes = (heads + tp - 1) / tp * dim * (is_fp8 ? 1 : 2);
    REQUIRE(texts_of(plan, "store_cache") == Texts{"store_cache row_bytes=" + std::to_string(bytes)});
  }
}

}  // namespace kjit::testing
