#pragma once

#include <cstdint>
#include <string_view>

#include "kjit/export.h"

namespace kjit {

/// An element type. The low four bits are its size in bytes. Cache entries store these numbers.
enum class DType : std::uint8_t {
  kBool = 0x01,
  kInt8 = 0x11,
  kInt16 = 0x12,
  kInt32 = 0x14,
  kInt64 = 0x18,
  kUint8 = 0x21,
  kUint16 = 0x22,
  kUint32 = 0x24,
  kUint64 = 0x28,
  kFp16 = 0x32,
  kFp32 = 0x34,
  kFp64 = 0x38,
  kBf16 = 0x42,
  kFp8E4m3 = 0x51,
  kFp8E5m2 = 0x61,
  kFp4E2m1x2 = 0x71,  ///< Two values in a byte, the first in its low half. Shapes count bytes.
  kFp8E8m0 = 0x81,    ///< A power of two: the scale of a microscaling block.
};

// The common dtypes, spelled as on the command line.
// NOLINTBEGIN(readability-identifier-naming)
inline constexpr DType int32 = DType::kInt32;
inline constexpr DType int64 = DType::kInt64;
inline constexpr DType uint8 = DType::kUint8;
inline constexpr DType fp16 = DType::kFp16;
inline constexpr DType fp32 = DType::kFp32;
inline constexpr DType bf16 = DType::kBf16;
inline constexpr DType fp8_e4m3 = DType::kFp8E4m3;
inline constexpr DType fp8_e5m2 = DType::kFp8E5m2;
inline constexpr DType fp8_e8m0 = DType::kFp8E8m0;
inline constexpr DType fp4_e2m1x2 = DType::kFp4E2m1x2;
// NOLINTEND(readability-identifier-naming)

constexpr int size_of(DType dtype) { return static_cast<int>(static_cast<unsigned>(dtype) & 0xFU); }

KJIT_API std::string_view name_of(DType dtype);

/// Takes kjit's names ("bf16") and PyTorch's ("bfloat16", "torch.bfloat16"), in any case.
KJIT_API DType parse_dtype(std::string_view text);

}  // namespace kjit
