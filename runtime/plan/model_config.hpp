#pragma once

// A model's config, and what is read from it. Each answer comes from the options, else from the config's fields, else
// from the model's class or family. Where a server has a choice, all that it may pick is given.

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/plan.hpp"
#include "ops/model.hpp"
#include "plan/class_defaults.hpp"
#include "plan/family.hpp"

namespace kjit {

class ModelConfig {
 public:
  /// The JSON must outlive it.
  ModelConfig(const JsonValue& json, ModelOptions options);

  const ModelOptions& options() const { return options_; }
  const Sourced<Family>& family() const { return family_; }
  const ClassDefaults& defaults() const { return defaults_.value; }

  /// The text model, then each section around it, out to the root.
  const std::vector<Field>& sections() const { return sections_; }
  const Field& text_model() const { return sections_.front(); }
  const Field& root() const { return sections_.back(); }
  /// From the text model, else from the nearest section around it.
  std::optional<Field> inherited(Field::Names names) const;
  /// The text model's boolean field, if it is there.
  std::optional<Sourced<bool>> flag(Field::Names names) const;
  /// `value`, one of `defaults()`, unless it is 0 or the file sets the field to null to have it derived.
  std::optional<Count> by_default(std::string_view field, std::int64_t value) const;
  /// The source of one of `defaults()`, given as "field=value".
  std::string default_source(std::string_view assignment) const;

  /// The root's first, as a `plain_name`. Empty if there is none.
  Sourced<std::string> architecture() const;
  Sourced<Attention> attention() const;
  Sourced<bool> generates() const;
  std::optional<Count> topk() const;

 private:
  ModelOptions options_;
  std::vector<Field> sections_;
  Sourced<Family> family_;
  Sourced<ClassDefaults> defaults_;
};

Count from_flag(std::string_view flag, std::int64_t value);

/// Throws past a few dozen, since a plan holds the product of all choices.
void check_choices(std::size_t count, std::string_view what);

/// A value that is there already keeps its first source.
template <class T>
void add_distinct(std::vector<Sourced<T>>& choices, const Sourced<T>& choice) {
  if (std::ranges::find(choices, choice.value, &Sourced<T>::value) == choices.end()) choices.push_back(choice);
}

// dtypes.cpp

std::vector<Sourced<DType>> activation_dtypes(const ModelConfig& config);
/// The field of a quantization section, or of hf_quant_config.json, that asks for an fp8 cache.
std::optional<std::string> fp8_cache_request(const Field& quantization);
/// `request` is the answer to the above for a file beside the config.
std::vector<Sourced<DType>> cache_dtypes(const ModelConfig& config, const Sourced<DType>& activations,
                                         const std::optional<std::string>& request);

// pools.cpp

/// The attention layers that share one shape.
struct Pool {
  Count head_dim;
  Count v_head_dim;
  Count rank_heads;  ///< KV heads on one rank.
};

Count head_dim_of(const ModelConfig& config);
/// One for each shape that a kind of layer has.
std::vector<Pool> pools_of(const ModelConfig& config);
std::optional<Count> index_dim_of(const ModelConfig& config);

// rotary.cpp

/// The QK norm, with each rope dim and pairing that heads of this size may have. They have no cache yet.
std::vector<ops::Layers> layers_of(const ModelConfig& config, const Count& head_dim);
/// The rotated part of latent attention.
std::vector<ops::Layers> latent_layers_of(const ModelConfig& config);
/// The few vision encoders that share the text model's kernels.
std::vector<ops::Layers> vision_layers_of(const ModelConfig& config);

// layers.cpp

std::optional<ops::Model::Experts> experts_of(const ModelConfig& config);
std::optional<ops::Model::Latent> latent_of(const ModelConfig& config, const Sourced<DType>& kv_dtype);
std::optional<Count> fp8_group_of(const ModelConfig& config);
Sourced<bool> shares_index(const ModelConfig& config);

// doubts.cpp

/// A sentence for each thing in the config that may call for a kernel and that the plan doesn't account for.
std::vector<std::string> doubts_about(const ModelConfig& config);

}  // namespace kjit
