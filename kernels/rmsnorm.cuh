#pragma once

// RMSNorm of each row, perhaps after adding it to a residual.
//
// A row is cut into chunks of 8 elements. Chain c adds the squares of chunks c, c + 1024 and so on; a butterfly adds
// each group of 32 chains; and another adds the groups. That order is FlashInfer's, and it is the same in every entry
// point, so a result has the same bits at any batch size and alignment. The template is built with subnormals flushed,
// as FlashInfer is.
//
// Threads along x share a row, and those along y take different rows.

#include <kjit/rmsnorm_params.h>

#include <kjit/common/floats.cuh>

namespace kjit::kernels {

/// Eight elements of a row, and those of its residual.
template <class T>
struct Chunk {
  /// Adding -0 changes nothing, so what isn't loaded needs no case of its own.
  static constexpr u32 kMinusZeros = 0x80008000;

  /// Unrounded.
  __device__ float operator[](u32 index) const {
    return __fadd_rn(T::unpack(x.words[index / 2], index % 2), T::unpack(residual.words[index / 2], index % 2));
  }

  __device__ float add_squares(float sum) const {
#pragma unroll
    for (u32 index = 0; index < kNormChunk; ++index) sum = __fmaf_rn((*this)[index], (*this)[index], sum);
    return sum;
  }

  template <class Element>
  __device__ static Bytes<16> packed(const Element& element) {
    Bytes<16> bits;
#pragma unroll
    for (u32 index = 0; index < kNormChunk; index += 2)
      bits.words[index / 2] = T::pack(element(index), element(index + 1));
    return bits;
  }

  __device__ Bytes<16> summed() const {
    return packed([&](u32 index) { return (*this)[index]; });
  }

  /// Unrounded.
  __device__ float normalized(u32 index, float scale, const Bytes<16>& weight, float gain_offset) const {
    const float gain = __fadd_rn(gain_offset, T::unpack(weight.words[index / 2], index % 2));
    return __fmul_rn(__fmul_rn((*this)[index], scale), gain);
  }

  __device__ Bytes<16> normalized(float scale, const Bytes<16>& weight, float gain_offset) const {
    return packed([&](u32 index) { return normalized(index, scale, weight, gain_offset); });
  }

  Bytes<16> x{};
  Bytes<16> residual{kMinusZeros, kMinusZeros, kMinusZeros, kMinusZeros};
};

/// A thread's row. Making it works out addresses, which needs no PDL wait.
struct NormRow {
  __device__ explicit NormRow(const RmsnormParams& p) {
    const u32 row = blockIdx.x * blockDim.y + threadIdx.y;
    const u32 token = p.per_token.quotient(row);
    const u32 head = row - token * p.heads;
    const auto start = [&](const NormRows& rows) {
      return rows.data + token * rows.token_stride + head * rows.head_stride;
    };
    x = start(p.x);
    residual = p.residual.data != nullptr ? start(p.residual) : nullptr;
    out = start(p.out);
    bytes = row < p.rows ? 2 * p.width : 0;
  }

  const char* x;
  char* residual;
  char* out;
  u32 bytes;  ///< 0 for the last block's spare rows, whose threads stay for the barrier.
};

__device__ inline float butterfly_sum(float value) {
#pragma unroll
  for (u32 distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = __fadd_rn(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// From the sums of a thread's chains, which are one in each of `kChains` neighbouring groups.
template <u32 kChains>
__device__ __forceinline__ float inverse_rms(const RmsnormParams& p, const float (&sums)[kChains], float* shared) {
  const u32 lane = threadIdx.x % kWarpSize;
  float* group_sums = shared + threadIdx.y * kWarpSize;
#pragma unroll
  for (u32 chain = 0; chain < kChains; ++chain) {
    const float sum = butterfly_sum(sums[chain]);
    if (lane == 0) group_sums[threadIdx.x / kWarpSize * kChains + chain] = sum;
  }
  __syncthreads();
  const float total = butterfly_sum(lane < p.groups ? group_sums[lane] : 0.0F);
  return rsqrtf(__fmaf_rn(total, fast_reciprocal(static_cast<float>(p.width)), p.eps));
}

/// For aligned rows that fit in registers: `kChains` chains for each thread, of `kRounds` chunks each.
template <class T, u32 kChains, u32 kRounds>
__global__ void __launch_bounds__(kMaxNormChains / kChains, kChains) rmsnorm(const __grid_constant__ RmsnormParams p) {
  constexpr u32 kChunks = kChains * kRounds;
  float* shared = &dynamic_shared<float>();
  const NormRow row(p);
  const u32 first = (threadIdx.x / kWarpSize * kChains * kWarpSize + threadIdx.x % kWarpSize) * kWidestAccess;
  const auto for_each_chunk = [&](const auto& visit) {
#pragma unroll
    for (u32 chunk = 0; chunk < kChunks; ++chunk) {
      const u32 offset = first + (chunk % kChains * kWarpSize + chunk / kChains * kMaxNormChains) * kWidestAccess;
      if (offset < row.bytes) visit(chunk, offset);
    }
  };
  if constexpr (kChains == 1) {
    for_each_chunk([&](u32, u32 offset) {
      if (blockIdx.x == 0) prefetch_l2(p.weight + offset);
      prefetch_l2(row.x + offset);
      if (row.residual != nullptr) prefetch_l2(row.residual + offset);
    });
  }

  pdl_wait();
  pdl_trigger();

  Chunk<T> chunks[kChunks];
  Bytes<16> weights[kChunks] = {};
  for_each_chunk([&](u32 chunk, u32 offset) {
    chunks[chunk].x = load_global<16>(row.x + offset);
    if (row.residual != nullptr) chunks[chunk].residual = load_global<16>(row.residual + offset);
    weights[chunk] = load_global<16>(p.weight + offset);
  });

  float sums[kChains] = {};
#pragma unroll
  for (u32 chunk = 0; chunk < kChunks; ++chunk)
    sums[chunk % kChains] = chunks[chunk].add_squares(sums[chunk % kChains]);
  if (row.residual != nullptr) {
    for_each_chunk([&](u32 chunk, u32 offset) { store_global(row.residual + offset, chunks[chunk].summed()); });
  }

  const float scale = inverse_rms(p, sums, shared);
  for_each_chunk([&](u32 chunk, u32 offset) {
    store_global(row.out + offset, chunks[chunk].normalized(scale, weights[chunk], p.gain_offset));
  });
}

/// For any width and alignment. It goes an element at a time, and reads the row twice.
template <class T>
__global__ void __launch_bounds__(kMaxNormChains) rmsnorm_unaligned(const __grid_constant__ RmsnormParams p) {
  float* shared = &dynamic_shared<float>();
  const NormRow row(p);
  const auto for_each_element = [&](const auto& visit) {
    for (u32 start = threadIdx.x * kWidestAccess; start < row.bytes; start += kMaxNormChains * kWidestAccess) {
#pragma unroll 1
      for (u32 offset = start; offset < min(start + kWidestAccess, row.bytes); offset += sizeof(T)) {
        Chunk<T> alone;
        alone.x.words[0] = load_global<2>(row.x + offset).words[0];
        if (row.residual != nullptr) alone.residual.words[0] = load_global<2>(row.residual + offset).words[0];
        visit(alone, offset);
      }
    }
  };
  const auto store_first = [](char* address, const Bytes<16>& bits) {
    store_global(address, Bytes<2>{static_cast<u16>(bits.words[0])});
  };

  pdl_wait();
  pdl_trigger();

  float sums[1] = {};
  for_each_element([&](const Chunk<T>& alone, u32) { sums[0] = __fmaf_rn(alone[0], alone[0], sums[0]); });
  const float scale = inverse_rms(p, sums, shared);
  for_each_element([&](const Chunk<T>& alone, u32 offset) {
    if (row.residual != nullptr) store_first(row.residual + offset, alone.summed());
    store_first(row.out + offset, alone.normalized(scale, {load_global<2>(p.weight + offset).words[0]}, p.gain_offset));
  });
}

}  // namespace kjit::kernels
