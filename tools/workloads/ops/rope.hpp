#pragma once

// The workload of the ops that normalize and rotate heads.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/ops.hpp"
#include "workloads/float_format.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

/// A specialization: of qknorm_rope_store if it has a `kv_dtype`, else of qknorm if `rope_dim` is 0, of rope if it has
/// no norm, and otherwise of qknorm_rope.
struct RopeKey {
  std::int64_t head_dim = 128;
  std::int64_t rope_dim = 128;
  bool is_neox = true;
  DType dtype = bf16;
  DType table_dtype = fp32;
  bool round_first = false;
  std::optional<DType> kv_dtype{};
  ops::Norm norm = ops::Norm::kRms;
  ops::Arithmetic arithmetic = ops::Arithmetic::kKjit;

  Spec spec() const;
};

/// Elements added to a tensor's address and strides, which are otherwise multiples of 16 bytes.
struct Skew {
  std::int64_t offset = 0;
  std::int64_t row = 0;
  std::int64_t head = 0;
};

using Skews = std::function<Skew(std::string_view tensor)>;

Skews skew_of(std::string_view tensor, Skew skew);

struct RopeCase {
  RopeKey key{};
  std::int64_t tokens = 5;
  std::int64_t q_heads = 3;
  std::int64_t k_heads = 2;
  float eps = 1e-6F;
  DType index_dtype = int64;
  std::int64_t index_stride = 1;
  /// Of q, k and v, those with no skew are views into one projection.
  Skews skews = skew_of("", {});
  std::int64_t positions = 50;  ///< Rows of the table.
  bool scaled = false;          ///< For fp8: k's scale is a number, and v's is on the device.
  bool padded = false;          ///< The first token's slot is negative, and slot 1 is reserved.

  Spec spec() const { return key.spec(); }
};

/// A case's tensors, and the reference. The values depend on the seed, the key and the head counts alone.
class RopeCall : public Workload {
 public:
  explicit RopeCall(RopeCase description, Arena::Memory memory = Arena::Memory::kDevice);

  void refill(std::uint64_t seed) final;
  std::int64_t bytes() const override;
  /// An fp32 scalar on the device.
  Tensor device_scale(float value);
  ops::QknormRopeArgs in_place_args() const;
  /// The host copy of q and k for the first tokens. After `errors`, these are the results.
  std::vector<std::uint16_t> heads(std::int64_t tokens);

  ops::QknormRopeStoreArgs args;

 private:
  void call(Runtime& runtime) const override;
  std::string expect() override;
  std::span<std::uint16_t> head(const Tensor& tensor, std::int64_t token, std::int64_t number);
  std::string expect_rotated(const std::string& name, const Tensor& tensor, const std::optional<Tensor>& weight);
  void expect_cached(const Tensor& tensor, const Tensor& cache, const ops::Scale& scale);

  RopeCase case_;
  const FloatFormat* format_;
};

Suite qknorm_suite();
Suite rope_suite();
Suite qknorm_rope_suite();
Suite qknorm_rope_store_suite();

}  // namespace kjit::workloads
