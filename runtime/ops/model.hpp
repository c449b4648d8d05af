#pragma once

// What the planner tells an op about a model, and how the op answers.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/plan.hpp"

namespace kjit {

template <class T>
struct Sourced {
  T value;
  std::string from;  ///< Such as "text_config.head_dim=128" or "--head-dim 128".
};

using Count = Sourced<std::int64_t>;

}  // namespace kjit

namespace kjit::ops {

/// The attention layers that share one shape and one rotation. For latent attention, the head is its rotated part
/// alone.
struct Layers {
  /// Rows of K and V, at the slots of a cache.
  struct Cache {
    Count heads;  ///< On one rank.
    Count v_head_dim;
    Sourced<DType> dtype;
  };

  Count head_dim;
  Count rope_dim;  ///< 0 for layers without RoPE.
  Sourced<bool> is_neox;
  Sourced<std::vector<std::string>> norms;  ///< All that the QK norm may be, as words of the `norm` parameter.
  std::optional<Cache> cache{};

  bool rotates() const { return rope_dim.value > 0; }
  bool may_norm() const { return norms.value != std::vector<std::string>{"none"}; }
};

/// One way in which a server may run a model.
struct Model {
  /// A sparse-attention indexer's keys, in a cache of their own.
  struct Index {
    Count head_dim;
    Sourced<DType> dtype;
  };

  struct Experts {
    Count count;
    std::optional<Count> per_token;
  };

  /// The two parts of a row of latent attention's cache.
  struct Latent {
    Count rank;
    Count rope_dim;
    Sourced<DType> dtype;
  };

  std::vector<Layers> attention{};
  Sourced<DType> dtype{bf16, {}};  ///< Of the activations.
  Sourced<bool> generates{};       ///< Whether it samples tokens, as embedding and diffusion models don't.
  std::optional<Index> index{};
  std::optional<Count> topk{};
  Sourced<bool> shares_index{};  ///< Whether layers select again among another layer's picks, from bf16 scores.
  std::optional<Experts> experts{};
  std::optional<Latent> latent{};
  std::optional<Count> fp8_group{};  ///< The activations that share a scale, in a block-FP8 checkpoint.
};

/// Where an op lists the specs of its kernel that a server can ask for. Where the server chooses, as between a fused op
/// and separate ones, it lists all the choices.
class Needs {
 public:
  Needs(const Template& kernel, Plan& plan) : kernel_(&kernel), plan_(&plan) {}

  /// `assignments` is as for `Template::expand`, and `sources` are the `from` of the facts in it. A spec that the
  /// kernel refuses becomes a note: the server gets the same no, and takes another path.
  void add(const std::string& assignments, std::initializer_list<std::string_view> sources);
  /// Says why something is left out.
  void note(std::string sentence);

 private:
  const Template* kernel_;
  Plan* plan_;
};

}  // namespace kjit::ops
