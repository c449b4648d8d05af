#pragma once

// The entry points of the ops whose values each come from one place in a row of x. A thread takes a piece of
// `kElements` neighbouring values. `Source` makes a value from an element of each of the row's `kParts` equal parts.
//
// Threads leave a warp in whole groups, so the others' shuffles need no mask.

#include <kjit/common/slots.cuh>
#include <kjit/fp8/group.cuh>

namespace kjit::kernels {

template <class T, u32 kGroup, class Source, u32 kElements, bool kAligned>
__device__ __forceinline__ auto quantized_piece(const QuantizeParams& p, const char* x, bool round_activation) {
  constexpr u32 kBytes = kElements * sizeof(T);
  constexpr u32 kLoadBytes = kBytes < kWidestAccess ? kBytes : kWidestAccess;
  constexpr u32 kLoaded = kLoadBytes / sizeof(T);
  Bytes<kLoadBytes> bits[Source::kParts][kBytes / kLoadBytes];
#pragma unroll
  for (u32 part = 0; part < Source::kParts; ++part) {
#pragma unroll
    for (u32 load = 0; load < kBytes / kLoadBytes; ++load)
      bits[part][load] = load_chunk<kAligned, kLoadBytes>(x + part * p.row_pieces * kBytes + load * kLoadBytes);
  }
  float values[kElements];
  const auto fill = [&](bool rounds) {
#pragma unroll
    for (u32 index = 0; index < kElements; ++index) {
      const auto element = [&](u32 part) {
        return T::unpack(bits[part][index / kLoaded].words[index % kLoaded / 2], index % 2);
      };
      values[index] = Source::template value<T>(element, rounds);
    }
  };
  round_activation ? fill(true) : fill(false);
  return Fp8Piece<T, kGroup, kElements, Source::kIsRounded>(values, p.out.power_of_two);
}

/// A piece of a matrix where x and q are aligned and have no gaps. Making it needs no PDL wait.
template <class T, u32 kGroup, class Source, u32 kElements>
class DensePiece {
 public:
  __device__ DensePiece(const QuantizeParams& p, u32 number)
      : p_(p),
        number_(number),
        row_(p.per_row.quotient(number)),
        x_(computed_now(p.x + u64{number + (Source::kParts - 1) * row_ * p.row_pieces} * kBytes)) {}

  __device__ u32 row() const { return row_; }

  __device__ void prefetch() const {
#pragma unroll
    for (u32 part = 0; part < Source::kParts; ++part) prefetch_l2(x_ + part * p_.row_pieces * kBytes);
  }

  __device__ __forceinline__ void quantize() const {
    const Fp8Place place{p_.out.q + u64{number_} * kElements,
                         scale_address<kGroup>(p_.out, row_, (number_ - row_ * p_.row_pieces) * kElements)};
    quantized_piece<T, kGroup, Source, kElements, true>(p_, x_, false).template store<true>(place, p_.out.nan_flip);
  }

 private:
  static constexpr u32 kBytes = kElements * sizeof(T);

  const QuantizeParams& p_;
  u32 number_;
  u32 row_;
  const char* x_;
};

/// For all the rows of such a matrix.
template <class T, u32 kGroup, class Source, bool kIsSmall>
__global__ void __launch_bounds__(kMaxFp8Block) quantize_dense(const __grid_constant__ QuantizeParams p) {
  constexpr u32 kElements = kIsSmall ? small_piece(kGroup) : large_piece(Source::kParts);
  const u32 number = blockIdx.x * blockDim.x + threadIdx.x;
  if (number >= p.pieces) return;
  const DensePiece<T, kGroup, Source, kElements> piece(p, number);
  // A large batch behind a GEMM would lose up to 8% by it.
  if constexpr (kIsSmall) piece.prefetch();

  pdl_wait();
  pdl_trigger();

  piece.quantize();
}

/// For such a matrix with both a count and `sorted`. Most of its rows may be padding.
template <class T, u32 kGroup, class Source>
__global__ void __launch_bounds__(kMaxSortedBlock) quantize_sorted(const __grid_constant__ FilteredQuantizeParams p) {
  const u32 number = blockIdx.x * blockDim.x + threadIdx.x;
  if (number >= p.matrix.pieces) return;
  const DensePiece<T, kGroup, Source, large_piece(Source::kParts)> piece(p.matrix, number);
  IndexRef count(p.row_counts, 0);

  pdl_wait();
  pdl_trigger();

  const u32 assignment = load_global<4>(p.sorted + piece.row()).words[0];
  count.request();
  if (assignment < p.assignments && piece.row() < count.value()) piece.quantize();
}

/// For every other call. Blocks along y take different matrices. The host doesn't know how many rows hold tokens, so
/// those along x stride over them.
template <class T, u32 kGroup, class Source, bool kAligned>
__global__ void __launch_bounds__(kMaxFp8Block) quantize_strided(const __grid_constant__ FilteredQuantizeParams p) {
  constexpr u32 kElements = kAligned ? large_piece(Source::kParts) : small_piece(kGroup);
  const QuantizeParams& matrix = p.matrix;
  IndexRef count(p.row_counts, blockIdx.y);

  pdl_wait();
  pdl_trigger();

  u32 pieces = matrix.pieces;
  if (p.row_counts.data != nullptr) {
    count.request();
    pieces = count.clamped(p.rows) * matrix.row_pieces;
  }
  for (u32 number = blockIdx.x * blockDim.x + threadIdx.x; number < pieces; number += gridDim.x * blockDim.x) {
    const u32 row = matrix.per_row.quotient(number);
    const u32 column = (number - row * matrix.row_pieces) * kElements;
    const char* x = matrix.x + blockIdx.y * p.x_stride + row * p.x_row_stride + column * sizeof(T);
    const Fp8Place place{matrix.out.q + blockIdx.y * p.q_stride + row * matrix.out.q_stride + column,
                         scale_address<kGroup>(matrix.out, row, column) + blockIdx.y * p.scales_stride};
    const bool is_token = p.sorted == nullptr || load_global<4>(p.sorted + row).words[0] < p.assignments;
    const auto quantized = quantized_piece<T, kGroup, Source, kElements, kAligned>(matrix, x, p.round_activation);
    if (is_token) quantized.template store<kAligned>(place, matrix.out.nan_flip);
  }
}

}  // namespace kjit::kernels
