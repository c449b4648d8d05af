#pragma once

// What the ops' host code shares.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>

#include "base/format.hpp"
#include "kernels/common/params.h"
#include "kjit/match.hpp"
#include "ops/model.hpp"
#include "ops/op.hpp"
#include "spec/builtin.hpp"

namespace kjit::ops {

/// A built-in's template. It is never destroyed, so a thread may still be using it while the process exits.
inline const Template* immortal(Declaration declaration) {
  if (declaration.source.empty()) declaration.source = "#include <kjit/" + declaration.name + ".cuh>\n";
  if (std::ranges::count(declaration.params, "pdl", &Param::name) == 0) declaration.params.push_back(pdl());
  declaration.min_target = {80};
  return new Template(builtin_template(std::move(declaration)));
}

inline Param half_dtype() { return dtype("dtype").one_of({fp16, bf16}).defaults_to(bf16); }

inline constexpr const char* kArithmeticDoc = R"("sglang" gives the bits of SGLang's kernels.)";

/// For a kernel that every model uses, and whose key is the dtype alone.
inline void plan_dtype(const Model& model, Needs& needs) {
  needs.add(text("dtype={}", name_of(model.dtype.value)), {model.dtype.from});
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

/// Finds the widest access, up to 16 bytes, that suits every address and size it is shown.
class Alignment {
 public:
  void add(std::int64_t bytes) { bits_ |= static_cast<std::uint64_t>(bytes); }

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

inline kernels::IndexOutput index_output(Matcher& match, const char* name, const Tensor& tensor, Extent& count) {
  const kernels::IndexList list = index_list(match, name, tensor, count);
  match(name, tensor).writable();
  return {static_cast<char*>(tensor.data), list.stride, list.is_wide};
}

/// Whether a tensor that may be left out is.
inline bool is_absent(const Tensor& tensor) { return tensor.rank == 0 && tensor.data == nullptr; }

/// For such a tensor where the other arguments call for it.
inline void require(const Matcher& match, const char* name, const Tensor& tensor) {
  if (is_absent(tensor)) match.fail(text("{} is missing, and the other arguments need it", name));
}

inline float checked_eps(const Matcher& match, float eps) {
  if (!std::isfinite(eps) || eps < 0) match.fail(text("eps is {}, expected a finite number that is not negative", eps));
  return eps;
}

/// For a size that the caller may state although the tensors tell it. 0 states nothing.
[[gnu::always_inline]] inline void check_stated(const Matcher& match, const char* name, std::int64_t stated,
                                                const char* tensor, std::int64_t found) {
  if (stated == 0 || stated == found) return;
  match.fail(std::string(name) + " is " + std::to_string(stated) + ", expected " + std::to_string(found) +
             " to match " + tensor);
}

}  // namespace kjit::ops
