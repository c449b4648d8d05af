#pragma once

// Checks an op's tensors against patterns, on the stack:
//
//   Matcher match("scale");
//   Extent rows, width;
//   match("x", x).shape({rows, width}).dtype({fp16, bf16}).dense_last();
//   match("y", y).shape({rows, width}).dtype_of("x", x).dense_last().writable();
//
// A mismatch throws an Error such as "scale: y has shape [4, 64], expected [4, 128] to match x".

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "kjit/dtype.hpp"
#include "kjit/export.h"
#include "kjit/tensor.hpp"

namespace kjit {

/// A size that tensors share. The first to match it sets it.
struct Extent {
  std::int64_t size = -1;
  const char* source = nullptr;  ///< The argument that set it.
};

/// One place in a pattern: a shared extent, or a fixed size.
struct Dim {
  Dim(Extent& shared) : extent(&shared), size(shared.size) {}
  constexpr Dim(std::int64_t fixed) : size(fixed) {}

  Extent* extent = nullptr;
  std::int64_t size;
};

inline constexpr Dim kAnySize{-1};

/// One argument under check.
class KJIT_API Match {
 public:
  using Pattern = std::initializer_list<Dim>;

  Match(const char* op, const char* name, const Tensor& tensor) : op_(op), name_(name), tensor_(&tensor) {}

  [[gnu::always_inline]] const Match& shape(Pattern pattern) const {
    if (tensor_->rank != pattern.size() || !bind(pattern, tensor_->shape.data())) fail_shape(pattern, false);
    return *this;
  }

  /// A matrix with contiguous rows. `[count, heads, dim]` counts as one of width `heads * dim`.
  [[gnu::always_inline]] const Match& rows(Dim count, Dim width) const {
    const Tensor& t = *tensor_;
    const bool heads = t.rank == 3;
    const std::array<std::int64_t, 2> sizes{t.shape[0], heads ? t.shape[1] * t.shape[2] : t.shape[1]};
    if ((t.rank != 2 && !heads) || !bind({count, width}, sizes.data())) fail_shape({count, width}, heads);
    if (heads && t.shape[1] > 1 && t.strides[1] != t.shape[2] && !t.empty()) fail_strides("contiguous rows");
    return dense_last();
  }

  const Match& dense_last() const {
    const Tensor& t = *tensor_;
    if (t.rank > 0 && t.strides[t.rank - 1] != 1 && t.shape[t.rank - 1] > 1 && !t.empty()) {
      fail_strides("an innermost stride of 1");
    }
    return *this;
  }

  /// No two elements share an address, as they do in a broadcast view.
  const Match& writable() const {
    const Tensor& t = *tensor_;
    std::int64_t span = 1;
#pragma GCC unroll 5
    for (std::size_t dim = Tensor::kMaxRank; dim-- > 0;) {
      if (dim >= t.rank || t.shape[dim] <= 1) continue;
      if (t.strides[dim] < span) return writable_in_any_order();
      span += t.strides[dim] * (t.shape[dim] - 1);
    }
    return *this;
  }

  const Match& dtype(std::initializer_list<DType> allowed) const {
    if (std::ranges::find(allowed, tensor_->dtype) == allowed.end()) fail_dtype(allowed, nullptr);
    return *this;
  }

  const Match& dtype_of(const char* name, const Tensor& other) const {
    if (tensor_->dtype != other.dtype) fail_dtype({other.dtype}, name);
    return *this;
  }

 private:
  // Inlined and unrolled, a pattern is a few comparisons.
  [[gnu::always_inline]] bool bind(Pattern pattern, const std::int64_t* sizes) const {
    const std::int64_t* size = sizes;
#pragma GCC unroll 4
    for (const Dim& dim : pattern) {
      if (*size < 0 || (dim.size >= 0 && dim.size != *size)) return false;
      ++size;
    }
#pragma GCC unroll 4
    for (const Dim& dim : pattern) {
      if (dim.extent != nullptr && dim.extent->size < 0) *dim.extent = {*sizes, name_};
      if (dim.extent != nullptr && dim.extent->size != *sizes) return false;  // One extent twice in a pattern.
      ++sizes;
    }
    return true;
  }

  const Match& writable_in_any_order() const;
  [[noreturn, gnu::cold]] void fail_shape(Pattern pattern, bool heads_flattened) const;
  [[noreturn, gnu::cold]] void fail_strides(const char* expected) const;
  [[noreturn, gnu::cold]] void fail_dtype(std::initializer_list<DType> allowed, const char* source) const;

  const char* op_;
  const char* name_;
  const Tensor* tensor_;
};

/// The arguments of one call. They must be on one CUDA device, and aligned to their elements.
class KJIT_API Matcher {
 public:
  explicit Matcher(const char* op) : op_(op) {}

  Match operator()(const char* name, const Tensor& tensor) {
    if (first_ == nullptr) {
      first_ = name;
      device_ = tensor.device;
    }
    const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
    const auto misaligned = address & static_cast<std::uintptr_t>(size_of(tensor.dtype) - 1);
    if (tensor.device != device_ || device_ < kCurrentDevice || tensor.rank > Tensor::kMaxRank || misaligned != 0 ||
        (address == 0 && !tensor.empty())) {
      fail_memory(name, tensor);
    }
    return {op_, name, tensor};
  }

  int device() const { return device_; }

  /// Throws "op: problem", for the checks that no pattern states.
  [[noreturn, gnu::cold]] void fail(const std::string& problem) const;

 private:
  [[noreturn, gnu::cold]] void fail_memory(const char* name, const Tensor& tensor) const;

  const char* op_;
  const char* first_ = nullptr;
  int device_ = kCurrentDevice;
};

}  // namespace kjit
