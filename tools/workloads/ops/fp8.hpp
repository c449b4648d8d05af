#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kjit/ops/fp8.hpp"
#include "workloads/ops/rmsnorm.hpp"

namespace kjit::workloads {

enum class ScaleLayout : std::uint8_t {
  kRows,
  kColumns,
  kPaddedColumns,  ///< Each starts at a multiple of 16 bytes, for TMA.
};

/// What the three ops' cases share.
struct Fp8Format {
  std::int64_t group_size = 128;
  ScaleLayout layout = ScaleLayout::kPaddedColumns;
  bool power_of_two = false;
};

struct QuantizeCase {
  enum class Source : std::uint8_t { kPlain, kSilu, kRoundedSilu };

  std::int64_t tokens = 3;
  std::int64_t width = 1024;
  Source source = Source::kPlain;
  Fp8Format format{};
  DType dtype = bf16;
  std::int64_t experts = 0;  ///< 0 for a matrix.
  bool has_counts = false;   ///< Some are out of range, as are some ids.
  bool has_ids = false;
  DType count_dtype = int32;
  std::int64_t gap = 0;     ///< Elements between the rows of x and of q.
  std::int64_t offset = 0;  ///< Elements before each.
  double deviation = 3;

  Spec spec() const;
};

/// Of `quantize_fp8` or `silu_and_mul_fp8`.
class QuantizeCall : public Workload {
 public:
  explicit QuantizeCall(const QuantizeCase& about);

  void refill(std::uint64_t seed) final;
  std::int64_t bytes() const override;

  ops::SiluAndMulFp8Args args;

 private:
  void call(Runtime& runtime) const override;
  std::string expect() override;
  /// Empty for a row that must be left unwritten.
  std::vector<Interval> values(std::int64_t expert, std::int64_t row);

  QuantizeCase case_;
};

struct NormFp8Case : NormCase {
  Fp8Format format{};
  bool has_out = false;

  Spec spec() const;  // NOLINT(*-shadowing-base-method)
};

class NormFp8Call : public NormCall {
 public:
  explicit NormFp8Call(const NormFp8Case& about);

  std::int64_t bytes() const override;

  ops::RmsnormFp8Args fused;

 private:
  void call(Runtime& runtime) const override;
  std::string expect() override;
};

Suite quantize_fp8_suite();
Suite silu_and_mul_fp8_suite();
Suite rmsnorm_fp8_suite();

}  // namespace kjit::workloads
