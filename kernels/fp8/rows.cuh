#pragma once

// The entry points of the ops whose values each come from one place in a row of x. A thread takes a piece of `kChunks`
// neighbouring chunks. `Source` makes a value from an element of each of the row's `kParts` equal parts.

#include <kjit/common/slots.cuh>
#include <kjit/fp8/group.cuh>

namespace kjit::kernels {

template <class T, u32 kGroup, class Source, u32 kChunks, bool kAligned>
__device__ __forceinline__ auto quantized_piece(const QuantizeParams& p, const char* x, bool round_activation) {
  const u32 part_bytes = p.row_pieces * kChunks * kWidestAccess;
  Bytes<16> bits[Source::kParts][kChunks];
#pragma unroll
  for (u32 part = 0; part < Source::kParts; ++part) {
#pragma unroll
    for (u32 chunk = 0; chunk < kChunks; ++chunk)
      bits[part][chunk] = load_chunk<kAligned>(x + part * part_bytes + chunk * kWidestAccess);
  }
  float values[kChunks * kFp8Chunk];
  const auto fill = [&](bool rounds) {
#pragma unroll
    for (u32 index = 0; index < kChunks * kFp8Chunk; ++index) {
      const auto element = [&](u32 part) {
        return T::unpack(bits[part][index / kFp8Chunk].words[index % kFp8Chunk / 2], index % 2);
      };
      values[index] = Source::template value<T>(element, rounds);
    }
  };
  round_activation ? fill(true) : fill(false);
  return Fp8Piece<T, kGroup, kChunks * kFp8Chunk, Source::kIsRounded>(values, p.out.power_of_two);
}

/// For all the rows of a matrix, where x and q are aligned and have no gaps.
template <class T, u32 kGroup, class Source, u32 kChunks>
__global__ void __launch_bounds__(kMaxFp8Block) quantize_dense(const __grid_constant__ QuantizeParams p) {
  constexpr u32 kElements = kChunks * kFp8Chunk;
  const u32 piece = blockIdx.x * blockDim.x + threadIdx.x;
  if (piece >= p.pieces) return;
  const u32 row = p.per_row.quotient(piece);
  const u32 earlier = row * p.row_pieces;
  const char* x = computed_now(p.x + u64{piece + (Source::kParts - 1) * earlier} * kElements * sizeof(T));
  if (blockIdx.x < p.first_wave) {
#pragma unroll
    for (u32 part = 0; part < Source::kParts; ++part) prefetch_l2(x + part * p.row_pieces * kChunks * kWidestAccess);
  }

  pdl_wait();
  pdl_trigger();

  const Fp8Place place{p.out.q + u64{piece} * kElements,
                       scale_address<kGroup>(p.out, row, (piece - earlier) * kElements)};
  quantized_piece<T, kGroup, Source, kChunks, true>(p, x, false).template store<true>(place, p.out.nan_flip);
}

/// For every other call. Blocks along y take different matrices. The host doesn't know how many rows hold tokens, so
/// those along x stride over them.
template <class T, u32 kGroup, class Source, u32 kChunks, bool kAligned>
__global__ void __launch_bounds__(kMaxFp8Block) quantize_filtered(const __grid_constant__ FilteredQuantizeParams p) {
  const QuantizeParams& matrix = p.matrix;
  const bool has_counts = p.row_counts.data != nullptr;
  const bool has_ids = p.sorted.data != nullptr;
  IndexRef count(p.row_counts, blockIdx.y);

  pdl_wait();
  pdl_trigger();

  if (has_counts) count.request();
  for (u32 thread = blockIdx.x * blockDim.x + threadIdx.x;; thread += gridDim.x * blockDim.x) {
    const u32 piece = min(thread, matrix.pieces - 1);
    const u32 row = matrix.per_row.quotient(piece);
    IndexRef id(p.sorted, row);
    if (has_ids) id.request();
    if (thread >= (has_counts ? count.clamped(p.rows) : p.rows) * matrix.row_pieces) return;
    const bool is_token = !has_ids || static_cast<u64>(id.value()) < static_cast<u64>(p.assignments);
    if (!__any_sync(kAllLanes, is_token)) continue;

    const u32 column = (piece - row * matrix.row_pieces) * kChunks * kFp8Chunk;
    const char* x = matrix.x + blockIdx.y * p.x_stride + row * matrix.x_stride + column * sizeof(T);
    const Fp8Place place{matrix.out.q + blockIdx.y * p.q_stride + row * matrix.out.q_stride + column,
                         scale_address<kGroup>(matrix.out, row, column) + blockIdx.y * p.scales_stride};
    const auto quantized = quantized_piece<T, kGroup, Source, kChunks, kAligned>(matrix, x, p.round_activation);
    if (is_token) quantized.template store<kAligned>(place, matrix.out.nan_flip);
  }
}

}  // namespace kjit::kernels
