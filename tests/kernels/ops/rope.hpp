#pragma once

// What the tests of the RoPE ops share.

#include <ostream>

#include "kernels/harness/rig.hpp"
#include "workloads/ops/rope.hpp"

namespace kjit::workloads {

inline std::ostream& operator<<(std::ostream& out, const RopeKey& key) {
  return out << key.spec().text() << " with a " << name_of(key.table_dtype) << " table";
}

}  // namespace kjit::workloads

namespace kjit::testing {

inline constexpr RopeKey kPlainStore{.kv_dtype = bf16};
inline constexpr RopeKey kFp8Store{.rope_dim = 64, .kv_dtype = fp8_e4m3, .norm = ops::Norm::kGemma};

/// Every kind of key for each op, all built. The emulator gets fewer.
std::vector<RopeKey> rope_keys();
std::vector<RopeKey> rope_store_keys();

Skews random_skews(Random& random);

/// The case with enough tokens to fill the GPU twice over, which is when a lane group takes several heads.
RopeCase large_batch(RopeCase description);

inline std::string rope_errors(RopeCase description) { return RopeCall(std::move(description)).run(); }

/// Runs a large batch, and then its first tokens alone, aligned and not. All must be right, and have the same bits.
std::string errors_on_every_path(const RopeKey& key);

}  // namespace kjit::testing
