#include "plan/model_config.hpp"

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

std::vector<Field> sections_of(const JsonValue& json) {
  std::vector<Field> sections{Field(json)};
  while (auto inner = sections.back().first_of({"thinker_config", "llm_config", "language_config", "text_config"})) {
    sections.push_back(*std::move(inner));
  }
  std::ranges::reverse(sections);
  return sections;
}

Count from_flag(std::string_view flag, std::int64_t value) { return {value, text("{} {}", flag, value)}; }

Count count_or(const std::optional<Field>& field, const Count& fallback) { return field ? field->count() : fallback; }

}  // namespace

ModelConfig::ModelConfig(const JsonValue& json, ModelOptions options)
    : options_(std::move(options)), sections_(sections_of(json)), family_(family_of(sections_)) {}

std::optional<Field> ModelConfig::inherited(std::initializer_list<std::string_view> names) const {
  for (const Field& section : sections_) {
    if (std::optional<Field> field = section.first_of(names)) return field;
  }
  return std::nullopt;
}

Sourced<Attention> ModelConfig::attention() const {
  if (const std::optional<Field> rank = inherited({"kv_lora_rank"})) return {Attention::kLatent, rank->word().from};
  return {family_.value.attention, family_.from};
}

Sourced<DType> ModelConfig::dtype() const {
  if (options_.dtype) return {*options_.dtype, text("--dtype {}", name_of(*options_.dtype))};
  const DType served = family_.value.is_gemma ? bf16 : fp16;
  const std::optional<Field> field = inherited({"dtype", "torch_dtype"});
  if (!field) return {served, text("no dtype, so {}", name_of(served))};

  const auto [word, from] = field->word();
  std::optional<DType> stated;
  try {
    stated = parse_dtype(word);
  } catch (const Error&) {
    stated.reset();  // The message below names the field, and only the dtypes that it may hold.
  }
  if (stated == fp32) return {served, text("{}, so {}", from, name_of(served))};
  if (stated != fp16 && stated != bf16) field->reject("bfloat16, float16 or float32; or give --dtype");
  return {*stated, from};
}

Sourced<DType> ModelConfig::kv_dtype() const {
  if (!options_.kv_dtype) return dtype();
  return {*options_.kv_dtype, text("--kv-dtype {}", name_of(*options_.kv_dtype))};
}

std::optional<Count> ModelConfig::find_head_dim() const {
  if (options_.head_dim) return from_flag("--head-dim", *options_.head_dim);
  if (const std::optional<Field> field = text_model()["head_dim"]) return field->count();
  if (family_.value.attention == Attention::kUncached) {
    if (const std::optional<Field> field = text_model()["attention_head_dim"]) return field->count();
  }
  if (const std::int64_t size = family_.value.head_dim; size != 0) {
    return Count{size, text("head_dim={} by default for {}", size, family_.from)};
  }
  const std::optional<Field> hidden_field = text_model()["hidden_size"];
  const std::optional<Field> heads_field = text_model()["num_attention_heads"];
  if (!hidden_field || !heads_field) return std::nullopt;
  const Count hidden = hidden_field->count();
  const Count heads = heads_field->count();
  if (hidden.value % heads.value != 0) {
    fail(ErrorKind::kInvalidArgument, "{} is missing, and {} does not divide by {}; give --head-dim",
         text_model().path_of("head_dim"), hidden.from, heads.from);
  }
  return Count{hidden.value / heads.value, text("{} / {}", hidden.from, heads.from)};
}

std::string ModelConfig::no_head_dim() const {
  const bool is_diffusion = family_.value.attention == Attention::kUncached;
  return text("{} is missing, and so is {}: give --head-dim",
              text_model().path_of(is_diffusion ? "attention_head_dim" : "head_dim"),
              text_model().path_of(text_model()["hidden_size"] ? "num_attention_heads" : "hidden_size"));
}

Count ModelConfig::head_dim() const {
  if (std::optional<Count> found = find_head_dim()) return *std::move(found);
  throw Error(ErrorKind::kInvalidArgument, no_head_dim());
}

std::optional<Count> ModelConfig::find_kv_heads() const {
  if (options_.kv_heads) return from_flag("--kv-heads", *options_.kv_heads);
  if (const std::optional<Field> field = text_model()["multi_query"]; field && field->flag().value) {
    return Count{1, field->flag().from};
  }
  if (const std::optional<Field> field = text_model().first_of(
          {"n_head_kv", "num_kv_heads", "num_key_value_heads", "multi_query_group_num", "num_attention_groups"})) {
    return field->count();
  }
  if (const std::int64_t heads = family_.value.kv_heads; heads != 0) {
    return Count{heads, text("num_key_value_heads={} by default for {}", heads, family_.from)};
  }
  if (const std::optional<Field> field = text_model()["num_attention_heads"]) return field->count();
  return std::nullopt;
}

Count ModelConfig::per_rank(const Count& heads) const {
  const std::int64_t tp = options_.tp;
  if (heads.value % tp != 0 && tp % heads.value != 0) {
    fail(ErrorKind::kInvalidArgument, "{} can't be spread over --tp {}: one must divide the other", heads.from, tp);
  }
  return {std::max<std::int64_t>(1, heads.value / tp), tp == 1 ? heads.from : text("{} / --tp {}", heads.from, tp)};
}

std::vector<Pool> ModelConfig::pools() const {
  const std::optional<Count> head = find_head_dim();
  const std::optional<Count> heads = find_kv_heads();
  if (!heads) {
    fail(ErrorKind::kInvalidArgument, "{}{} is missing, and so is {}: give --kv-heads",
         head ? "" : no_head_dim() + "; ", text_model().path_of("num_key_value_heads"),
         text_model().path_of("num_attention_heads"));
  }
  if (!head) throw Error(ErrorKind::kInvalidArgument, no_head_dim());
  const Pool full{*head, count_or(text_model()["v_head_dim"], *head), per_rank(*heads)};

  const std::optional<Field> swa_head = text_model()["swa_head_dim"];
  const std::optional<Field> swa_v_head = text_model().first_of({"swa_v_head_dim", "swa_head_dim"});
  const std::optional<Field> swa_heads = text_model()["swa_num_key_value_heads"];
  if (!swa_v_head && !swa_heads) return {full};
  return {full,
          {count_or(swa_head, *head), count_or(swa_v_head, full.v_head_dim), per_rank(count_or(swa_heads, *heads))}};
}

std::vector<Sourced<double>> ModelConfig::rotary_factors() const {
  constexpr std::string_view kFactor = "partial_rotary_factor";
  const std::optional<Field> parameters = text_model()["rope_parameters"];
  const std::optional<Field> outer = text_model()[kFactor];
  const std::optional<Field> inner = parameters ? (*parameters)[kFactor] : std::nullopt;
  if (outer && inner && outer->fraction().value != inner->fraction().value) {
    fail(ErrorKind::kInvalidArgument, "{} contradicts {}; give --rope-dim", outer->fraction().from,
         inner->fraction().from);
  }
  Sourced<double> common{1, ""};
  if (family_.value.is_glm) common = {0.5, text("{}=0.5 by default for {}", kFactor, family_.from)};
  if (outer || inner) common = (outer ? outer : inner)->fraction();

  // The parameters may be given for each kind of layer.
  std::vector<Sourced<double>> factors;
  for (const Field& layers : parameters ? parameters->elements() : std::vector<Field>()) {
    if (!layers.is_object()) continue;
    const std::optional<Field> own = layers[kFactor];
    factors.push_back(own ? own->fraction() : common);
  }
  if (factors.empty()) factors.push_back(common);
  return factors;
}

std::vector<Count> ModelConfig::rope_dims(const Count& head_dim) const {
  if (options_.rope_dim) return {from_flag("--rope-dim", *options_.rope_dim)};
  if (const std::optional<Field> field = text_model()["rotary_dim"]) return {field->count()};
  if (const std::optional<Field> axes = text_model()["axes_dims_rope"]) {
    std::int64_t sum = 0;
    for (const Field& axis : axes->elements()) sum += axis.count().value;
    return {{sum, text("{} sums to {}", text_model().path_of("axes_dims_rope"), sum)}};
  }
  std::vector<Count> dims;
  for (const auto& [factor, from] : rotary_factors()) {
    // Rounded down, as the model's own code does.
    const auto dim = static_cast<std::int64_t>(static_cast<double>(head_dim.value) * factor);
    if (std::ranges::find(dims, dim, &Count::value) == dims.end()) dims.push_back({dim, from});
  }
  return dims;
}

Sourced<bool> ModelConfig::neox() const {
  if (options_.neox) return {*options_.neox, text("--neox {}", *options_.neox)};
  return {family_.value.neox, family_.from};
}

Sourced<std::vector<std::string>> ModelConfig::norms() const {
  if (options_.norm) return {{*options_.norm}, "--norm " + *options_.norm};
  if (family_.value.is_glm) {
    const std::optional<Field> field = text_model()["use_qk_norm"];
    if (!field) return {{"none"}, "no " + text_model().path_of("use_qk_norm")};
    return {{field->flag().value ? "rms" : "none"}, field->flag().from};
  }
  if (!family_.value.norm.empty()) return {{std::string(family_.value.norm)}, family_.from};
  return {{"rms", "gemma", "none"}, "any norm, as architectures doesn't tell which (--norm does)"};
}

std::optional<Count> ModelConfig::index_dim() const {
  if (options_.index_dim) return from_flag("--index-dim", *options_.index_dim);
  const std::optional<Field> sparse = inherited({"sparse_attention_config"});
  if (const std::optional<Field> field = sparse ? (*sparse)["sparse_index_dim"] : std::nullopt) return field->count();
  if (family_.value.attention != Attention::kSparse) return std::nullopt;
  fail(ErrorKind::kInvalidArgument, "{} is missing: give --index-dim",
       text_model().path_of("sparse_attention_config.sparse_index_dim"));
}

std::optional<Count> ModelConfig::topk() const {
  const std::optional<Field> field = inherited({"index_topk"});
  return field ? std::optional(field->count()) : std::nullopt;
}

}  // namespace kjit
