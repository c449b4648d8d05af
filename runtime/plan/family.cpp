#include "plan/family.hpp"

#include <algorithm>
#include <array>

#include "base/strings.hpp"

namespace kjit {
namespace {

/// The first match counts, so a name comes before those that it starts with.
constexpr auto kFamilies = std::to_array<Family>({
    {.prefixes = "mamba falconmamba rwkv xlstm", .attention = Attention::kNone},
    {.prefixes = "deepseekv2 deepseekv3 deepseekv4 ernie55 kimik kimilinear minicpm3 longcat glm4moelite glmmoedsa "
                 "glm5next mistral4 mistrallarge hyv4",
     .attention = Attention::kLatent},
    {.prefixes = "minimaxm3sparse", .norms = "gemma rms", .attention = Attention::kSparse},

    {.prefixes = "gpt2 gptbigcode opt bloom mpt whisper bert roberta xlmroberta nemotronh",
     .pairing = Pairing::kNoRope},
    {.prefixes = "inkling", .norms = "rms", .pairing = Pairing::kNoRope},

    {.prefixes = "gemma3n gemma4 diffusiongemma embeddinggemma2", .norms = "rms"},
    {.prefixes = "qwen3next qwen35 qwen4 interns2 gemma3 step3p step5", .norms = "gemma"},
    {.prefixes = "minimaxm3", .norms = "gemma rms"},
    {.prefixes = "qwen3 afmoe apertus beam exaone4 exaonemoe falconh1 flint iquestq1 laguna lfm mellum sdar",
     .norms = "rms"},
    {.prefixes = "minicpm", .norms = "rms none"},
    {.prefixes = "llama4 llada2", .norms = "rms", .may_norm = true},
    {.prefixes = "glm4moe glm4vmoe bailing hunyuan hyv3", .may_norm = true},

    {.prefixes = "glm chatglm", .may_norm = true, .pairing = Pairing::kNeighbours},
    {.prefixes = "cohere ernie45 paddleocrvl gptj", .pairing = Pairing::kNeighbours},

    {.prefixes = "llama llava mllama mistral ministral mixtral qwenlm qwen2 gemma gptoss gptneox phi granite olmo "
                 "minimaxm2 mimo arcee baichuan dbrx decilm deepseek exaone grok internlm modernbert orion persimmon "
                 "solarfor stablelm starcoder2 step3 xverse zaya"},
});

constexpr Family kUnknown{.prefixes = {}, .norms = "rms gemma none", .pairing = Pairing::kEither};

constexpr Family diffusion(std::string_view prefixes, Pairing pairing) {
  return {.prefixes = prefixes, .norms = "rms", .pairing = pairing, .attention = Attention::kUncached};
}

constexpr auto kDiffusionFamilies = std::to_array<Family>({
    diffusion("cosmos ernieimage glmimage hunyuanimage3 minimaxh3", Pairing::kNeox),
    diffusion("flux hunyuanvideo joy krea lladaimage longcatimage qwenimage wan zimage", Pairing::kNeighbours),
});

std::optional<Sourced<Family>> find_family(std::span<const Family> families, const Field& field) {
  const Sourced<std::string> name = field.word();
  const std::string plain = plain_name(name.value);
  const auto found =
      std::ranges::find_if(families, [&](const Family& f) { return starts_with_any(plain, f.prefixes); });
  if (found == families.end()) return std::nullopt;
  return Sourced<Family>{*found, name.from};
}

}  // namespace

Sourced<Family> family_of(std::span<const Field> sections) {
  // Diffusers names a class. Its UNets and autoencoders have no attention that an op here serves.
  if (const std::optional<Field> field = sections.back()["_class_name"]) {
    const auto [name, from] = field->word();
    if (lowercase(name).find("transformer") != std::string::npos || name.find("DiT") != std::string::npos) {
      return find_family(kDiffusionFamilies, *field).value_or(Sourced<Family>{diffusion({}, Pairing::kEither), from});
    }
  }
  std::string first_name;
  for (const Field& section : sections) {
    for (const std::string_view key : {"architectures", "model_type"}) {
      for (const Field& name : section.elements_of(key)) {
        if (auto family = find_family(kFamilies, name)) return *std::move(family);
        if (first_name.empty()) first_name = name.word().from;
      }
    }
  }
  return {kUnknown, first_name.empty() ? "no architectures" : first_name};
}

std::string plain_name(std::string_view name) {
  std::string plain = lowercase(name);
  std::erase_if(plain, [](char letter) { return letter == '_' || letter == '-' || letter == '.'; });
  return plain;
}

bool starts_with_any(std::string_view plain, std::string_view prefixes) {
  return std::ranges::any_of(split(prefixes, " "), [&](std::string_view prefix) { return plain.starts_with(prefix); });
}

}  // namespace kjit
