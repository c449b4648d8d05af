#include "spec/dtype.hpp"

#include <algorithm>
#include <array>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"

namespace kjit {
namespace {

constexpr std::array<DTypeNames, 17> kDTypes{{
    {DType::kFp16, "fp16", "float16", "kjit::Fp16", "cuda_fp16.h", "__half"},
    {DType::kBf16, "bf16", "bfloat16", "kjit::Bf16", "cuda_bf16.h", "__nv_bfloat16"},
    {DType::kFp32, "fp32", "float32", "float"},
    {DType::kFp64, "fp64", "float64", "double"},
    {DType::kFp8E4m3, "fp8_e4m3", "float8_e4m3fn", "kjit::Fp8E4m3", "cuda_fp8.h", "__nv_fp8_e4m3"},
    {DType::kFp8E5m2, "fp8_e5m2", "float8_e5m2", "kjit::Fp8E5m2", "cuda_fp8.h", "__nv_fp8_e5m2"},
    {DType::kFp8E8m0, "fp8_e8m0", "float8_e8m0fnu", "kjit::Fp8E8m0", "cuda_fp8.h", "__nv_fp8_e8m0"},
    {DType::kFp4E2m1x2, "fp4_e2m1x2", "float4_e2m1fn_x2", "kjit::Fp4E2m1x2", "cuda_fp4.h", "__nv_fp4x2_e2m1"},
    {DType::kInt8, "int8", "int8", "signed char"},
    {DType::kInt16, "int16", "int16", "short"},
    {DType::kInt32, "int32", "int32", "int"},
    {DType::kInt64, "int64", "int64", "long"},
    {DType::kUint8, "uint8", "uint8", "unsigned char"},
    {DType::kUint16, "uint16", "uint16", "unsigned short"},
    {DType::kUint32, "uint32", "uint32", "unsigned"},
    {DType::kUint64, "uint64", "uint64", "unsigned long"},
    {DType::kBool, "bool", "bool", "bool"},
}};

}  // namespace

std::span<const DTypeNames> all_dtypes() { return kDTypes; }

const DTypeNames* find_dtype(DType dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype, &DTypeNames::dtype);
  return found != kDTypes.end() ? found : nullptr;
}

std::string_view name_of(DType dtype) {
  const DTypeNames* names = find_dtype(dtype);
  return names != nullptr ? names->name : "unknown";
}

DType parse_dtype(std::string_view text) {
  constexpr std::string_view kTorch = "torch.";
  // A typed op's call may come here, so this makes no string.
  const auto same = [](std::string_view given, std::string_view lower) {
    return std::ranges::equal(given, lower, {}, [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
  };
  std::string_view word = trim(text);
  if (same(word.substr(0, kTorch.size()), kTorch)) word.remove_prefix(kTorch.size());
  if (same(word, "half")) return DType::kFp16;
  if (same(word, "float")) return DType::kFp32;
  for (const DTypeNames& names : kDTypes) {
    if (same(word, names.name) || same(word, names.torch_name)) return names.dtype;
  }
  fail(ErrorKind::kInvalidArgument, "unknown dtype '{}'; expected {}", excerpt(text),
       join(kDTypes, [](const DTypeNames& names) { return names.name; }, " or "));
}

}  // namespace kjit
