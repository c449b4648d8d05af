#include "plan/class_defaults.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/strings.hpp"
#include "plan/family.hpp"

namespace kjit {
namespace {

// Types, hidden size, heads, KV heads, head dim, rotary factor, global head dim, top-k.
constexpr auto kClasses = std::to_array<ClassDefaults>({
    {"llama llava llavanext", 4096, 32},
    {"llama4", 5120, 40, 8, 128},
    {"mistral mixtral ministral mllama phimoe falconh1 jamba minimax minicpmsala", 4096, 32, 8},
    {"ministral3 nemotronh nemotronlabsdiffusion", 4096, 32, 8, 128},

    {"gemma", 3072, 16, 16, 256},
    {"gemma2 gemma3 vaultgemma", 2304, 8, 4, 256},
    {"gemma3n", 2048, 8, 2, 256},
    {"gemma4 gemma4unified diffusiongemma", 2304, 8, 4, 256, 1, 512},

    {"qwen2 qwen2audio exaone4 exaonemoe", 4096, 32, 32},
    {"qwen2moe qwen3vlmoe", 2048, 16, 16},
    {"qwen2vl qwen25vl", 8192, 64, 8},
    {"qwen25omni", 3584, 28, 4},
    {"qwen3 qwen3vl", 4096, 32, 32, 128},
    {"qwen3moe", 2048, 32, 4},
    {"qwen3omnimoe", 2048, 28, 4},
    {"qwen3next qwen35 qwen35moe qwen4exp interns2mobius", 2048, 16, 2, 256, 0.25},

    {"chatglm", 4096, 32, 0, 0, 0.5},
    {"glm glm4", 4096, 32, 2, 128, 0.5},
    {"glm4v", 4096, 32, 2, 0, 0.5},
    {"glm4moe glm4vmoe", 4096, 96, 8, 0, 0.5},
    {"glmimage", 4096, 32, 2},
    {"glmocr", 1024, 16, 8, 0, 0.5},
    {"glmmoedsa hyv4 hyv4flash", 0, 0, 0, 0, 1, 0, 2048},

    {"beam", 5120, 48, 8, 128},
    {"cohere cohere2", 8192, 64},
    {"cohere2moe", 8192, 64, 0, 128},
    {"cosmos3edge", 2048, 16, 8, 128},
    {"deepseekv4", 0, 0, 0, 0, 1, 0, 512},
    {"ergo", 2048, 16, 16, 128},
    {"ernie45 paddleocrvl", 1024, 16, 2, 128},
    {"ernie45moe ernie45vlmoe", 2560, 20, 4},
    {"falcon gptbigcode", 0, 0, 1},
    {"flint", 2048, 32, 4, 128},
    {"gptneox", 6144, 64, 0, 0, 0.25},
    {"gptoss", 2880, 64, 8, 64},
    {"graniteswa", 2560, 20, 4},
    {"grok1 hrm", 0, 0, 0, 128},
    {"hyv3 solaropen", 4096, 64, 8, 128},
    {"inkling2", 4608, 48, 8, 128},
    {"internlm2", 4096, 32},
    {"iquestq1 iquestq1mtp", 3072, 48, 8, 128, 0.25},
    {"laguna", 2048, 48, 8, 128},
    {"lfm2", 2560, 32, 8},
    {"lfm2moe granitemoehybrid", 2048, 32, 8},
    {"mellum", 2304, 32, 4, 128},
    {"minimaxm2", 3072, 48, 8, 128},
    {"minimaxm3vl", 6144, 64, 4, 128},
    {"nemotron bamba recurrentgemma", 0, 0, 0, 0, 0.5},
    {"opt", 768, 12},
    {"persimmon", 4096, 64, 0, 0, 0.5},
    {"phi", 2048, 32, 0, 0, 0.5},
    {"phi4multimodal", 3072, 32, 8},
    {"seedoss", 4096, 80, 8, 128},
    {"smollm3", 2048, 16, 4},
    {"spark25", 2048, 8, 2, 256},
    {"stablelm", 2560, 32, 32, 0, 0.25},
    {"starcoder2", 3072, 24, 2},
    {"step3", 7168, 64, 1, 256},
    {"step3p5", 4096, 64, 8, 128},
    {"step5", 4096, 64, 4, 192},
    {"zaya", 2048, 8, 2, 128, 0.5},
});

/// "qwen3vl" for "qwen3_vl_text" and for "Qwen3VLForConditionalGeneration".
std::string type_of(std::string_view name) {
  std::string type = plain_name(name.substr(0, name.find("For")));
  for (const std::string_view suffix : {"model", "text"}) {
    if (type.ends_with(suffix)) type.resize(type.size() - suffix.size());
  }
  return type;
}

}  // namespace

Sourced<ClassDefaults> class_defaults_of(std::span<const Field> sections) {
  for (const Field& section : sections) {
    bool is_named = false;
    for (const std::string_view key : {"model_type", "architectures"}) {
      for (const Field& name : section.elements_of(key)) {
        is_named = true;
        const std::string type = type_of(name.word().value);
        for (const ClassDefaults& row : kClasses) {
          if (std::ranges::count(split(row.types, " "), type) != 0) return {row, name.word().from};
        }
      }
    }
    if (is_named) break;
  }
  return {};
}

}  // namespace kjit
