#pragma once

// Quantization to fp8 with a scale for each group of a row's elements: alone, and fused into the ops before a GEMM.

#include <cstdint>
#include <optional>

#include "kjit/export.h"
#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"

namespace kjit::ops {

/// What a NaN is quantized to: NaN, 448 or -448.
enum class NanAs : std::uint8_t { kNan, kMax, kMin };

struct QuantizeFp8Args {
  Tensor x;  ///< fp16 or bf16, `[rows, width]` or `[experts, rows, width]`.
  Tensor q;  ///< fp8_e4m3 or uint8, shaped like x.
  /// fp32 at any strides, shaped like x but for a last dimension of `width / group_size`.
  Tensor scales;
  /// int32 or int64, one for each matrix of x. Rows from this count on are left unwritten.
  std::optional<Tensor> row_counts{};
  /// `moe_align`'s int32 vector, at least one for each row. Rows whose element is not in `[0, assignments)` are left
  /// unwritten.
  std::optional<Tensor> sorted{};
  std::int64_t assignments = 0;
  bool power_of_two = false;  ///< Rounds each scale up to one.
  NanAs nan_as = NanAs::kNan;
};

/// As for `quantize_fp8`, but a row of x is twice as wide: the gate, then the up projection.
struct SiluAndMulFp8Args {
  Tensor x;
  Tensor q;
  Tensor scales;
  std::optional<Tensor> row_counts{};
  std::optional<Tensor> sorted{};
  std::int64_t assignments = 0;
  bool power_of_two = false;
  NanAs nan_as = NanAs::kNan;
  bool round_activation = false;  ///< Rounds SiLU to x's dtype before the product, as separate PyTorch ops do.
};

/// As for `rmsnorm` on a matrix, and `quantize_fp8`.
struct RmsnormFp8Args {
  Tensor x;
  Tensor weight;
  Tensor q;
  Tensor scales;
  std::optional<Tensor> residual{};
  std::optional<Tensor> out{};  ///< If given, it gets the 16-bit result too. It may be x.
  Norm norm = Norm::kRms;
  float eps = 1e-6F;
  bool power_of_two = false;
  NanAs nan_as = NanAs::kNan;
};

struct Fp8Key {
  std::int64_t group_size = 128;  ///< 16, 32, 64, 128 or 256.
  DType dtype = bf16;             ///< Of x.
};

/// Gives each group the scale `max(|x|, 1e-10) / 448`, and sets `q = x / scale`.
KJIT_API void quantize_fp8(Runtime& runtime, const QuantizeFp8Args& args, Stream stream);
/// `act_and_mul` with SiLU and then `quantize_fp8`, in one launch and with the same bits.
KJIT_API void silu_and_mul_fp8(Runtime& runtime, const SiluAndMulFp8Args& args, Stream stream);
/// `rmsnorm` and then `quantize_fp8`, in one launch and with the same bits.
KJIT_API void rmsnorm_fp8(Runtime& runtime, const RmsnormFp8Args& args, Stream stream);

KJIT_API Support can_use_quantize_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target = {});
KJIT_API Support can_use_silu_and_mul_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target = {});
KJIT_API Support can_use_rmsnorm_fp8(Runtime& runtime, const Fp8Key& key, std::optional<Target> target = {});

/// Parameters of each: group_size, dtype, pdl.
KJIT_API const Template& quantize_fp8_template();
KJIT_API const Template& silu_and_mul_fp8_template();
KJIT_API const Template& rmsnorm_fp8_template();

}  // namespace kjit::ops
