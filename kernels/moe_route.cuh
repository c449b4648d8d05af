#pragma once

// Each token's best experts and their weights.
//
// A warp takes a token, and each lane a run of consecutive experts, whose keys it sorts. A round then costs one
// reduction and one vote over the lanes' best keys, and its winner leaves a note in shared memory. At the end lane i
// reads the i-th note, and works out that expert's id and weight. Sums and approximations are those of SGLang's router.

#include <kjit/moe/lane_values.cuh>

namespace kjit::kernels {

constexpr float kLog2OfE = 1.44269504F;

/// Below the key of any score.
constexpr u32 kNoKey = 0;

/// Keys order as their scores do. Both zeros have one key, and NaN has that of a very low score.
__device__ inline u32 key_of(float score) {
  constexpr float kRankOfNan = -1e30F;
  const u32 bits = __float_as_uint(score != score ? kRankOfNan : __fadd_rn(score, 0.0F));
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

__device__ inline float score_of(u32 key) { return __uint_as_float(key >> 31 != 0 ? key ^ 1U << 31 : ~key); }

template <u32 kCount>
struct RouteScratch {
  template <class Word>
  struct alignas(kCount % 4 == 0   ? 16
                 : kCount % 2 == 0 ? 8
                                   : 4) OfLane {
    Word values[kCount];
  };

  /// A round's winner.
  struct alignas(8) Note {
    u32 key;
    u32 place;  ///< Its lane, plus 32 for each earlier winner with the same lane and key.
  };

  struct Lane {
    OfLane<u32> keys;  ///< In the experts' order.
    OfLane<float> scores;
    u32 spare;  ///< Makes the size an odd number of accesses, which spreads the lanes over the banks.
  };

  Lane lanes[kWarpSize];
  Note notes[kWarpSize];
};

/// Takes the keys of this lane unless its group is among the best. With a bias a group's merit is the sum of its two
/// best scores, and without one its best.
template <u32 kCount>
__device__ __forceinline__ void drop_weak_groups(const MoeRouteParams& p, u32 (&sorted)[kCount]) {
  u32 best = sorted[0];
  u32 second = kCount > 1 ? sorted[kCount > 1] : kNoKey;
  for (u32 distance = 1; distance < p.group_lanes; distance *= 2) {
    const u32 their_best = __shfl_xor_sync(kAllLanes, best, distance);
    second = max(min(best, their_best), max(second, __shfl_xor_sync(kAllLanes, second, distance)));
    best = max(best, their_best);
  }
  const bool is_summed = p.bias_type != BiasType::kNone && second != kNoKey;
  const u32 merit = is_summed ? key_of(__fadd_rn(score_of(best), score_of(second))) : best;

  // The lanes of a group share the other groups out, and add up those that beat theirs.
  const u32 own = lane_id() & ~(p.group_lanes - 1);
  u32 better = 0;
#pragma unroll 2
  for (u32 start = 0; start < kWarpSize; start += p.group_lanes * p.group_lanes) {
    const u32 other = start + (lane_id() - own) * p.group_lanes;
    const u32 theirs = __shfl_sync(kAllLanes, merit, other);
    const bool beats = other < kWarpSize && (theirs > merit || (theirs == merit && other < own));
    better += __popc(__ballot_sync(kAllLanes, beats) >> own & kAllLanes >> (kWarpSize - p.group_lanes));
  }
#pragma unroll
  for (u32& key : sorted) key = better < p.kept_groups ? key : kNoKey;
}

/// Among equal keys the lowest lane wins, which has the lowest expert.
template <u32 kPicks, u32 kCount>
__device__ __forceinline__ void play_rounds(u32 (&sorted)[kCount], RouteScratch<kCount>& scratch) {
  const u32 lower_lanes = (1U << lane_id()) - 1;
  u32 place = lane_id();
#pragma unroll
  for (u32 round = 0; round < kPicks; ++round) {
    const u32 key = sorted[0];
    const bool is_best = key == warp_max(key);
    const bool wins = (__ballot_sync(kAllLanes, is_best) & lower_lanes) == 0 && is_best;
    if (wins) scratch.notes[round] = {key, place};
#pragma unroll
    for (u32 index = 0; index < kCount; ++index) {
      const u32 next = index + 1 < kCount ? sorted[index + 1] : kNoKey;
      sorted[index] = wins ? next : sorted[index];
    }
    if (wins) place = sorted[0] == key ? place + kWarpSize : lane_id();
  }
}

struct Pick {
  u32 expert;
  float score;
};

template <u32 kCount>
__device__ __forceinline__ Pick read_note(const RouteScratch<kCount>& scratch, u32 round) {
  const auto [key, place] = scratch.notes[round];
  const u32 lane = place % kWarpSize;
  const auto keys = scratch.lanes[lane].keys;
  u32 equal = 0;  // The first expert is the top bit.
#pragma unroll
  for (u32 index = 0; index < kCount; ++index) equal |= keys.values[index] == key ? 1U << (31 - index) : 0;
#pragma unroll 1
  for (u32 taken = place / kWarpSize; taken > 0; --taken) equal ^= 1U << log2_of(equal);
  const u32 index = 31 - log2_of(equal);
  return {lane * kCount + index, scratch.lanes[lane].scores.values[index]};
}

__device__ inline float softmax_term(float score, float top) {
  return fast_exp2(__fmul_rn(__fadd_rn(score, -top), kLog2OfE));
}

template <u32 kExperts, u32 kCount>
__device__ __forceinline__ float softmax_sum(const float (&scores)[kCount], float top) {
  float sum = 0;
#pragma unroll
  for (u32 index = 0; index < kCount; ++index) {
    if (kExperts % kWarpSize == 0 || lane_id() * kCount + index < kExperts)
      sum = __fadd_rn(sum, softmax_term(scores[index], top));
  }
#pragma unroll
  for (u32 distance = kWarpSize / 2; distance > 0; distance /= 2)
    sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, distance));
  return sum;
}

/// Lanes from `kPicks` on must pass 0.
template <u32 kPicks>
__device__ __forceinline__ float renormalized(float weight, float eps) {
  float sum = weight;
#pragma unroll
  for (u32 distance = 1; distance < kPicks; distance *= 2)
    sum = __fadd_rn(sum, __shfl_xor_sync(kAllLanes, sum, distance));
  return fast_divide(weight, eps > 0 || sum > 0 ? __fadd_rn(sum, eps) : 1.0F);
}

template <u32 kExperts, bool kIsAligned, u32 kCount>
__device__ __forceinline__ void load_bias(const MoeRouteParams& p, float (&bias)[kCount]) {
  if (p.bias_type == BiasType::kNone) return;
  if (p.bias_type == BiasType::kFp32) return LaneValues<float, kExperts, kIsAligned>(p.bias).convert(bias);
  if (p.bias_type == BiasType::kBf16) return LaneValues<Bf16, kExperts, kIsAligned>(p.bias).convert(bias);
  LaneValues<Fp16, kExperts, kIsAligned>(p.bias).convert(bias);
}

template <class T, u32 kExperts, u32 kPicks, bool kIsAligned>
__device__ __forceinline__ void route_token(const MoeRouteParams& p, bool is_softmax) {
  using Logits = LaneValues<T, kExperts, kIsAligned>;
  constexpr u32 kCount = Logits::kCount;
  static_assert(sizeof(RouteScratch<kCount>) <= route_warp_bytes(kExperts));
  auto& scratch = dynamic_shared<RouteScratch<kCount>[kRouteWarps]>()[warp_id()];
  const u32 lane = lane_id();
  const u32 token = blockIdx.x * kRouteWarps + warp_id();
  if (token >= p.tokens) return;
  const char* row = p.logits + token * p.logits_stride;
  if (blockIdx.x < p.first_wave) prefetch_l2(Logits::address(row));

  pdl_wait();
  pdl_trigger();

  // A padded token is routed like any other and masked at the end, so no load waits for this one.
  const u32 valid_tokens = p.valid_tokens != nullptr ? load_global<4>(p.valid_tokens).words[0] : p.tokens;
  const Logits logits(row);
  float bias[kCount]{};
  load_bias<kExperts, kIsAligned>(p, bias);

  typename RouteScratch<kCount>::template OfLane<float> own_scores;
  typename RouteScratch<kCount>::template OfLane<u32> own_keys;
  auto& scores = own_scores.values;
  auto& keys = own_keys.values;
  logits.convert(scores);
#pragma unroll
  for (u32 index = 0; index < kCount; ++index) {
    const float logit = scores[index];
    scores[index] = is_softmax ? __fadd_rn(logit, bias[index])
                               : fast_reciprocal(__fadd_rn(1.0F, fast_exp2(__fmul_rn(logit, -kLog2OfE))));
    const bool exists = kExperts % kWarpSize == 0 || lane * kCount + index < kExperts;
    keys[index] = exists ? key_of(is_softmax ? scores[index] : __fadd_rn(scores[index], bias[index])) : kNoKey;
  }
  scratch.lanes[lane].keys = own_keys;
  scratch.lanes[lane].scores = own_scores;

  sort_descending(keys);
  const float top = is_softmax ? score_of(warp_max(keys[0])) : 0;
  if (p.group_lanes != 0) drop_weak_groups(p, keys);
  play_rounds<kPicks>(keys, scratch);
  __syncwarp();

  const bool is_routed = lane < kPicks;
  const Pick pick = read_note(scratch, is_routed ? lane : 0);
  float weight = is_softmax ? softmax_term(pick.score, top) : pick.score;
  if (p.renormalize) {
    weight = renormalized<kPicks>(is_routed ? weight : 0, p.eps);
  } else if (is_softmax) {
    weight = fast_divide(weight, softmax_sum<kExperts>(scores, top));
  }
  weight = is_routed ? __fmul_rn(weight, p.scale) : p.shared_weight;
  const u32 expert = is_routed ? pick.expert : kExperts + lane - kPicks;

  if (lane >= p.slots) return;
  const bool is_valid = static_cast<i32>(token) < static_cast<i32>(valid_tokens);
  store_global(p.weights + token * p.weights_stride + lane * 4, Bytes<4>{is_valid ? __float_as_uint(weight) : 0});
  store_global(p.ids + token * p.ids_stride + lane * 4, Bytes<4>{is_valid ? expert : ~0U});
}

template <class T, u32 kExperts, u32 kPicks, bool kIsSoftmax>
__global__ void __launch_bounds__(kRouteWarps* kWarpSize) moe_route(const __grid_constant__ MoeRouteParams p) {
  route_token<T, kExperts, kPicks, true>(p, kIsSoftmax);
}

template <class T, u32 kExperts, u32 kPicks>
__global__ void moe_route_unaligned(const __grid_constant__ MoeRouteParams p) {
  route_token<T, kExperts, kPicks, false>(p, p.is_softmax);
}

}  // namespace kjit::kernels
