// The sizes and the number of a model's heads, for each kind of layer.

#include <utility>

#include "base/format.hpp"
#include "plan/model_config.hpp"

namespace kjit {
namespace {

/// The first of the fields that is there. Some configs write 0 for a size that they don't use.
std::optional<Count> size_in(const Field& section, Field::Names names) {
  const std::optional<Field> field = section.first_of(names);
  return field && !field->is_zero() ? std::optional(field->count()) : std::nullopt;
}

/// Only a nested model is ever saved without its main sizes. At the root, their absence is a mistake.
std::optional<Count> nested_default(const ModelConfig& config, std::string_view field, std::int64_t value) {
  return config.sections().size() > 1 ? config.by_default(field, value) : std::nullopt;
}

std::optional<Count> hidden_size(const ModelConfig& config) {
  const auto stated =
      size_in(config.text_model(), {"hidden_size", "n_embd", "n_embed", "d_model", "dim", "embed_dim", "emb_dim"});
  return stated ? stated : nested_default(config, "hidden_size", config.defaults().hidden_size);
}

std::optional<Count> query_heads(const ModelConfig& config) {
  const auto stated =
      size_in(config.text_model(), {"num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads",
                                    "decoder_attention_heads", "encoder_attention_heads"});
  return stated ? stated : nested_default(config, "num_attention_heads", config.defaults().heads);
}

Count quotient(const Count& whole, const Count& parts, std::string_view missing, std::string_view flag) {
  if (whole.value % parts.value != 0) {
    fail(ErrorKind::kInvalidArgument, "{} is missing, and {} does not divide by {}; give {}", missing, whole.from,
         parts.from, flag);
  }
  return {whole.value / parts.value, text("{} / {}", whole.from, parts.from)};
}

std::optional<Count> find_head_dim(const ModelConfig& config) {
  if (const auto given = config.options().head_dim) return from_flag("--head-dim", *given);
  if (auto stated = size_in(config.text_model(), {"head_dim", "attention_head_dim", "kv_channels", "d_kv"})) {
    return stated;
  }
  if (auto usual = config.by_default("head_dim", config.defaults().head_dim)) return usual;
  const std::optional<Count> hidden = hidden_size(config);
  const std::optional<Count> heads = query_heads(config);
  if (!hidden || !heads) return std::nullopt;
  // A class whose own sizes leave a remainder rounds down. In any other, a remainder is a mistake.
  if (const ClassDefaults& usual = config.defaults(); usual.heads != 0 && usual.hidden_size % usual.heads != 0) {
    return Count{hidden->value / heads->value, text("{} / {}", hidden->from, heads->from)};
  }
  return quotient(*hidden, *heads, config.text_model().path_of("head_dim"), "--head-dim");
}

std::string no_head_dim(const ModelConfig& config) {
  const Field& model = config.text_model();
  const bool is_diffusion = config.family().value.attention == Attention::kUncached;
  return text("{} is missing, and so is {}: give --head-dim",
              model.path_of(is_diffusion ? "attention_head_dim" : "head_dim"),
              model.path_of(hidden_size(config) ? "num_attention_heads" : "hidden_size"));
}

/// Nemotron-NAS gives each block its own number of query heads for a KV head.
std::vector<Count> block_kv_heads(const ModelConfig& config) {
  std::vector<Count> counts;
  const std::vector<Field> blocks = config.text_model().elements_of("block_configs");
  const std::optional<Count> heads = blocks.empty() ? std::nullopt : query_heads(config);
  for (const Field& block : blocks) {
    const std::optional<Field> attention = block["attention"];
    const std::optional<Count> group = attention ? size_in(*attention, {"n_heads_in_group"}) : std::nullopt;
    if (heads && group) {
      add_distinct(counts, quotient(*heads, *group, config.text_model().path_of("num_key_value_heads"), "--kv-heads"));
    }
  }
  return counts;
}

/// Over all ranks. Empty if the config doesn't tell.
std::vector<Count> kv_heads(const ModelConfig& config) {
  if (const auto given = config.options().kv_heads) return {from_flag("--kv-heads", *given)};
  const auto multi_query = config.flag({"multi_query"});
  const auto new_falcon = config.flag({"new_decoder_architecture"});
  const bool ignores_multi_query = new_falcon && new_falcon->value;
  if (multi_query && multi_query->value && !ignores_multi_query) return {{1, multi_query->from}};
  if (std::vector<Count> counts = block_kv_heads(config); !counts.empty()) return counts;

  const Field& model = config.text_model();
  if (const std::optional<Field> attention = model["attn_config"]) {
    if (const auto stated = size_in(*attention, {"kv_n_heads"})) return {*stated};
  }
  if (const auto stated = size_in(model, {"n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num",
                                          "num_attention_groups", "num_query_groups", "n_kv_heads"})) {
    return {*stated};
  }
  const std::optional<Count> heads = query_heads(config);
  const std::optional<Count> usual = config.by_default("num_key_value_heads", config.defaults().kv_heads);
  if (usual && !multi_query && !ignores_multi_query && (!heads || heads->value % usual->value == 0)) return {*usual};
  if (heads) return {*heads};
  return {};
}

Count per_rank(const Count& heads, std::int64_t tp) {
  if (heads.value % tp != 0 && tp % heads.value != 0) {
    fail(ErrorKind::kInvalidArgument, "{} can't be spread over --tp {}: one must divide the other", heads.from, tp);
  }
  return {std::max<std::int64_t>(1, heads.value / tp), tp == 1 ? heads.from : text("{} / --tp {}", heads.from, tp)};
}

/// What one kind of layer has in place of the model's own sizes.
struct Variant {
  std::optional<Count> head_dim{};
  std::optional<Count> heads{};
  std::optional<Count> v_head_dim{};
};

std::vector<Variant> variants_of(const ModelConfig& config) {
  const Field& model = config.text_model();
  std::vector<Variant> variants{{size_in(model, {"swa_head_dim"}), size_in(model, {"swa_num_key_value_heads"}),
                                 size_in(model, {"swa_v_head_dim"})}};

  // Step 3.5's sliding layers, and any layer of transformers 5.
  std::vector<Field> overrides = model.elements_of("per_layer_config");
  if (std::optional<Field> other = model["attention_other_setting"]) overrides.push_back(*std::move(other));
  for (const Field& layer : overrides) {
    if (!layer.is_object()) continue;
    variants.push_back({size_in(layer, {"head_dim"}), size_in(layer, {"num_key_value_heads", "num_attention_groups"}),
                        size_in(layer, {"v_head_dim"})});
  }

  // Gemma 4's full-attention layers have their own number of heads only where K doubles as V.
  std::optional<Count> global_dim = size_in(model, {"global_head_dim"});
  if (!global_dim && overrides.empty()) {
    global_dim = config.by_default("global_head_dim", config.defaults().global_head_dim);
  }
  const std::optional<Sourced<bool>> k_is_v = config.flag({"attention_k_eq_v"});
  if (!k_is_v || k_is_v->value) variants.push_back({global_dim, size_in(model, {"num_global_key_value_heads"})});
  if (!k_is_v || !k_is_v->value || !model["num_global_key_value_heads"]) variants.push_back({global_dim});

  std::erase_if(variants, [](const Variant& kind) { return !kind.head_dim && !kind.heads && !kind.v_head_dim; });
  return variants;
}

}  // namespace

Count head_dim_of(const ModelConfig& config) {
  if (std::optional<Count> found = find_head_dim(config)) return *std::move(found);
  throw Error(ErrorKind::kInvalidArgument, no_head_dim(config));
}

std::vector<Pool> pools_of(const ModelConfig& config) {
  const Field& model = config.text_model();
  const std::vector<Count> counts = kv_heads(config);
  if (counts.empty()) {
    fail(ErrorKind::kInvalidArgument, "{}{} is missing, and so is {}: give --kv-heads",
         find_head_dim(config) ? "" : no_head_dim(config) + "; ", model.path_of("num_key_value_heads"),
         model.path_of("num_attention_heads"));
  }
  const Count head_dim = head_dim_of(config);
  const Count v_head_dim = size_in(model, {"v_head_dim"}).value_or(head_dim);

  std::vector<Pool> pools;
  const auto add = [&](const Count& dim, const Count& v_dim, const Count& heads) {
    Pool pool{dim, v_dim, per_rank(heads, config.options().tp)};
    const bool is_new = std::ranges::none_of(pools, [&](const Pool& other) {
      return other.head_dim.value == dim.value && other.v_head_dim.value == v_dim.value &&
             other.rank_heads.value == pool.rank_heads.value;
    });
    if (is_new) pools.push_back(std::move(pool));
    check_choices(pools.size(), "shapes of attention");
  };
  for (const Count& heads : counts) add(head_dim, v_head_dim, heads);
  for (const auto& [dim, heads, v_dim] : variants_of(config)) {
    add(dim.value_or(head_dim), v_dim.value_or(dim.value_or(v_head_dim)), heads.value_or(counts.front()));
  }
  return pools;
}

std::optional<Count> index_dim_of(const ModelConfig& config) {
  if (const auto given = config.options().index_dim) return from_flag("--index-dim", *given);
  const std::optional<Field> sparse = config.inherited({"sparse_attention_config"});
  if (const std::optional<Field> field = sparse ? (*sparse)["sparse_index_dim"] : std::nullopt) return field->count();
  if (config.family().value.attention != Attention::kSparse) return std::nullopt;
  fail(ErrorKind::kInvalidArgument, "{} is missing: give --index-dim",
       config.text_model().path_of("sparse_attention_config.sparse_index_dim"));
}

}  // namespace kjit
