#pragma once

#include <kjit/common/slots.cuh>
#include <kjit/common/unit.cuh>

namespace kjit::kernels {

/// Two rows of a token that go to the same slot of two caches. Either may be the longer, and `second` may be empty.
struct RowPair {
  const RowCopy& first;
  const RowCopy& second;
  u32 first_bytes;
  u32 second_bytes;
};

/// The whole life of a thread that copies `unit` bytes of both rows. Threads are numbered flat over the batch.
///
/// A small batch is pure latency. So the slot and both rows are prefetched before the PDL wait and requested together
/// after it: the kernel waits for memory once, and then only for L2.
__device__ __forceinline__ void copy_rows(int unit, const RowPair& rows, const Slots& slots, u64 thread,
                                          const char* op) {
  const u32 threads_per_token = max(rows.first_bytes, rows.second_bytes) / unit;
  const i64 token = static_cast<i64>(thread / threads_per_token);
  const u32 offset = static_cast<u32>(thread % threads_per_token) * unit;
  if (token >= slots.count) return;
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

  Unit first;
  Unit second;
  index.request();
  if (in_first) first.load(first_source + offset, unit);
  if (in_second) second.load(second_source + offset, unit);

  const i64 slot = index.value();
  if (is_writable(slots, slot)) {
    if (in_first) first.store(rows.first.cache.at(slot, offset), unit);
    if (in_second) second.store(rows.second.cache.at(slot, offset), unit);
  } else if (offset == 0) {
    assert_padding(slots, slot, op);
  }
}

}  // namespace kjit::kernels
