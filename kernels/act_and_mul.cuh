#pragma once

// out = activation(gate) * up, where gate and up are the two halves of a row of x.
//
// A piece is 16 bytes of the output, or one element for views that are not aligned. Pieces are numbered flat over the
// batch, and a thread takes one. Two for each thread are up to 12% slower at a few hundred tokens.

#include <kjit/act_and_mul_params.h>

#include <kjit/common/floats.cuh>

namespace kjit::kernels {

__device__ inline float sigmoid(float x) {
  constexpr float kLog2E = 1.44269504F;
  return fast_reciprocal(__fadd_rn(1.0F, exp2f(__fmul_rn(x, -kLog2E))));
}

__device__ __forceinline__ float activate(Gate gate, float x) {
  if (gate == Gate::kSilu) return __fmul_rn(x, sigmoid(x));
  if (gate == Gate::kGelu) {
    constexpr float kRootOfHalf = 0.707106781F;
    const float half = __fmul_rn(x, 0.5F);
    return __fmaf_rn(half, erff(__fmul_rn(x, kRootOfHalf)), half);
  }
  constexpr float kRootOfTwoOverPi = 0.797884561F;
  const float inner = __fmul_rn(__fmaf_rn(__fmul_rn(__fmul_rn(x, 0.044715F), x), x, x), kRootOfTwoOverPi);
  if (gate == Gate::kSglangGeluTanh) return __fmul_rn(x, __fmul_rn(__fadd_rn(fast_tanh(inner), 1.0F), 0.5F));
  // The same, without the cancellation where x is negative.
  return __fmul_rn(x, sigmoid(__fmul_rn(inner, 2.0F)));
}

template <class T, int kBytes>
__device__ __forceinline__ Bytes<kBytes> gated(Gate gate, const Bytes<kBytes>& gates, const Bytes<kBytes>& ups) {
  Bytes<kBytes> out;
#pragma unroll
  for (int word = 0; word * 4 < kBytes; ++word) {
    const auto product = [&](bool high) {
      return __fmul_rn(activate(gate, T::unpack(gates.words[word], high)), T::unpack(ups.words[word], high));
    };
    out.words[word] = static_cast<Bytes<kBytes>::Word>(T::pack(product(false), kBytes > 2 ? product(true) : 0.0F));
  }
  return out;
}

/// Where this thread's piece lies. Spare threads repeat the last piece's loads, which saves a branch before them.
template <int kBytes>
struct GatePiece {
  __device__ __forceinline__ explicit GatePiece(const ActAndMulParams& p) {
    thread = blockIdx.x * kActivationBlock + threadIdx.x;
    const u32 piece = min(thread, p.pieces - 1);
    row = p.per_row.quotient(piece);
    const i64 offset = i64{piece - row * p.row_pieces} * kBytes;
    gates = p.x + row * p.x_stride + offset;
    ups = gates + i64{p.row_pieces} * kBytes;
    out = p.out + row * p.out_stride + offset;
  }

  __device__ void prefetch() const {
    prefetch_l2(gates);
    prefetch_l2(ups);
  }

  u32 thread;
  u32 row;
  const char* gates;
  const char* ups;
  char* out;
};

template <class T, int kBytes>
__device__ __forceinline__ void gate_piece(const ActAndMulParams& p, Gate gate) {
  const GatePiece<kBytes> piece(p);
  if (blockIdx.x < p.first_wave) piece.prefetch();

  pdl_wait();
  pdl_trigger();

  const Bytes<kBytes> gate_bits = load_global<kBytes>(piece.gates);
  const Bytes<kBytes> up_bits = load_global<kBytes>(piece.ups);
  if (piece.thread < p.pieces) store_global(piece.out, gated<T>(gate, gate_bits, up_bits));
}

template <class T, Gate kGate>
__global__ void __launch_bounds__(kActivationBlock) act_and_mul(const __grid_constant__ ActAndMulParams p) {
  gate_piece<T, kWidestAccess>(p, kGate);
}

template <class T>
__global__ void act_and_mul_unaligned(const __grid_constant__ ActAndMulParams p) {
  gate_piece<T, sizeof(T)>(p, p.gate);
}

}  // namespace kjit::kernels
