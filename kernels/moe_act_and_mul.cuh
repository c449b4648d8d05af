#pragma once

// act_and_mul on the rows that belong to an expert of this rank, with the same map of threads.
//
// An eager kernel loads a piece together with its row's verdict, which saves a round trip. Otherwise the verdict comes
// first, which saves the dead rows' traffic.

#include <kjit/act_and_mul.cuh>
#include <kjit/moe/row_filter.cuh>

namespace kjit::kernels {

template <class T, int kBytes, bool kIsEager>
__device__ __forceinline__ void gate_live_piece(const MoeActAndMulParams& p, Gate gate) {
  const GatePiece<kBytes> piece(p.rows);
  RowVerdict verdict(p.filter, piece.row);
  if (kIsEager) piece.prefetch();

  pdl_wait();
  pdl_trigger();

  verdict.request();
  if (!kIsEager && !verdict.is_live()) return;
  const Bytes<kBytes> gate_bits = load_global<kBytes>(piece.gates);
  const Bytes<kBytes> up_bits = load_global<kBytes>(piece.ups);
  if (piece.thread < p.rows.pieces && verdict.is_live()) store_global(piece.out, gated<T>(gate, gate_bits, up_bits));
}

template <class T, Gate kGate, bool kIsEager>
__global__ void __launch_bounds__(kActivationBlock) moe_act_and_mul(const __grid_constant__ MoeActAndMulParams p) {
  gate_live_piece<T, kWidestAccess, kIsEager>(p, kGate);
}

template <class T>
__global__ void moe_act_and_mul_unaligned(const __grid_constant__ MoeActAndMulParams p) {
  gate_live_piece<T, sizeof(T), false>(p, p.rows.gate);
}

}  // namespace kjit::kernels
