#include "kjit/ops/moe_route.hpp"

#include <bit>

#include "kernels/moe/params.h"
#include "ops/row_filter.hpp"

namespace kjit::ops {

template <>
constexpr std::array<std::string_view, 2> kWords<Scoring>{"softmax", "sigmoid"};

namespace {

/// Each has a lane.
constexpr std::int64_t kMaxSlots = 32;
constexpr std::int64_t kLanes = 32;

/// The most that a multiprocessor holds at once.
constexpr u32 kWaveBlocks = 2048 / kLanes / kernels::kRouteWarps;

constexpr std::size_t kUnalignedEntry = 2;

kernels::BiasType bias_type_of(const std::optional<Tensor>& bias) {
  using enum kernels::BiasType;
  if (!bias) return kNone;
  if (bias->dtype == fp32) return kFp32;
  return bias->dtype == bf16 ? kBf16 : kFp16;
}

/// 0 where every group is kept.
u32 lanes_per_group(const Matcher& match, const MoeRouteArgs& args, std::int64_t experts) {
  const std::int64_t groups = args.groups == 0 ? 1 : args.groups;
  if (groups < 1 || experts % groups != 0)
    match.fail(text("groups is {}, expected a divisor of the {} experts", groups, experts));
  if (args.kept_groups < 0 || args.kept_groups > groups)
    match.fail(text("kept_groups is {}, expected at most the {} groups", args.kept_groups, groups));
  if (args.kept_groups == 0 || args.kept_groups == groups) return 0;

  const std::int64_t size = experts / groups;
  const std::int64_t per_lane = ceil_div(experts, kLanes);
  if (args.kept_groups * size < args.k)
    match.fail(text("kept_groups is {}, which leaves fewer experts than k={}", args.kept_groups, args.k));
  if (size % per_lane != 0 || !std::has_single_bit(static_cast<u64>(size / per_lane))) {
    match.fail(text("groups is {}, so each has {} experts; with {} in all, that must be {} times a power of two",
                    groups, size, experts, per_lane));
  }
  return static_cast<u32>(size / per_lane);
}

void check_options(const Matcher& match, const MoeRouteArgs& args) {
  if (args.k < 1 || args.k > kMaxSlots || args.shared_experts < 0 || args.shared_experts > kMaxSlots - args.k) {
    match.fail(text("k is {} and shared_experts is {}, expected k of at least 1 and at most {} in all", args.k,
                    args.shared_experts, kMaxSlots));
  }
  if (word_of(args.scoring) == kUnknownWord) match.fail("scoring is not one of Scoring's values");
  if (!std::isfinite(args.scale) || !std::isfinite(args.shared_weight))
    match.fail(text("scale is {} and shared_weight is {}, expected finite numbers", args.scale, args.shared_weight));
}

/// A model's gate gives logits in its own dtype or in fp32, which its config doesn't tell.
void plan(const Model& model, Needs& needs) {
  if (!model.experts) return;
  const auto& [count, per_token] = *model.experts;
  if (!per_token) return needs.note(text("no moe_route: the config has {}, but not how many a token gets", count.from));
  needs.add(text("experts={} k={} dtype={},fp32", count.value, per_token->value, name_of(model.dtype.value)),
            {count.from, per_token->from, model.dtype.from});
}

}  // namespace

const Template& moe_route_template() {
  static const Template* const kTemplate = immortal({
      .name = "moe_route",
      .entries = {"kjit::kernels::moe_route<{dtype}, {experts}, {k}, true>",
                  "kjit::kernels::moe_route<{dtype}, {experts}, {k}, false>",
                  "kjit::kernels::moe_route_unaligned<{dtype}, {experts}, {k}>"},
      .params = {integer("experts").range(1, kernels::kMaxRoutedExperts), integer("k").range(1, kMaxSlots),
                 dtype("dtype").one_of({fp32, fp16, bf16}).defaults_to(bf16)},
      .rules = {{"{k} exceeds {experts}", [](const Spec& spec) { return spec["k"] > spec["experts"]; }}},
      .summary = "Each token's best experts and their weights",
      .common = {"experts=128 k=8 dtype=bf16", "experts=256 k=8 dtype=fp32"},
  });
  return *kTemplate;
}

Support can_use_moe_route(Runtime& runtime, const MoeRouteKey& key, std::optional<Target> target) {
  return runtime.can_use(moe_route_template()(key.experts, key.k, key.dtype), target);
}

void moe_route(Runtime& runtime, const MoeRouteArgs& args, Stream stream) {
  Matcher match("moe_route");
  Extent tokens;
  Extent experts;
  match("logits", args.logits).shape({tokens, experts}).dtype({fp32, fp16, bf16}).dense_last();
  check_options(match, args);
  Extent slots{args.k + args.shared_experts, "k + shared_experts"};
  match("weights", args.weights).shape({tokens, slots}).dtype({fp32}).dense_last().writable();
  match("ids", args.ids).shape({tokens, slots}).dtype({int32}).dense_last().writable();
  Alignment alignment;
  alignment.add(args.logits);
  if (args.bias) {
    match("bias", *args.bias).shape({experts}).dtype({fp32, fp16, bf16}).dense_last();
    alignment.add(*args.bias);
  }
  if (args.valid_tokens) match_one_int32(match, "valid_tokens", *args.valid_tokens);
  if (tokens.size > INT32_MAX) match.fail(text("logits has {} rows, expected fewer than 2^31", tokens.size));
  const u32 group_lanes = lanes_per_group(match, args, experts.size);
  const float eps = checked_eps(match, args.eps);
  if (tokens.size == 0) return;
  if (args.ids.data == args.weights.data) match.fail("ids starts where weights does");

  const Kernel kernel = runtime.kernel(moe_route_template()(experts.size, args.k, args.logits.dtype), match.device());
  const kernels::MoeRouteParams params{
      .logits = static_cast<const char*>(args.logits.data),
      .bias = args.bias ? static_cast<const char*>(args.bias->data) : nullptr,
      .valid_tokens = args.valid_tokens ? static_cast<const char*>(args.valid_tokens->data) : nullptr,
      .weights = static_cast<char*>(args.weights.data),
      .ids = static_cast<char*>(args.ids.data),
      .logits_stride = args.logits.stride_bytes(0),
      .weights_stride = args.weights.stride_bytes(0),
      .ids_stride = args.ids.stride_bytes(0),
      .tokens = static_cast<u32>(tokens.size),
      .first_wave = kWaveBlocks * static_cast<u32>(kernel.gpu().multiprocessors),
      .slots = static_cast<u32>(slots.size),
      .group_lanes = group_lanes,
      .kept_groups = static_cast<u32>(args.kept_groups),
      .eps = eps,
      .scale = args.scale,
      .shared_weight = args.shared_weight,
      .bias_type = bias_type_of(args.bias),
      .is_softmax = args.scoring == Scoring::kSoftmax,
      .renormalize = args.renormalize};
  kernel.entry(alignment.bytes() == kernels::kWidestAccess ? static_cast<std::size_t>(args.scoring) : kUnalignedEntry)
      .launch({.grid = ceil_div(tokens.size, kernels::kRouteWarps),
               .block = kernels::kRouteWarps * kLanes,
               .shared_bytes = kernels::kRouteWarps * kernels::route_warp_bytes(static_cast<u32>(experts.size)),
               .stream = stream},
              params);
}

Op moe_route_op() {
  using A = MoeRouteArgs;
  constexpr const char* kShape = "(logits.shape[0], k + shared_experts)";
  const Function apply = call<A, moe_route>(
      "moe_route", "Picks each token's `k` best experts, and gives their weights and ids.",
      {in<&A::logits>("logits", "fp32, fp16 or bf16 `[tokens, experts]`."),
       out<&A::weights>("weights", "fp32 `[tokens, k + shared_experts]`.").or_new(kShape, "float32"),
       out<&A::ids>("ids", "int32, of the same shape. The best expert comes first, and the lowest among equals.")
           .or_new(kShape, "int32"),
       in<&A::k>("k").required(),
       in<&A::scoring>("scoring",
                       "A softmax is of `logits + bias`. After a sigmoid, the bias counts only for the ranking."),
       in<&A::bias>("bias", "fp32, fp16 or bf16 `[experts]`."),
       in<&A::groups>("groups", "The experts form this many equal groups."),
       in<&A::kept_groups>("kept_groups", "Only the experts of this many best groups are picked. 0 stands for all."),
       in<&A::renormalize>("renormalize", "Divides a token's weights by their sum plus `eps`."), in<&A::eps>("eps"),
       in<&A::scale>("scale", "Multiplies the routed weights, last."),
       in<&A::shared_experts>("shared_experts", "They take the last columns, with ids from `experts` on."),
       in<&A::shared_weight>("shared_weight"),
       in<&A::valid_tokens>("valid_tokens", "One int32. Tokens from there on get weight 0 and id -1.")});
  using K = MoeRouteKey;
  const Function can_use = query<K, can_use_moe_route>(
      "can_use_moe_route", "Whether `moe_route` takes these sizes, and logits of this dtype.",
      {in<&K::experts>("experts").required(), in<&K::k>("k").required(), in<&K::dtype>("dtype")});
  return {moe_route_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
