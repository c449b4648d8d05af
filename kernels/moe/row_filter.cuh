#pragma once

#include <kjit/moe/params.h>

#include <kjit/common/ptx.cuh>

namespace kjit::kernels {

/// A RowFilter's verdict on one row. Making it works out the addresses, which needs no PDL wait.
class RowVerdict {
 public:
  __device__ RowVerdict(const RowFilter& filter, u32 row)
      : filter_(filter), row_(row), sign_at_(filter.signs + filter.per_id.quotient(row) * filter.signs_stride) {}

  /// The loads don't depend on each other.
  __device__ void request() {
    sign_ = load_global<4>(sign_at_).words[0];
    if (filter_.sorted == nullptr) return;
    assignment_ = load_global<4>(filter_.sorted + row_).words[0];
    total_ = static_cast<i32>(load_global<4>(filter_.total).words[0]);
  }

  __device__ bool is_live() const {
    return sign_ >> 31 == 0 && assignment_ < filter_.assignments && static_cast<i32>(row_) < total_;
  }

 private:
  const RowFilter& filter_;
  u32 row_;
  const char* sign_at_;
  u32 sign_ = 0;
  u32 assignment_ = 0;
  i32 total_ = 0x7FFFFFFF;
};

}  // namespace kjit::kernels
