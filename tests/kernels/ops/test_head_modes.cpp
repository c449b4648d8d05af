// Norm alone, RoPE alone, SGLang's arithmetic, and calls without k.

#include "kernels/harness/faults.hpp"
#include "kernels/harness/refusal.hpp"
#include "kernels/ops/rope.hpp"
#include "support/catch.hpp"

// Emulated: qknorm head_dim=72 dtype=fp16
// Emulated: rope rope_dim=20 dtype=fp16 cache_dtype=fp16
// Emulated: qknorm_rope head_dim=128 round_norm_before_rope=true,false arithmetic=sglang

namespace kjit::testing {
namespace {

using enum ops::Norm;
using enum ops::Arithmetic;

}  // namespace

TEST_CASE("qknorm and rope are within one rounding of float64, with the same bits on every path", "[qknorm][rope]") {
  const RopeKey key =
      GENERATE(RopeKey{.rope_dim = 0}, RopeKey{.head_dim = 72, .rope_dim = 0, .dtype = fp16},
               RopeKey{.head_dim = 256, .rope_dim = 0, .norm = kGemma, .arithmetic = kSglang}, RopeKey{.norm = kNone},
               RopeKey{.head_dim = 192, .rope_dim = 64, .is_neox = false, .norm = kNone},
               RopeKey{.head_dim = 32, .rope_dim = 20, .dtype = fp16, .table_dtype = fp16, .norm = kNone});
  CAPTURE(key);
  CHECK(errors_on_every_path(key) == "");
}

TEST_CASE("qknorm_rope in SGLang's arithmetic rounds where SGLang does", "[qknorm_rope]") {
  CHECK(errors_on_every_path({.round_first = GENERATE(false, true), .arithmetic = kSglang}) == "");
}

TEST_CASE("in SGLang's arithmetic the fused op equals qknorm and then rope, bit for bit", "[qknorm_rope_store]") {
  const RopeCase about = large_batch({.key = {.kv_dtype = bf16, .arithmetic = kSglang}});
  RopeCall fused(about);
  RopeCall separate(about);
  const ops::QknormRopeStoreArgs& args = separate.args;
  separate.arena.upload();
  ops::qknorm(rig().runtime, {args.q, args.k, args.q_weight.value(), args.k_weight.value(), kRms, args.eps, kSglang},
              rig().stream);
  ops::rope(rig().runtime, {args.q, args.k, args.cos_sin_cache, args.positions}, rig().stream);
  ops::store_cache(rig().runtime, {args.k, args.v, args.k_cache, args.v_cache, args.indices}, rig().stream);
  CHECK(separate.errors() == "");
  CHECK(fused.run() == "");
  CHECK((fused.heads(about.tokens) == separate.heads(about.tokens)));
}

TEST_CASE("the fused op names what is missing, and what overlaps", "[qknorm_rope_store]") {
  RopeCall call({.key = kPlainStore});
  CHECK_THAT(refusal(call, call.args.v, {}), mentions("qknorm_rope_store: v is missing"));
  CHECK_THAT(refusal(call, call.args.k_cache, {}), mentions("k_cache is missing"));
  CHECK_THAT(refusal(call, call.args.v_cache, {}), mentions("v_cache is missing"));
  CHECK_THAT(refusal(call, call.args.indices, {}), mentions("indices is missing"));
  CHECK_THAT(refusal(call, call.args.v, call.args.k), mentions("v starts where k does"));
  CHECK_THAT(refusal(call, call.args.k.data, call.args.q.data), mentions("k starts where q does"));
}

TEST_CASE("every op on heads works without k", "[qknorm][rope][qknorm_rope][qknorm_rope_store][sanitizer]") {
  RopeCall call({.key = GENERATE(RopeKey{}, RopeKey{.rope_dim = 0}, RopeKey{.norm = kNone}, kPlainStore, kFp8Store)});
  call.args.k = call.args.k_cache = {};
  call.args.k_weight.reset();
  CHECK(call.run() == "");
  call.args.v = call.args.v_cache = call.args.indices = {};
  call.args.kv_dtype.reset();
  if (call.args.norm != kGemma) CHECK(call.run() == "");
}

TEST_CASE("qknorm and rope name a bad argument, and write nothing", "[qknorm][rope]") {
  RopeCall norm({.key = {.rope_dim = 0}});
  CHECK_THAT(refusal(norm, norm.args.k_weight, {}), mentions("qknorm: k_weight is missing"));
  CHECK_THAT(refusal(norm, norm.args.norm, kNone), mentions("qknorm: norm=none"));
  CHECK_THAT(refusal(norm, norm.args.k.dtype, fp16), mentions("qknorm: k has dtype fp16"));
  RopeCall rope({.key = {.norm = kNone}});
  CHECK(refusal(rope, rope.args.cos_sin_cache.shape[1], 130) ==
        "rope: cos_sin_cache has width 130, expected at most q's head_dim of 128");
  CHECK(refusal(rope, rope.args.positions.shape[0], 4) == "rope: positions has shape [4], expected [5] to match q");
}

TEST_CASE("a position out of range trips an assert that names rope and writes nothing", "[rope][fault]") {
  check_device_asserts("rope", 1, [&](std::size_t, Arena& arena) {
    RopeCall call({.key = {.norm = kNone}, .tokens = 1}, Arena::Memory::kPinned);
    call.arena.set_integers(call.args.positions, std::array{RopeCase().positions});
    call.arena.upload();
    call.launch();
    arena = call.arena;
  });
}

}  // namespace kjit::testing
