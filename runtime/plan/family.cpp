#include "plan/family.hpp"

#include <algorithm>
#include <array>

#include "base/strings.hpp"

namespace kjit {
namespace {

/// The first match counts, so a name comes before those that it starts with.
constexpr auto kFamilies = std::to_array<Family>({
    {.prefix = "qwen3next", .norm = "gemma"},
    {.prefix = "qwen35", .norm = "gemma"},
    {.prefix = "qwen3", .norm = "rms"},
    {.prefix = "qwen2", .norm = "none"},
    {.prefix = "gemma3n", .is_gemma = true},
    {.prefix = "gemma3", .norm = "gemma", .is_gemma = true, .head_dim = 256, .kv_heads = 4},
    {.prefix = "gemma", .is_gemma = true},
    {.prefix = "minimaxm3sparse", .norm = "gemma", .attention = Attention::kSparse},
    {.prefix = "minimaxm3", .norm = "gemma"},
    {.prefix = "llama4"},
    {.prefix = "llama", .norm = "none"},
    {.prefix = "mistral", .norm = "none"},
    {.prefix = "mixtral", .norm = "none"},
    {.prefix = "glm4moe", .is_glm = true},
    {.prefix = "glm4vmoe", .is_glm = true},
    {.prefix = "glmmoe", .is_glm = true},
    {.prefix = "glm", .neox = false, .is_glm = true},
    {.prefix = "chatglm", .neox = false, .is_glm = true},
    {.prefix = "deepseekv4", .attention = Attention::kLatent},
});

constexpr Family kDiffusion{.prefix = {}, .norm = "rms", .attention = Attention::kUncached, .neox = false};

std::optional<Sourced<Family>> known_family(const Field& field) {
  const auto [name, from] = field.word();
  std::string plain = lowercase(name);
  std::erase(plain, '_');
  const auto* found = std::ranges::find_if(kFamilies, [&](const Family& row) { return plain.starts_with(row.prefix); });
  if (found == kFamilies.end()) return std::nullopt;
  return Sourced<Family>{*found, from};
}

}  // namespace

Sourced<Family> family_of(std::span<const Field> sections) {
  for (const Field& section : sections) {
    for (const std::string_view name : {"architectures", "model_type"}) {
      const std::optional<Field> names = section[name];
      if (!names) continue;
      for (const Field& element : names->elements()) {
        if (auto family = known_family(element)) return *std::move(family);
      }
    }
  }
  // Diffusers names a class instead. Its UNets mean something else by `attention_head_dim`.
  if (const std::optional<Field> name = sections.back()["_class_name"]) {
    if (lowercase(name->word().value).find("transformer") != std::string::npos) return {kDiffusion, name->word().from};
  }
  return {};
}

}  // namespace kjit
