// What happens to q and k before attention: the QK norm, and RoPE's width and pairing.

#include "base/format.hpp"
#include "base/strings.hpp"
#include "plan/model_config.hpp"

namespace kjit {
namespace {

using Norms = Sourced<std::vector<std::string>>;

Norms norms_of(const ModelConfig& config) {
  if (const auto& given = config.options().norm) return {{*given}, "--norm " + *given};
  const auto& [family, from] = config.family();
  const std::vector<std::string_view> words = split(family.norms, " ");
  Norms norms{{words.begin(), words.end()}, from};
  if (const auto used = family.may_norm ? config.flag({"use_qk_norm", "qk_norm"}) : std::nullopt) {
    norms = {{used->value ? "rms" : "none"}, used->from};
  }
  if (family.prefixes.empty() || norms.value.front() == "none") return norms;
  const auto is_gemma = config.flag({"use_gemma_norm"});
  return is_gemma ? Norms{{is_gemma->value ? "gemma" : "rms"}, is_gemma->from} : norms;
}

std::vector<Sourced<bool>> pairings_of(const ModelConfig& config, Pairing usual, const std::string& from) {
  if (const auto given = config.options().neox) return {{*given, text("--neox {}", *given)}};
  std::vector<Sourced<bool>> pairings{{usual != Pairing::kNeighbours, from}};
  if (usual == Pairing::kEither) pairings.push_back({false, from});
  // Only some families' code reads it.
  if (const auto stated = config.flag({"rope_is_neox_style", "is_neox_style"})) add_distinct(pairings, *stated);
  return pairings;
}

std::optional<Field> rope_parameters(const Field& model) {
  std::optional<Field> parameters = model.first_of({"rope_parameters", "rope_scaling"});
  return parameters && parameters->is_object() ? parameters : std::nullopt;
}

/// Every share of a head that the config says is rotated. Families differ in which spelling they read.
std::vector<Sourced<double>> rotary_factors(const ModelConfig& config) {
  constexpr std::string_view kFactor = "partial_rotary_factor";
  const Field& model = config.text_model();
  std::vector<Sourced<double>> factors;
  const auto add = [&](const Sourced<double>& factor) {
    add_distinct(factors, factor);
    check_choices(factors.size(), "rotary factors");
  };

  for (const std::string_view name : {"partial_rotary_factor", "partial_rotary_factors", "rope_pct", "rotary_pct",
                                      "rotary_percent", "rotary_emb_fraction"}) {
    for (const Field& field : model.elements_of(name)) add(field.fraction());
  }
  if (const auto half = config.flag({"rope_rotate_half_dims"}); half && half->value) add({0.5, half->from});

  // The parameters are either the whole model's, or an object for each kind of layer.
  std::vector<Field> kinds;
  if (const std::optional<Field> parameters = rope_parameters(model)) {
    if (const std::optional<Field> field = (*parameters)[kFactor]) add(field->fraction());
    kinds = parameters->elements();
    std::erase_if(kinds, [](const Field& kind) { return !kind.is_object(); });
  }
  const bool some_kind_is_silent = std::ranges::any_of(kinds, [&](const Field& kind) { return !kind[kFactor]; });
  if (factors.empty() && (some_kind_is_silent || (kinds.empty() && !model["rotary_dim"]))) {
    const double usual = config.defaults().rotary_factor;
    add({usual, usual == 1 ? "" : config.default_source(text("{}={}", kFactor, usual))});
  }
  for (const Field& kind : kinds) {
    // Gemma 4's "proportional" RoPE runs over the whole head, with frequencies of 0 past its share.
    const std::optional<Field> type = kind["rope_type"];
    if (type && type->word().value == "proportional") {
      add({1, type->word().from});
    } else if (const std::optional<Field> field = kind[kFactor]) {
      add(field->fraction());
    }
  }
  if (const std::optional<Field> field = model["swa_partial_rotary_factor"]) add(field->fraction());
  return factors;
}

/// A diffusion transformer rotates a part of the head for each axis of its image or video.
Count diffusion_rope_dim(const Field& model, const Count& head_dim) {
  for (const std::string_view name :
       {"axes_dims_rope", "axes_dims", "axes_dim", "axes_dim_rope", "rope_axes_dim", "rope_dim_list"}) {
    std::int64_t sum = 0;
    for (const Field& axis : model.elements_of(name)) sum += axis.count().value;
    // CogView's list holds the lengths of the axes instead.
    if (sum != 0 && sum <= head_dim.value) return {sum, text("{} sums to {}", model.path_of(name), sum)};
  }
  if (const std::optional<Field> field = model["rope_inv_freq_len"]) {
    constexpr std::int64_t kPairOnThreeAxes = 6;
    return {kPairOnThreeAxes * field->count().value, text("{} x {}", kPairOnThreeAxes, field->count().from)};
  }
  return head_dim;
}

std::vector<Count> rope_dims_of(const ModelConfig& config, const Count& head_dim) {
  if (const auto given = config.options().rope_dim) return {from_flag("--rope-dim", *given)};
  const auto& [family, family_from] = config.family();
  const Field& model = config.text_model();
  if (family.pairing == Pairing::kNoRope) return {{0, family_from}};
  if (family.attention == Attention::kUncached) return {diffusion_rope_dim(model, head_dim)};

  std::vector<Count> dims;
  if (const auto field = model.first_of({"rotary_dim", "rope_head_dim"})) dims.push_back(field->count());
  if (const std::optional<Field> parameters = rope_parameters(model)) {
    if (const std::optional<Field> field = (*parameters)["rope_dim"]) add_distinct(dims, field->count());
  }
  for (const auto& [factor, from] : rotary_factors(config)) {
    // Rounded down, as the model's own code does.
    add_distinct(dims, {static_cast<std::int64_t>(static_cast<double>(head_dim.value) * factor), from});
  }
  return dims;
}

}  // namespace

std::vector<ops::Layers> layers_of(const ModelConfig& config, const Count& head_dim) {
  const Norms norms = norms_of(config);
  std::vector<ops::Layers> layers;
  for (const Count& rope_dim : rope_dims_of(config, head_dim)) {
    for (const Sourced<bool>& is_neox : pairings_of(config, config.family().value.pairing, config.family().from)) {
      layers.push_back({head_dim, rope_dim, is_neox, norms});
    }
  }
  return layers;
}

std::vector<ops::Layers> latent_layers_of(const ModelConfig& config) {
  constexpr std::string_view kWidth = "qk_rope_head_dim";
  constexpr std::int64_t kUsualWidth = 64;
  const std::string from = config.attention().from;
  std::vector<Count> widths;
  for (const std::string_view name : {"qk_rope_head_dim", "swa_qk_rope_head_dim"}) {
    const std::optional<Field> field = config.inherited({name});
    if (field && !field->is_zero()) add_distinct(widths, field->count());
  }
  if (!config.inherited({kWidth})) add_distinct(widths, {kUsualWidth, text("no {}, so {}", kWidth, kUsualWidth)});
  if (const auto given = config.options().rope_dim) widths = {from_flag("--rope-dim", *given)};

  std::vector<ops::Layers> layers;
  for (const Count& width : widths) {
    // Families differ in their pairing, and so may one model's attention and its indexer.
    for (const Sourced<bool>& is_neox : pairings_of(config, Pairing::kEither, from)) {
      layers.push_back({width, width, is_neox, {{"none"}, from}});
    }
  }
  // Ling's hybrids have ordinary heads too, in their linear-attention layers.
  if (config.family().value.may_norm && config.text_model()["head_dim"]) {
    const std::vector<ops::Layers> linear = layers_of(config, head_dim_of(config));
    layers.insert(layers.end(), linear.begin(), linear.end());
  }
  return layers;
}

std::vector<ops::Layers> vision_layers_of(const ModelConfig& config) {
  const std::optional<Field> vision = config.root()["vision_config"];
  if (!vision || !vision->is_object()) return {};
  const auto [architecture, from] = config.architecture();
  const std::optional<Field> normed = (*vision)["qk_normalization"];
  const bool rotates = architecture.starts_with("kimik25");
  if (!rotates && !(normed && normed->flag().value)) return {};

  const std::optional<Field> hidden = vision->first_of({"vt_hidden_size", "hidden_size"});
  const std::optional<Field> heads = vision->first_of({"vt_num_attention_heads", "num_attention_heads"});
  if (!hidden || !heads) return {};
  const Count head_dim{hidden->count().value / heads->count().value,
                       text("{} / {}", hidden->count().from, heads->count().from)};
  if (rotates) return {{head_dim, head_dim, {false, from}, {{"none"}, from}}};
  return {{head_dim, {0, from}, {true, from}, {{"rms"}, normed->flag().from}}};
}

}  // namespace kjit
