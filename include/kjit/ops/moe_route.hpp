#pragma once

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

enum class Scoring : std::uint8_t {
  kSoftmax,  ///< Of `logits + bias`.
  kSigmoid,  ///< Of the logits. The bias is added for the ranking alone.
};

struct MoeRouteArgs {
  Tensor logits;   ///< fp32, fp16 or bf16 `[tokens, experts]`.
  Tensor weights;  ///< fp32 `[tokens, k + shared_experts]`.
  Tensor ids;      ///< int32, of the same shape. The best expert comes first, and the lowest among equals.
  std::int64_t k = 0;
  Scoring scoring = Scoring::kSoftmax;
  std::optional<Tensor> bias{};  ///< fp32, fp16 or bf16 `[experts]`.
  std::int64_t groups = 0;       ///< The experts form this many equal groups. 0 stands for 1.
  std::int64_t kept_groups = 0;  ///< Only the experts of this many best groups are picked. 0 stands for all.
  bool renormalize = false;      ///< Divides a token's weights by their sum plus `eps`.
  float eps = 0;
  float scale = 1;                  ///< Multiplies the routed weights, last.
  std::int64_t shared_experts = 0;  ///< They take the last columns, with ids from `experts` on.
  float shared_weight = 1;
  /// One int32 on the device. Tokens from there on are padding, and get weight 0 and id -1.
  std::optional<Tensor> valid_tokens{};
};

struct MoeRouteKey {
  std::int64_t experts = 0;
  std::int64_t k = 0;
  DType dtype = bf16;  ///< Of the logits.
};

/// Picks each token's `k` best experts, and weighs them.
KJIT_API void moe_route(Runtime& runtime, const MoeRouteArgs& args, Stream stream);

KJIT_API Support can_use_moe_route(Runtime& runtime, const MoeRouteKey& key, std::optional<Target> target = {});

/// Parameters: experts, k, dtype, pdl.
KJIT_API const Template& moe_route_template();

}  // namespace kjit::ops
