#pragma once

// The order of a head's sums, and where its values are rounded. These decide the last bit.

#include <kjit/common/options.h>

#include <kjit/rope/piece.cuh>

namespace kjit::kernels {

enum class Products : u8 {
  kFused,           ///< Of a rotation's two products, only the sine's is rounded before the sum.
  kRoundedToFloat,  ///< Both are.
  kRoundedToElement,
};

/// Those of a text model, where SGLang's norm and RoPE are two kernels.
template <Norm kKind, Arithmetic kArithmetic>
struct TextSteps {
  static constexpr Norm kNorm = kKind;
  static constexpr bool kSumsAsSglang = kArithmetic == Arithmetic::sglang && kNorm != Norm::none;
  static constexpr bool kSumsPairs = false;
  static constexpr bool kScalesGain = false;  ///< x * (scale * gain), rather than (x * scale) * gain.
  static constexpr bool kRoundsNorm = kSumsAsSglang;
  static constexpr Products kProducts = Products::kFused;
};

/// Those of qknorm_rope, whose peer is the one kernel of SGLang's diffusion models.
template <Arithmetic kArithmetic, bool kRoundFirst, class Table>
struct DiffusionSteps {
  static constexpr Norm kNorm = Norm::rms;
  static constexpr bool kSumsAsSglang = kArithmetic == Arithmetic::sglang;
  static constexpr bool kSumsPairs = kSumsAsSglang && !kRoundFirst;
  static constexpr bool kScalesGain = kSumsPairs;
  static constexpr bool kRoundsNorm = kRoundFirst;
  static constexpr Products kProducts = !kRoundFirst                          ? Products::kFused
                                        : kSumsAsSglang && sizeof(Table) == 4 ? Products::kRoundedToFloat
                                                                              : Products::kRoundedToElement;
};

/// SGLang adds a head's squares in chains of this many neighbours, and then halves the list of sums until one is left:
/// each is added to the one half a list away.
template <class Steps, u32 kHeadDim>
constexpr int kSglangChain = Steps::kNorm == Norm::gemma ? 8 : kHeadDim / kWarpSize;

/// That sum, over a group of `kLanes` lanes. Each holds 8 neighbours, or with `kIsSplit` 4 from each half of the head.
template <class Steps, u32 kLanes, bool kIsSplit, class T>
__device__ __forceinline__ float squares_as_sglang(const Piece<T, 4>& piece) {
  constexpr int kChain = kSglangChain<Steps, 8 * kLanes>;
  constexpr int kChains = 8 / kChain;
  float sums[kChains] = {};
#pragma unroll
  for (int index = 0; index < 8; index += 2) {
    float& sum = sums[index / kChain];
    const float a = piece[index];
    const float b = piece[index + 1];
    sum = Steps::kSumsPairs ? __fadd_rn(sum, __fmaf_rn(a, a, __fmul_rn(b, b))) : __fmaf_rn(b, b, __fmaf_rn(a, a, sum));
  }
  const auto halve_to = [&](int count) {
#pragma unroll
    for (int chain = 0; chain < count; ++chain) sums[chain] = __fadd_rn(sums[chain], sums[chain + count]);
  };

  constexpr int kShuffled = kIsSplit ? kChains / 2 : kChains;
  if constexpr (kIsSplit) halve_to(kShuffled);
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int chain = 0; chain < kShuffled; ++chain) {
      sums[chain] = __fadd_rn(sums[chain], __shfl_xor_sync(kAllLanes, sums[chain], distance));
    }
  }
#pragma unroll
  for (int count = kShuffled / 2; count > 0; count /= 2) halve_to(count);
  return sums[0];
}

}  // namespace kjit::kernels
