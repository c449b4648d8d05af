#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kjit/plan.hpp"
#include "plan/family.hpp"

namespace kjit {

/// The attention layers that share one shape.
struct Pool {
  Count head_dim;
  Count v_head_dim;
  Count rank_heads;  ///< KV heads on one rank.
};

/// Answers questions about a model: from the options, else from its config, else from its family. Only what is asked
/// for must be there.
class ModelConfig {
 public:
  /// The JSON must outlive it.
  ModelConfig(const JsonValue& json, ModelOptions options);

  Sourced<Attention> attention() const;
  Sourced<DType> dtype() const;
  Sourced<DType> kv_dtype() const;
  Count head_dim() const;
  /// The main pool, and the sliding window's if it has a shape of its own.
  std::vector<Pool> pools() const;
  /// More than one where kinds of layers differ.
  std::vector<Count> rope_dims(const Count& head_dim) const;
  Sourced<bool> neox() const;
  /// All that it may be.
  Sourced<std::vector<std::string>> norms() const;
  std::optional<Count> index_dim() const;
  std::optional<Count> topk() const;

 private:
  const Field& text_model() const { return sections_.front(); }
  /// From the text model, else from the nearest section around it.
  std::optional<Field> inherited(std::initializer_list<std::string_view> names) const;
  std::optional<Count> find_head_dim() const;
  std::optional<Count> find_kv_heads() const;
  std::string no_head_dim() const;
  Count per_rank(const Count& heads) const;
  std::vector<Sourced<double>> rotary_factors() const;

  ModelOptions options_;
  std::vector<Field> sections_;  ///< The text model's first, and the root last.
  Sourced<Family> family_;
};

}  // namespace kjit
