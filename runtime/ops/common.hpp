#pragma once

// What the ops' host code shares.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "base/format.hpp"
#include "kernels/common/params.h"
#include "kjit/match.hpp"
#include "ops/model.hpp"
#include "ops/op.hpp"

namespace kjit::ops {

/// A built-in's template. It is never destroyed, so a thread may still be using it while the process exits.
inline const Template* immortal(Declaration declaration) {
  declaration.source = "#include <kjit/" + declaration.name + ".cuh>\n";
  declaration.params.push_back(pdl());
  declaration.min_target = {80};
  return new Template(std::move(declaration));
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

/// Finds the widest access, up to 16 bytes, that suits every address and size it is shown.
class Alignment {
 public:
  void add(std::int64_t bytes) { bits_ |= static_cast<std::uint64_t>(bytes); }

  void add(const kernels::RowCopy& copy) {
    add(reinterpret_cast<std::intptr_t>(copy.source) | reinterpret_cast<std::intptr_t>(copy.cache));
    add(copy.source_stride | copy.cache_stride);
  }

  /// Its start, and its strides other than the innermost.
  void add(const Tensor& tensor) {
    bits_ |= reinterpret_cast<std::uintptr_t>(tensor.data);
    for (std::size_t dim = 0; dim + 1 < tensor.rank; ++dim) {
      if (tensor.shape[dim] > 1) add(tensor.stride_bytes(dim));
    }
  }

  int bytes() const { return static_cast<int>(bits_ & -bits_); }

 private:
  std::uint64_t bits_ = kernels::kWidestAccess;
};

/// Checks an int32 or int64 vector of any stride.
[[gnu::always_inline]] inline kernels::IndexList index_list(Matcher& match, const char* name, const Tensor& tensor,
                                                            Extent& count) {
  match(name, tensor).shape({count}).dtype({int32, int64});
  return {.data = static_cast<const char*>(tensor.data),
          .stride = tensor.stride_bytes(0),
          .is_wide = tensor.dtype == int64};
}

/// Checks the slots and their bound against the row counts of the caches that they address.
[[gnu::always_inline]] inline kernels::Slots slots_of(Matcher& match, const Tensor& indices, Extent& tokens,
                                                      const SlotOptions& options,
                                                      std::initializer_list<std::int64_t> cache_rows) {
  const std::int64_t rows = std::min(cache_rows);
  if (options.size_limit > rows) {
    match.fail("size_limit is " + std::to_string(options.size_limit) + ", expected at most the caches' " +
               std::to_string(rows) + " rows");
  }
  return {.indices = index_list(match, "indices", indices, tokens),
          .limit = options.size_limit > 0 ? options.size_limit : rows,
          .reserved = options.reserved_skip_index,
          .skip_negative = options.skip_negative};
}

/// For a size that the caller may state although the tensors tell it. 0 states nothing.
[[gnu::always_inline]] inline void check_stated(const Matcher& match, const char* name, std::int64_t stated,
                                                const char* tensor, std::int64_t found) {
  if (stated == 0 || stated == found) return;
  match.fail(std::string(name) + " is " + std::to_string(stated) + ", expected " + std::to_string(found) +
             " to match " + tensor);
}

}  // namespace kjit::ops
