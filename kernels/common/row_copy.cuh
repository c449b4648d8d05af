#pragma once

#include <kjit/common/slots.cuh>

namespace kjit::kernels {

/// Two rows of a token that go to the same slot of two caches. Either may be the longer, and `second` may be empty.
struct RowPair {
  const RowCopy& first;
  const RowCopy& second;
  u32 first_bytes;
  u32 second_bytes;
};

/// The whole life of a thread that copies `kUnit` bytes of both rows. Threads are numbered flat over the batch.
///
/// A small batch is pure latency. So the slot and both rows are prefetched before the PDL wait and requested together
/// after it: the kernel waits for memory once, and then only for L2.
template <int kUnit>
__device__ inline void copy_rows(const RowPair& rows, const Slots& slots, i64 tokens, u64 thread, const char* op) {
  const u32 threads_per_token = max(rows.first_bytes, rows.second_bytes) / kUnit;
  const i64 token = static_cast<i64>(thread / threads_per_token);
  const u32 offset = static_cast<u32>(thread % threads_per_token) * kUnit;
  if (token >= tokens) return;
  const bool in_first = offset < rows.first_bytes;
  const bool in_second = offset < rows.second_bytes;
  const char* first_source = rows.first.source + token * rows.first.source_stride;
  const char* second_source = rows.second.source + token * rows.second.source_stride;
  IndexRef index(slots.indices, token);
  if (in_first) prefetch_l2(first_source + offset);
  if (in_second) prefetch_l2(second_source + offset);
  if (offset == 0) index.prefetch();

  pdl_wait();
  pdl_trigger();

  Bytes<kUnit> first{};
  Bytes<kUnit> second{};
  index.request();
  if (in_first) first = load_global<kUnit>(first_source + offset);
  if (in_second) second = load_global<kUnit>(second_source + offset);

  const i64 slot = index.value();
  if (is_writable(slots, slot)) {
    if (in_first) store_global(rows.first.cache + slot * rows.first.cache_stride + offset, first);
    if (in_second) store_global(rows.second.cache + slot * rows.second.cache_stride + offset, second);
  } else if (offset == 0) {
    assert_padding(slots, slot, op);
  }
}

/// The same for a unit that is known only at the call, and is less than the widest.
__device__ __forceinline__ void copy_rows_unaligned(int unit, const RowPair& rows, const Slots& slots, i64 tokens,
                                                    u64 thread, const char* op) {
  switch (unit) {
    case 8:
      return copy_rows<8>(rows, slots, tokens, thread, op);
    case 4:
      return copy_rows<4>(rows, slots, tokens, thread, op);
    case 2:
      return copy_rows<2>(rows, slots, tokens, thread, op);
    default:
      return copy_rows<1>(rows, slots, tokens, thread, op);
  }
}

}  // namespace kjit::kernels
