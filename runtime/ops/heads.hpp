#pragma once

// What the host code of the ops that normalize and rotate heads shares.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "kernels/rope/params.h"
#include "kjit/kernel.hpp"
#include "ops/common.hpp"

namespace kjit::ops {

Param head_dim_param();
Param rope_dim_param();
Param table_dtype_param();
/// head_dim, rope_dim, is_neox and dtype, then the op's own.
std::vector<Param> rope_params(std::initializer_list<Param> own);
/// The assignments of those four for these layers.
std::string rope_assignments(const Layers& layers, DType dtype);
/// The assignment of every arithmetic that a norm of this size has.
std::string arithmetics(std::int64_t head_dim);

Rule rope_fits_head();
Rule table_suits_heads();
/// Without a test, every spec normalizes.
Rule sglang_has_head(bool (*normalizes)(const Spec&) = nullptr);

inline bool is_sglang(const Spec& spec) { return static_cast<Arithmetic>(spec["arithmetic"]) == Arithmetic::kSglang; }

/// The entry points that `HeadsCall::launch` chooses from. `arguments` come before the kernel's last.
std::vector<std::string> head_entries(const std::string& kernel, const std::string& arguments);
std::string text_steps(std::string_view norm, std::string_view arithmetic);

/// Leaves `pdl` to the target, for a parameter that came later to follow it.
inline constexpr Value kPdlByTarget = [] {
  Value value = false;
  value.number = Param::kByTarget;
  return value;
}();

inline constexpr const char* kRopeLayout = "kjit::kernels::HeadLayout<{head_dim}, {rope_dim}, {is_neox}>";
inline constexpr const char* kTableDoc = "fp32 or q's dtype, `[positions, rope_dim]`: cosines, then sines.";

/// The checks and the geometry of one call.
class HeadsCall {
 public:
  HeadsCall(Matcher& match, const Tensor& q, const Tensor& k, kernels::RopeParams& params);

  void weights(const Tensor& q_weight, const Tensor& k_weight);
  void angles(const Tensor& table, const Tensor& positions);
  /// Against the sizes that the caller stated.
  void check_dims(std::int64_t stated_head_dim, std::int64_t stated_rope_dim) const;
  void values(const Tensor& v) { add(kernels::kV, "v", v, kv_heads_); }

  bool is_empty() const { return tokens_.size == 0; }
  Extent& tokens() { return tokens_; }
  Alignment& alignment() { return alignment_; }
  std::int64_t kv_heads() const { return kv_heads_.size; }
  std::int64_t head_dim() const { return head_dim_.size; }
  std::int64_t rope_dim() const { return rope_dim_.size; }

  /// Deals the first `width` elements of each head out to lane groups, and launches. `params` holds the RopeParams.
  /// An op whose aligned entry points are not those of `head_entries` names the one to take.
  void launch(const Kernel& kernel, std::int64_t width, const Arg& params, Stream stream,
              std::optional<std::size_t> aligned_entry = {});

 private:
  void add(kernels::Role role, const char* name, const Tensor& tensor, Extent& count);

  Matcher* match_;
  const Tensor* q_;
  bool has_k_;
  kernels::RopeParams* params_;
  Extent tokens_;
  Extent kv_heads_;
  Extent head_dim_;
  Extent rope_dim_;
  Alignment alignment_;
};

}  // namespace kjit::ops
