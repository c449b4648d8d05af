#include "plan/model_config.hpp"

#include <utility>

#include "base/format.hpp"

namespace kjit {
namespace {

Sourced<std::string> architecture_of(const Field& root) {
  const std::vector<Field> names = root.elements_of("architectures");
  if (names.empty()) return {"", "no architectures"};
  const auto [name, from] = names.front().word();
  return {plain_name(name), from};
}

std::vector<Field> sections_of(const Field& root) {
  std::vector<Field> sections{root};
  // The original LLaVA keeps its sizes at the root, beside a text_config that nothing reads.
  const std::string architecture = architecture_of(root).value;
  if (architecture.starts_with("llava") && architecture.ends_with("forcausallm")) return sections;

  while (auto inner = sections.back().first_of(
             {"thinker_config", "llm_config", "language_config", "text_config", "transformer_layer_config"})) {
    sections.push_back(*std::move(inner));
  }
  std::ranges::reverse(sections);
  return sections;
}

}  // namespace

ModelConfig::ModelConfig(const JsonValue& json, ModelOptions options)
    : options_(std::move(options)),
      sections_(sections_of(Field(json))),
      family_(family_of(sections_)),
      defaults_(class_defaults_of(sections_)) {}

std::optional<Field> ModelConfig::inherited(Field::Names names) const {
  for (const Field& section : sections_) {
    if (std::optional<Field> field = section.first_of(names)) return field;
  }
  return std::nullopt;
}

std::optional<Sourced<bool>> ModelConfig::flag(Field::Names names) const {
  const std::optional<Field> field = text_model().first_of(names);
  return field ? std::optional(field->flag()) : std::nullopt;
}

std::optional<Count> ModelConfig::by_default(std::string_view field, std::int64_t value) const {
  if (value == 0 || text_model().has_key(field)) return std::nullopt;
  return Count{value, default_source(text("{}={}", field, value))};
}

std::string ModelConfig::default_source(std::string_view assignment) const {
  return text("{} by default for {}", assignment, defaults_.from);
}

Sourced<std::string> ModelConfig::architecture() const { return architecture_of(root()); }

Sourced<Attention> ModelConfig::attention() const {
  const Attention usual = family_.value.attention;
  if (usual == Attention::kUncached) return {usual, family_.from};
  // DeepSeek's small vision models and Hunyuan carry the fields of latent attention without using them.
  if (const auto used = flag({"use_mla"}); used && !used->value) return {Attention::kPaged, used->from};
  if (const std::optional<Field> rank = inherited({"kv_lora_rank"}); rank && !rank->is_zero()) {
    return {Attention::kLatent, rank->word().from};
  }
  return {usual, family_.from};
}

Sourced<bool> ModelConfig::generates() const {
  if (family_.value.attention == Attention::kUncached) return {false, family_.from};
  const auto [name, from] = architecture();
  bool pools = starts_with_any(name, "bert roberta xlmroberta modernbertmodel clip contriever");
  for (const std::string_view task : {"sequenceclassification", "reward", "maskedlm", "embedding"}) {
    pools = pools || name.find(task) != std::string::npos;
  }
  return {!pools, from};
}

std::optional<Count> ModelConfig::topk() const {
  if (const std::optional<Field> field = inherited({"index_topk"})) return field->count();
  // Kimi K3.1 and Step 5 keep it in a section. MiniCPM has one like Step's, for a top-k of its own.
  const bool is_step = architecture().value.starts_with("step5");
  const std::optional<Field> section = inherited({is_step ? "sparse_config" : "dsa_config"});
  if (section && section->is_object()) {
    if (const std::optional<Field> field = (*section)[is_step ? "topk" : "index_topk"]) return field->count();
  }
  return by_default("index_topk", defaults().topk);
}

Count from_flag(std::string_view flag, std::int64_t value) { return {value, text("{} {}", flag, value)}; }

void check_choices(std::size_t count, std::string_view what) {
  constexpr std::size_t kMaxChoices = 32;
  if (count > kMaxChoices) fail(ErrorKind::kInvalidArgument, "the config has more than {} {}", kMaxChoices, what);
}

}  // namespace kjit
