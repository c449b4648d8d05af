// What lies outside ordinary attention: experts, latent rows, groups of fp8 activations, and shared indexers.

#include "base/format.hpp"
#include "plan/model_config.hpp"

namespace kjit {
namespace {

/// Dense models carry these fields too, as 0, -1 or null. Some give a list, with a number for each layer or modality.
std::optional<Count> first_count(const std::optional<Field>& field) {
  for (const Field& element : field ? field->elements() : std::vector<Field>()) {
    try {
      return element.count();
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<ops::Model::Experts> experts_of(const ModelConfig& config) {
  const std::optional<Count> count = first_count(config.inherited(
      {"n_routed_experts", "num_routed_experts", "num_local_experts", "moe_num_experts", "num_experts"}));
  if (!count || count->value == 1) return std::nullopt;
  return {{*count, first_count(config.inherited({"num_experts_per_tok", "num_experts_per_token", "experts_per_token",
                                                 "top_k_experts", "moe_top_k", "moe_topk", "moe_k"}))}};
}

std::optional<ops::Model::Latent> latent_of(const ModelConfig& config, const Sourced<DType>& kv_dtype) {
  const std::optional<Count> rank = first_count(config.inherited({"kv_lora_rank"}));
  const std::optional<Count> rope_dim = first_count(config.inherited({"qk_rope_head_dim"}));
  if (!rank || !rope_dim) return std::nullopt;
  return {{*rank, *rope_dim, kv_dtype}};
}

std::optional<Count> fp8_group_of(const ModelConfig& config) {
  const std::optional<Field> quantization = config.inherited({"quantization_config"});
  if (!quantization || !quantization->is_object()) return std::nullopt;
  const std::vector<Field> block = quantization->elements_of("weight_block_size");
  return block.size() == 2 ? first_count(block.back()) : std::nullopt;
}

Sourced<bool> shares_index(const ModelConfig& config) {
  const std::optional<Field> layers = config.inherited({"index_source_layer_ids"});
  if (layers && !layers->elements().empty()) return {true, layers->path()};
  const std::optional<Field> type = config.inherited({"model_type"});
  if (!type) return {};
  const auto [name, from] = type->word();
  return {name.starts_with("deepseek_v41"), from};
}

}  // namespace kjit
