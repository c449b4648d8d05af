#pragma once

#include <kjit/common/params.h>

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

/// One element of an IndexList. Making it works out the address, which needs no PDL wait.
class IndexRef {
 public:
  __device__ IndexRef(const IndexList& list, i64 element)
      : address_(list.data + element * list.stride), is_wide_(list.is_wide) {}

  __device__ void prefetch() const { prefetch_l2(address_); }

  /// In halves, and an int32 twice. A branch on the index type would stall the loads that follow.
  __device__ void request() {
    low_ = load_global<4>(address_).words[0];
    high_ = load_global<4>(address_ + (is_wide_ ? 4 : 0)).words[0];
  }

  __device__ i64 value() const { return static_cast<i64>(u64{static_cast<u32>(high())} << 32 | low_); }

  /// Within `[0, most]`.
  __device__ u32 clamped(u32 most) const { return min(high() != 0 ? ~static_cast<u32>(high() >> 31) : low_, most); }

 private:
  __device__ i32 high() const { return static_cast<i32>(high_) >> (is_wide_ ? 0 : 31); }

  const char* address_;
  bool is_wide_;
  u32 low_ = 0;
  u32 high_ = 0;
};

__device__ inline void store_index(const IndexOutput& list, i64 element, i64 value) {
  char* address = list.data + element * list.stride;
  store_global(address, Bytes<4>{static_cast<u32>(value)});
  if (list.is_wide) store_global(address + 4, Bytes<4>{static_cast<u32>(value >> 32)});
}

__device__ inline bool is_writable(const Slots& slots, i64 slot) {
  return static_cast<u64>(slot) < static_cast<u64>(slots.limit) && slot != slots.reserved;
}

/// For a slot that is not writable.
__device__ inline void assert_padding(const Slots& slots, i64 slot, const char* op) {
  if (slot < 0 ? !slots.skip_negative : slot != slots.reserved) device_assert_failed(op, "0 <= slot < size_limit");
}

}  // namespace kjit::kernels
