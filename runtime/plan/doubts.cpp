// New models bring new fields. One that looks like a size of attention and is not read gets a note, so that a short
// plan is never silent.

#include "base/format.hpp"
#include "base/strings.hpp"
#include "plan/model_config.hpp"

namespace kjit {
namespace {

constexpr std::size_t kMostFieldsNamed = 8;

/// Parts of the name of such a field.
constexpr std::string_view kSizeWords =
    "head_dim head_size headdim dim_head d_head kv_head heads_kv head_kv key_value_head kv_channel kv_dim query_group "
    "attention_group rotary_dim rotary_factor rotary_pct rotary_percent rotary_fraction rope_dim rope_pct";

/// The text model's fields with such a name that are read, and the objects that are.
constexpr std::string_view kRead =
    "head_dim attention_head_dim kv_channels v_head_dim global_head_dim swa_head_dim swa_v_head_dim n_head_kv "
    "num_kv_heads n_kv_heads num_key_value_heads multi_query_group_num num_attention_groups num_query_groups "
    "swa_num_key_value_heads num_global_key_value_heads rotary_dim rope_head_dim rope_dim_list rope_pct rotary_pct "
    "rotary_percent partial_rotary_factor partial_rotary_factors swa_partial_rotary_factor qk_rope_head_dim "
    "swa_qk_rope_head_dim rope_parameters rope_scaling per_layer_config attention_other_setting block_configs";

/// Parts of the names of things whose heads no op here serves. MTP layers repeat the main model's sizes.
constexpr std::string_view kIrrelevantWords =
    "linear lightning mamba ssm index nope qk_head_dim mtp vision visual audio speech image video quantization "
    "compression";

bool holds_any(std::string_view name, std::string_view words) {
  return std::ranges::any_of(split(words, " "), [&](auto word) { return name.find(word) != std::string_view::npos; });
}

void find_unread(const Field& object, bool is_text_model, std::vector<std::string>& paths) {
  const std::vector<std::string_view> read = split(is_text_model ? kRead : "", " ");
  for (const Field& member : object.elements()) {
    const std::string_view name = member.key();
    if (paths.size() == kMostFieldsNamed) return;
    if (member.is_null() || std::ranges::count(read, name) != 0 || holds_any(name, kIrrelevantWords)) continue;
    if (member.is_object()) {
      find_unread(member, false, paths);
    } else if (holds_any(name, kSizeWords)) {
      paths.push_back(member.path());
    }
  }
}

}  // namespace

std::vector<std::string> doubts_about(const ModelConfig& config) {
  constexpr std::string_view kRemedy = "A run under KJIT_RECORD lists exactly what the model needs";
  std::vector<std::string> doubts;
  const Attention attention = config.attention().value;
  if (attention == Attention::kNone) return doubts;

  if (const auto& [family, from] = config.family(); family.prefixes.empty() && attention != Attention::kLatent) {
    doubts.push_back(
        text("kjit doesn't know this model ({}), so a size that only its code holds is missed. {}", from, kRemedy));
  }
  std::vector<std::string> paths;
  find_unread(config.text_model(), true, paths);
  if (!paths.empty()) {
    doubts.push_back(text("kjit doesn't read {}, which may give some layers another size. {}",
                          join(paths, std::identity(), " or "), kRemedy));
  }
  return doubts;
}

}  // namespace kjit
