#pragma once

// What the ops that write fp8 groups share.

#include "kernels/fp8/params.h"
#include "kjit/ops/fp8.hpp"
#include "ops/common.hpp"

namespace kjit::ops {

template <>
inline constexpr std::array<std::string_view, 3> kWords<NanAs>{"nan", "max", "min"};

inline constexpr const char* kPowerOfTwoDoc = "Rounds each scale up to one.";
inline constexpr const char* kNanAsDoc = "What a NaN is quantized to: NaN, 448 or -448.";

struct Fp8Output {
  kernels::Fp8Rows rows;
  std::int64_t group_size;  ///< 0 where the rows are empty.
};

/// Checks q and the scales. q has x's shape, but for its `width`.
Fp8Output fp8_output(Matcher& match, const Tensor& x, Extent& width, const Tensor& q, const Tensor& scales,
                     bool power_of_two, NanAs nan_as);

const Template* fp8_template(const char* name, std::vector<std::string> entries, const char* summary);

template <Support (*Ask)(Runtime&, const Fp8Key&, std::optional<Target>)>
Function fp8_query(const char* name, const char* doc) {
  return query<Fp8Key, Ask>(name, doc, {in<&Fp8Key::group_size>("group_size"), in<&Fp8Key::dtype>("dtype")});
}

/// Python makes both if they are not given, with groups of 128. `shape` is in Python.
template <class Args>
Field q_field(const char* shape = "x.shape") {
  return out<&Args::q>("q", "fp8_e4m3 or uint8: a code for each element of the result.").or_new(shape, "float8_e4m3fn");
}

template <class Args>
Field scales_field() {
  return out<&Args::scales>("scales", "fp32 at any strides, one for each group. By default groups have 128 elements.")
      .or_new("(*q.shape[:-1], q.shape[-1] // 128)", "float32");
}

void plan_fp8(const Model& model, Needs& needs);

}  // namespace kjit::ops
