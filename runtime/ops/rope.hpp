#pragma once

// What the host code of qknorm_rope and qknorm_rope_store shares.

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "kernels/rope/params.h"
#include "kjit/kernel.hpp"
#include "ops/common.hpp"

namespace kjit::ops {

/// head_dim, rope_dim, is_neox and dtype, then the op's own.
std::vector<Param> rope_params(std::initializer_list<Param> own);

Rule rope_fits_head();

/// The entry points that `RopeCall::launch` chooses from. `arguments` come before the kernel's last two.
std::vector<std::string> rope_entries(const std::string& kernel, const std::string& arguments);

inline constexpr const char* kRopeLayout = "kjit::kernels::HeadLayout<{head_dim}, {rope_dim}, {is_neox}>";

/// The assignments of `rope_params` for these layers.
std::string rope_assignments(const Layers& layers, DType dtype);

/// The checks and the geometry of one call.
class RopeCall {
 public:
  /// `Args` is either op's.
  template <class Args>
  RopeCall(Matcher& match, const Args& args, kernels::RopeParams& params)
      : match_(&match), q_(&args.q), params_(&params) {
    match("q", args.q).dtype({fp16, bf16});
    Extent q_heads;
    params.q = heads("q", args.q, q_heads, true);
    params.k = heads("k", args.k, kv_heads_, true);
    table(args.cos_sin_cache);
    params.positions = index_list(match, "positions", args.positions, tokens_);
    if (!std::isfinite(args.eps) || args.eps < 0)
      match.fail("eps is " + std::to_string(args.eps) + ", expected a finite number that is not negative");
    params.eps = args.eps;
    check_stated(match, "head_dim", args.head_dim, "q", head_dim());
    check_stated(match, "rope_dim", args.rope_dim, "cos_sin_cache", rope_dim());
  }

  void weights(const Tensor& q_weight, const Tensor& k_weight);
  kernels::Heads v_heads(const Tensor& v) { return heads("v", v, kv_heads_, false); }

  Extent& tokens() { return tokens_; }
  Alignment& alignment() { return alignment_; }
  std::int64_t head_dim() const { return head_dim_.size; }
  std::int64_t rope_dim() const { return rope_dim_.size; }

  /// Deals these tensors' heads out to lane groups, and launches. `params` holds them and the RopeParams.
  void launch(const Kernel& kernel, std::initializer_list<kernels::Heads*> tensors, const Arg& params, Stream stream);

 private:
  kernels::Heads heads(const char* name, const Tensor& tensor, Extent& count, bool is_written);
  void table(const Tensor& tensor);

  Matcher* match_;
  const Tensor* q_;
  kernels::RopeParams* params_;
  Extent tokens_;
  Extent kv_heads_;
  Extent head_dim_;
  Extent rope_dim_;
  Alignment alignment_;
};

}  // namespace kjit::ops
