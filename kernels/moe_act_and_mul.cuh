#pragma once

// act_and_mul on the rows that belong to an expert of this rank.
//
// In a small batch a thread loads one piece together with its row's verdict, which saves a round trip. Otherwise the
// verdict comes first, which saves the dead rows' traffic. In a large batch most of the time then goes to starting
// blocks that find nothing to do, so a thread takes two pieces, half a row apart.

#include <kjit/act_and_mul.cuh>
#include <kjit/moe/row_filter.cuh>

namespace kjit::kernels {

template <class T, int kBytes>
__device__ __forceinline__ void gate_if_live(const MoeActAndMulParams& p, Gate gate) {
  const GatePiece<kBytes> piece(p.rows);
  RowVerdict verdict(p.filter, piece.row);
  if (p.is_eager) piece.prefetch();

  pdl_wait();
  pdl_trigger();

  verdict.request();
  if (!p.is_eager && !verdict.is_live()) return;
  const Bytes<kBytes> gate_bits = load_global<kBytes>(piece.gates);
  const Bytes<kBytes> up_bits = load_global<kBytes>(piece.ups);
  if (piece.thread < p.rows.pieces && verdict.is_live()) store_global(piece.out, gated<T>(gate, gate_bits, up_bits));
}

template <class T, Gate kGate>
__global__ void __launch_bounds__(kActivationBlock)
    moe_act_and_mul_small(const __grid_constant__ MoeActAndMulParams p) {
  gate_if_live<T, kWidestAccess>(p, kGate);
}

/// `p.rows` counts only the pieces of each output row's first half.
template <class T, Gate kGate>
__global__ void __launch_bounds__(kActivationBlock)
    moe_act_and_mul_large(const __grid_constant__ MoeActAndMulParams p) {
  const GatePiece<kWidestAccess> piece(p.rows);
  const i64 half = i64{p.rows.row_pieces} * kWidestAccess;
  RowVerdict verdict(p.filter, piece.row);

  pdl_wait();
  pdl_trigger();

  verdict.request();
  if (piece.thread >= p.rows.pieces || !verdict.is_live()) return;
  Bytes<kWidestAccess> bits[4];  // Two of the gate, then two of the up projection.
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter)
    bits[quarter] = load_global<kWidestAccess>(piece.gates + quarter * half);
  store_global(piece.out, gated<T>(kGate, bits[0], bits[2]));
  store_global(piece.out + half, gated<T>(kGate, bits[1], bits[3]));
}

template <class T>
__global__ void moe_act_and_mul_unaligned(const __grid_constant__ MoeActAndMulParams p) {
  gate_if_live<T, sizeof(T)>(p, p.rows.gate);
}

}  // namespace kjit::kernels
