#pragma once

// What the C ABI and the Python extension convert alike. It uses only the public API.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kjit/kjit.h"
#include "kjit/param.hpp"
#include "kjit/tensor.hpp"

namespace kjit::bindings {

/// Empty for a size that no dtype has.
inline std::optional<DType> to_dtype(kjit_dtype dtype) {
  const int code = dtype.lanes == 1 ? dtype.code : int{KJIT_UINT};
  switch (dtype.bits * dtype.lanes) {
    case 8:
      if (code == KJIT_FLOAT8_E4M3FN) return DType::kFp8E4m3;
      if (code == KJIT_FLOAT8_E5M2) return DType::kFp8E5m2;
      if (code == KJIT_BOOL) return DType::kBool;
      return code == KJIT_INT ? DType::kInt8 : DType::kUint8;
    case 16:
      if (code == KJIT_BFLOAT) return DType::kBf16;
      if (code == KJIT_FLOAT) return DType::kFp16;
      return code == KJIT_INT ? DType::kInt16 : DType::kUint16;
    case 32:
      if (code == KJIT_FLOAT) return DType::kFp32;
      return code == KJIT_INT ? DType::kInt32 : DType::kUint32;
    case 64:
      if (code == KJIT_FLOAT) return DType::kFp64;
      return code == KJIT_INT ? DType::kInt64 : DType::kUint64;
    default:
      return std::nullopt;
  }
}

/// The built-in ops take the microscaling dtypes as bytes, and so does `to_dtype`. A typed op tells them apart.
inline DType exact_dtype(kjit_dtype given, DType dtype) {
  if (dtype != DType::kUint8) return dtype;
  return given.code == KJIT_FLOAT8_E8M0FNU ? fp8_e8m0 : given.code == KJIT_FLOAT4_E2M1FN ? fp4_e2m1x2 : dtype;
}

inline bool is_on_gpu(kjit_device device) {
  return device.device_type == KJIT_DEVICE_CUDA || device.device_type == KJIT_DEVICE_CUDA_MANAGED;
}

/// Fills `tensor` and returns null, or returns what is wrong, in words that follow the argument's name.
///
/// What a Tensor can express is left for the op's own checks to refuse: host memory, or a rank past kMaxRank.
inline const char* to_tensor(const kjit_tensor& given, Tensor& tensor) {
  const std::optional<DType> dtype = to_dtype(given.dtype);
  if (!dtype) return "has a dtype that is not 1, 2, 4 or 8 bytes wide";
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr)) return "has a negative rank or a null shape";
  tensor.data = given.data != nullptr ? static_cast<char*>(given.data) + given.byte_offset : nullptr;
  tensor.dtype = *dtype;
  tensor.device = is_on_gpu(given.device) ? given.device.device_id : kHostDevice;
  tensor.rank = static_cast<std::size_t>(given.ndim);

  const std::int64_t* shape = given.shape;
  const std::int64_t* strides = given.strides;
  std::int64_t dense_stride = 1;
  for (auto dim = static_cast<std::size_t>(given.ndim); dim-- > 0;) {
    const std::int64_t size = shape[dim];
    if (dim < Tensor::kMaxRank) {
      tensor.shape[dim] = size;
      tensor.strides[dim] = strides != nullptr ? strides[dim] : dense_stride;
    }
    if (size < 0 || __builtin_mul_overflow(dense_stride, size, &dense_stride)) {
      return "has a size that is negative or too large";
    }
  }
  return given.data == nullptr && dense_stride != 0 ? "has a null data pointer" : nullptr;
}

/// A parameter as a binding describes it, with values in the command line's syntax.
struct ParamDescription {
  std::string name;
  int kind = KJIT_PARAM_INTEGER;
  std::vector<std::string> one_of{};
  std::optional<std::string> default_value{};
  std::optional<std::int64_t> multiple_of{};
  std::optional<std::pair<std::int64_t, std::int64_t>> range{};
  std::vector<std::string> tunable{};
};

inline Value parse_value(const Param& param, const std::string& text) {
  if (param.kind() == ParamKind::kChoice) return std::string_view(text);
  Value value = param.parse(text);
  value.kind = param.kind();
  return value;
}

inline Param to_param(const ParamDescription& given) {
  static_assert(static_cast<int>(ParamKind::kChoice) == KJIT_PARAM_CHOICE);
  if (given.kind == KJIT_PARAM_PDL) return pdl();
  if (given.kind < KJIT_PARAM_INTEGER || given.kind > KJIT_PARAM_FLOAT) {
    throw Error(ErrorKind::kInvalidArgument,
                "parameter " + given.name + ": unknown kind " + std::to_string(given.kind));
  }
  const ParamKind kind = given.kind == KJIT_PARAM_FLOAT ? ParamKind::kFloat : static_cast<ParamKind>(given.kind);
  Param param = kind == ParamKind::kChoice ? choice(given.name, given.one_of) : Param(given.name, kind);
  const auto parse_all = [&](const std::vector<std::string>& texts) {
    std::vector<Value> values;
    values.reserve(texts.size());
    for (const std::string& text : texts) values.push_back(parse_value(param, text));
    return values;
  };
  if (!given.one_of.empty() && kind != ParamKind::kChoice) param = param.one_of(parse_all(given.one_of));
  if (!given.tunable.empty()) param = param.tunable(parse_all(given.tunable));
  if (given.multiple_of) param = param.multiple_of(*given.multiple_of);
  if (given.range) param = param.range(given.range->first, given.range->second);
  if (given.default_value) param = param.defaults_to(parse_value(param, *given.default_value));
  return param;
}

}  // namespace kjit::bindings
