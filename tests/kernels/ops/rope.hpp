#pragma once

// What the tests of qknorm_rope and qknorm_rope_store share.

#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/harness/arena.hpp"
#include "kernels/harness/float_format.hpp"
#include "kjit/ops/qknorm_rope.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"

namespace kjit::testing {

/// A specialization: of qknorm_rope_store if it has a `kv_dtype`, else of qknorm_rope.
struct RopeKey {
  std::int64_t head_dim = 128;
  std::int64_t rope_dim = 128;
  bool is_neox = true;
  DType dtype = bf16;
  DType table_dtype = fp32;
  bool round_first = false;
  std::optional<DType> kv_dtype{};
  ops::Norm norm = ops::Norm::kRms;

  Spec spec() const;
};

std::ostream& operator<<(std::ostream& out, const RopeKey& key);

inline constexpr RopeKey kPlainStore{.kv_dtype = bf16};
inline constexpr RopeKey kFp8Store{.rope_dim = 64, .kv_dtype = fp8_e4m3, .norm = ops::Norm::kGemma};

/// Every kind of key for each op, all built. The emulator gets those that are in instances/.
std::vector<RopeKey> rope_keys();
std::vector<RopeKey> rope_store_keys();

/// Elements added to a tensor's address and strides, which are otherwise multiples of 16 bytes.
struct Skew {
  std::int64_t offset = 0;
  std::int64_t row = 0;
  std::int64_t head = 0;
};

using Skews = std::function<Skew(std::string_view tensor)>;

Skews skew_of(std::string_view tensor, Skew skew);
Skews random_skews(Random& random);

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
};

/// The case with enough tokens to fill the GPU twice over, which is when a lane group takes several heads.
RopeCase large_batch(RopeCase description);

/// A case's tensors, and the reference. The values depend on the seed, the key and the head counts alone.
class RopeCall {
 public:
  static constexpr std::int64_t kPositions = 50;

  explicit RopeCall(RopeCase description, Arena::Memory memory = Arena::Memory::kDevice);

  /// New inputs on the host.
  void refill(std::uint64_t seed);
  /// An fp32 scalar on the device.
  Tensor device_scale(float value);
  ops::QknormRopeArgs in_place_args() const;
  void launch(Runtime& runtime = rig().runtime) const;
  /// Waits for the device, and says where it disagrees with the reference or wrote outside its outputs.
  std::string errors();
  /// Uploads, launches, and gives the errors.
  std::string run(Runtime& runtime = rig().runtime);
  /// The host copy of q and k for the first tokens. After `errors`, these are the results.
  std::vector<std::uint16_t> heads(std::int64_t tokens);

  Arena arena;
  ops::QknormRopeStoreArgs args;

 private:
  std::span<std::uint16_t> head(const Tensor& tensor, std::int64_t token, std::int64_t number);
  std::string expect_rotated(const std::string& name, const Tensor& tensor, const std::optional<Tensor>& weight);
  void expect_cached(const Tensor& tensor, const Tensor& cache, const ops::Scale& scale);

  RopeCase case_;
  const FloatFormat* format_;
};

inline std::string rope_errors(RopeCase description, Runtime& runtime = rig().runtime) {
  return RopeCall(std::move(description)).run(runtime);
}

/// Runs a large batch, and then its first tokens alone, aligned and not. All must be right, and have the same bits.
std::string errors_on_every_path(const RopeKey& key);

}  // namespace kjit::testing
