#pragma once

// The parts that the ops' params structs share. Strides are in bytes.

#include "types.h"

namespace kjit::kernels {

constexpr int kWidestAccess = 16;

/// Division by a number that the host knows, in two multiplications. A zeroed one gives 0.
struct Divisor {
  static constexpr Divisor of(u32 value) { return {~u64{0} / value}; }

  /// Exact below 2^32 - 1. The reciprocal is a little short, and adding 1 makes up for that.
  constexpr u32 quotient(u32 dividend) const {
    const u64 next = dividend + 1;
    return static_cast<u32>(((reciprocal >> 32) * next + ((reciprocal & 0xFFFFFFFF) * next >> 32)) >> 32);
  }

  u64 reciprocal;
};

/// An int32 or int64 vector.
struct IndexList {
  const char* data;
  i64 stride;
  bool is_wide;
};

struct IndexOutput {
  char* data;
  i64 stride;
  bool is_wide;
};

/// Where each token goes in a cache.
struct Slots {
  IndexList indices;
  i64 count;  ///< Later tokens have none.
  i64 limit;
  i64 reserved;  ///< Negative for none.
  bool skip_negative;
};

/// A row for each slot. In a paged cache the rows lie in blocks, and a row's heads may lie apart. The gaps are what
/// that adds to the address that a plain matrix would give, so both take the same instructions and no branch.
struct Cache {
  /// It wraps, so that it may be worked out before the slot is checked.
  constexpr u64 row_offset(i64 slot) const {
    return static_cast<u64>(slot) * static_cast<u64>(stride) +
           per_block.quotient(static_cast<u32>(slot)) * static_cast<u64>(block_gap);
  }
  constexpr char* at(i64 slot, u32 byte) const {
    return data + (byte + per_head.quotient(byte) * head_gap) + static_cast<i64>(row_offset(slot));
  }

  char* data;
  i64 stride;
  Divisor per_block;  ///< By a block's slots.
  i64 block_gap;
  Divisor per_head;  ///< By a head's bytes.
  i64 head_gap;
};

/// A batch of rows, and the cache that they go to.
struct RowCopy {
  const char* source;
  i64 source_stride;
  Cache cache;
};

}  // namespace kjit::kernels
