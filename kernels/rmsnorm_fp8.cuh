#pragma once

// rmsnorm of a matrix, rounded to 16 bits and then quantized as quantize_fp8 does.
//
// Threads take the chunks that they take in rmsnorm.cuh, so the sums have its order, and a group lies in neighbouring
// lanes.

#include <kjit/fp8/group.cuh>
#include <kjit/rmsnorm.cuh>

namespace kjit::kernels {

/// A thread's chunk of a row. Making it works out addresses, which needs no PDL wait.
template <class T, u32 kGroup, bool kAligned>
class NormChunk {
 public:
  __device__ NormChunk(const RmsnormFp8Params& p, u32 chunk) : p_(p) {
    const RmsnormParams& norm = p.norm;
    const u32 row = blockIdx.x * blockDim.y + threadIdx.y;
    const u32 column = chunk * kNormChunk;
    const auto in = [&](const NormRows& rows) { return rows.data + row * rows.token_stride + column * sizeof(T); };
    exists_ = row < norm.rows && column < norm.width;
    adds_ = exists_ && norm.residual.data != nullptr;
    x_ = computed_now(in(norm.x));
    residual_ = computed_now(in(norm.residual));
    weight_ = computed_now(norm.weight + column * sizeof(T));
    row_ = row;
    column_ = column;
  }

  __device__ void prefetch() const {
    if (exists_ && blockIdx.x == 0) prefetch_l2(weight_);
    if (exists_) prefetch_l2(x_);
    if (adds_) prefetch_l2(residual_);
  }

  __device__ __forceinline__ void load() {
    // First, or ptxas issues it only once x has arrived.
    if (exists_) weights_ = load_chunk<kAligned>(weight_);
    if (exists_) values_.x = load_chunk<kAligned>(x_);
    if (adds_) values_.residual = load_chunk<kAligned>(residual_);
    place_ = {computed_now(p_.out.q + row_ * p_.out.q_stride + column_),
              computed_now(scale_address<kGroup>(p_.out, row_, column_))};
  }

  __device__ float add_squares(float sum) const { return values_.add_squares(sum); }

  __device__ __forceinline__ void store_sum() const {
    if (adds_) store_chunk<kAligned>(residual_, values_.summed());
  }

  /// Every lane of the warp must call it.
  __device__ __forceinline__ void store_normalized(float scale) const {
    float normalized[kNormChunk];
#pragma unroll
    for (u32 index = 0; index < kNormChunk; ++index)
      normalized[index] = values_.normalized(index, scale, weights_, p_.norm.gain_offset);
    const Fp8Piece<T, kGroup, kNormChunk, false> quantized(normalized, p_.out.power_of_two);
    if (!exists_) return;
    quantized.template store<kAligned>(place_, p_.out.nan_flip);
    if (const NormRows& out = p_.norm.out; out.data != nullptr) {
      store_chunk<kAligned>(out.data + row_ * out.token_stride + column_ * sizeof(T),
                            Chunk<T>::packed([&](u32 index) { return normalized[index]; }));
    }
  }

 private:
  const RmsnormFp8Params& p_;
  u32 row_;
  u32 column_;
  bool exists_;  ///< Threads past the end of a row or of the batch stay for the shuffles and the barrier.
  bool adds_;
  const char* x_;
  char* residual_;
  const char* weight_;
  Fp8Place place_{};
  Chunk<T> values_;
  Bytes<16> weights_{};
};

/// For aligned rows that fit in registers: `kChains` chains for each thread, of `kRounds` chunks each.
template <class T, u32 kGroup, u32 kChains, u32 kRounds>
__global__ void __launch_bounds__(kMaxNormChains / kChains, kChains)
    rmsnorm_fp8(const __grid_constant__ RmsnormFp8Params p) {
  static_assert(kChains * kRounds <= 2);
  constexpr u32 kChunks = kChains * kRounds;
  float* shared = &dynamic_shared<float>();
  const u32 first = threadIdx.x / kWarpSize * kChains * kWarpSize + threadIdx.x % kWarpSize;
  NormChunk<T, kGroup, true> chunks[2] = {{p, first}, {p, first + (kChains == 2 ? kWarpSize : kMaxNormChains)}};
  const auto for_each_chunk = [&](const auto& visit) {
#pragma unroll
    for (u32 chunk = 0; chunk < kChunks; ++chunk) visit(chunks[chunk], chunk % kChains);
  };
  if (kChains == 1 || blockIdx.x < p.first_wave) for_each_chunk([](const auto& chunk, u32) { chunk.prefetch(); });

  pdl_wait();
  pdl_trigger();

  float sums[kChains] = {};
  for_each_chunk([](auto& chunk, u32) { chunk.load(); });
  for_each_chunk([&](const auto& chunk, u32 chain) { sums[chain] = chunk.add_squares(sums[chain]); });
  for_each_chunk([](const auto& chunk, u32) { chunk.store_sum(); });
  const float scale = inverse_rms(p.norm, sums, shared);
  for_each_chunk([&](const auto& chunk, u32) { chunk.store_normalized(scale); });
}

/// For any width and alignment. It reads the row twice.
template <class T, u32 kGroup>
__global__ void __launch_bounds__(kMaxNormChains) rmsnorm_fp8_unaligned(const __grid_constant__ RmsnormFp8Params p) {
  float* shared = &dynamic_shared<float>();
  const auto for_each_chunk = [&](const auto& visit) {
#pragma unroll 1
    for (u32 first = 0; first * kNormChunk < p.norm.width; first += kMaxNormChains) {
      NormChunk<T, kGroup, false> chunk(p, first + threadIdx.x);
      chunk.load();
      visit(chunk);
    }
  };

  pdl_wait();
  pdl_trigger();

  float sums[1] = {};
  for_each_chunk([&](const auto& chunk) { sums[0] = chunk.add_squares(sums[0]); });
  const float scale = inverse_rms(p.norm, sums, shared);
  for_each_chunk([&](const auto& chunk) {
    chunk.store_sum();
    chunk.store_normalized(scale);
  });
}

}  // namespace kjit::kernels
