// The host side of qknorm_rope and qknorm_rope_store.

#include <limits>
#include <set>

#include "kjit/ops/qknorm_rope.hpp"
#include "kjit/ops/qknorm_rope_store.hpp"
#include "op_fixture.hpp"

namespace kjit::testing {
namespace {

struct Rope : OpFixture<Rope> {
  void call() { ops::qknorm_rope(runtime, args, stream); }

  ops::QknormRopeArgs args{.q = Tensor::dense(&memory.at(16), bf16, {8, 32, 128}),
                           .k = dense(bf16, {8, 4, 128}),
                           .q_weight = dense(bf16, {128}),
                           .k_weight = dense(bf16, {128}),
                           .cos_sin_cache = dense(fp32, {4096, 64}),
                           .positions = dense(int64, {8})};
};

struct RopeStore : OpFixture<RopeStore> {
  void call() { ops::qknorm_rope_store(runtime, args, stream); }

  ops::QknormRopeStoreArgs args{.q = Tensor::dense(&memory.at(16), bf16, {8, 32, 128}),
                                .k = dense(bf16, {8, 4, 128}),
                                .v = Tensor::dense(&memory.at(32), bf16, {8, 4, 128}),
                                .q_weight = dense(bf16, {128}),
                                .k_weight = dense(bf16, {128}),
                                .cos_sin_cache = dense(fp32, {4096, 64}),
                                .positions = dense(int64, {8}),
                                .k_cache = dense(fp8_e4m3, {1000, 512}),
                                .v_cache = dense(fp8_e4m3, {1000, 4, 128}),
                                .indices = dense(int32, {8})};
};

TEST_CASE_METHOD(Rope, "qknorm_rope's small, large and unaligned calls are three entry points of one build") {
  REQUIRE(answer(ops::can_use_qknorm_rope(runtime, {.head_dim = 128, .rope_dim = 64})) == "yes");
  std::set<std::string> symbols;
  const auto record = [&] {
    call();
    symbols.insert(last_launch().symbol);
    CHECK(last_launch().stream == stream);
    CHECK(last_launch().pdl == 1);
  };
  record();
  // As large as the kernel tests' large batch, which is 2100 threads for each multiprocessor.
  args.q.shape[0] = args.k.shape[0] = args.positions.shape[0] = 2100 * runtime.gpus().at(0).multiprocessors / (36 * 16);
  record();
  args.k_weight.data = &memory.at(2);
  record();
  CHECK(symbols.size() == 3);
  CHECK(fake_cuda_launch_count() == 3);
  CHECK(runtime.stats().compiles == 1);
}

TEST_CASE_METHOD(Rope, "qknorm_rope launches nothing for zero rows") {
  args.q.shape[0] = args.k.shape[0] = args.positions.shape[0] = 0;
  args.q.data = args.k.data = args.positions.data = nullptr;
  call();
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(Rope, "qknorm_rope names the argument that is wrong") {
  CHECK(refusal(args.positions, dense(int64, {3, 8})) ==
        "qknorm_rope: positions has shape [3, 8], expected [8] to match q");
  CHECK_THAT(refusal(args.positions, dense(fp32, {8})), mentions("positions has dtype fp32, expected int32 or int64"));
  CHECK_THAT(refusal(args.positions, dense(int64, {8}, kHostDevice)), mentions("positions is on the host"));
  CHECK_THAT(refusal(args.q, dense(fp32, {8, 32, 128})), mentions("q has dtype fp32, expected fp16 or bf16"));
  CHECK_THAT(refusal(args.q, dense(bf16, {8, 4096})), mentions("q has shape [8, 4096], expected [*, *, *]"));
  CHECK_THAT(refusal(args.q, strided(bf16, {8, 32, 128}, {4096, 1, 32})), mentions("innermost stride of 1"));
  CHECK_THAT(refusal(args.q, dense(bf16, {1 << 26, 32, 128})), mentions("split the batch"));
  CHECK_THAT(refusal(args.k, dense(bf16, {8, 4, 64})), mentions("k has shape [8, 4, 64], expected [8, *, 128]"));
  CHECK_THAT(refusal(args.k, dense(fp16, {8, 4, 128})), mentions("k has dtype fp16, expected bf16 to match q"));
  CHECK_THAT(refusal(args.k, strided(bf16, {8, 4, 128}, {128, 0, 1})), mentions("don't overlap"));
  CHECK_THAT(refusal(args.k, dense(bf16, {8, 4, 128}, 1)), mentions("k is on cuda:1"));
  CHECK_THAT(refusal(args.q_weight, dense(bf16, {64})), mentions("q_weight has shape [64], expected [128]"));
  CHECK_THAT(refusal(args.k_weight, dense(fp32, {128})), mentions("k_weight has dtype fp32, expected bf16"));
  CHECK_THAT(refusal(args.k_weight, strided(bf16, {128}, {2})), mentions("innermost stride of 1"));
  CHECK_THAT(refusal(args.cos_sin_cache, dense(fp16, {4096, 64})),
             mentions("cos_sin_cache has dtype fp16, expected fp32 or bf16"));
  CHECK_THAT(refusal(args.eps, -1.0F), mentions("eps is -1"));
  CHECK_THAT(refusal(args.eps, std::numeric_limits<float>::quiet_NaN()), mentions("eps is nan"));
  CHECK_THAT(refusal(args.head_dim, 64), mentions("head_dim is 64, expected 128"));
  CHECK_THAT(refusal(args.rope_dim, 128), mentions("rope_dim is 128, expected 64"));
  CHECK_THAT(refusal(args.cos_sin_cache, dense(fp32, {4096, 160}), ErrorKind::kUnsupported),
             mentions("qknorm_rope: rope_dim=160 exceeds head_dim=128"));
}

TEST_CASE_METHOD(Rope, "each refusal of a norm and RoPE key states its rule") {
  const auto in_place = [&](const ops::QknormRopeKey& key) { return answer(ops::can_use_qknorm_rope(runtime, key)); };
  const auto fused = [&](const ops::QknormRopeStoreKey& key) {
    return answer(ops::can_use_qknorm_rope_store(runtime, key));
  };
  for (const int dim : {0, 100, 520}) {
    const std::string rule = "head_dim=" + std::to_string(dim) + " is not a multiple of 8";
    CHECK_THAT(in_place({dim, 2}), mentions(rule) && mentions("512"));
    CHECK_THAT(fused({dim, 2}), mentions(rule) && mentions("qknorm_rope_store"));
  }
  CHECK_THAT(in_place({128, 63}), mentions("rope_dim=63 is not a multiple of 2"));
  CHECK_THAT(in_place({128, 0}), mentions("rope_dim=0"));
  CHECK_THAT(fused({128, 160}), mentions("rope_dim=160 exceeds head_dim=128"));
  CHECK_THAT(in_place({128, 128, true, fp32}), mentions("dtype=fp32") && mentions("fp16"));
  CHECK_THAT(in_place({128, 128, true, bf16, fp16}), mentions("cache_dtype=fp16 is neither fp32 nor dtype=bf16"));
  CHECK_THAT(fused({128, 128, true, bf16, fp16}), mentions("kv_dtype=fp16 is neither fp8 nor dtype=bf16"));
  CHECK_THAT(rejection([] { ops::parse_norm("layer"); }), mentions("norm=layer is not rms, gemma or none"));
  CHECK(runtime.stats().compiles == 0);
}

TEST_CASE_METHOD(RopeStore, "qknorm_rope_store is one launch of one kernel, whatever the table, scales and padding") {
  REQUIRE(answer(ops::can_use_qknorm_rope_store(runtime, {128, 64, true, bf16, fp8_e4m3})) == "yes");
  call();
  CHECK(last_launch().stream == stream);
  args.cos_sin_cache.dtype = bf16;
  args.k_cache.dtype = args.v_cache.dtype = uint8;
  args.kv_dtype = fp8_e4m3;
  args.k_scale = dense(fp32, {});
  args.v_scale = 0.5F;
  args.slots = {.size_limit = 9, .reserved_skip_index = 0, .skip_negative = true};
  call();
  CHECK(fake_cuda_launch_count() == 2);
  CHECK(runtime.stats().compiles == 1);
}

TEST_CASE_METHOD(RopeStore, "qknorm_rope_store launches nothing for zero rows") {
  for (Tensor* rows : {&args.q, &args.k, &args.v, &args.positions, &args.indices}) rows->shape[0] = 0;
  call();
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(RopeStore, "qknorm_rope_store names the argument that is wrong") {
  CHECK(refusal(args.v, dense(bf16, {8, 2, 128})) ==
        "qknorm_rope_store: v has shape [8, 2, 128], expected [8, 4, 128] to match k");
  CHECK_THAT(refusal(args.positions, dense(int64, {3, 8})), mentions("positions has shape [3, 8], expected [8]"));
  CHECK_THAT(refusal(args.indices, dense(int32, {9})), mentions("indices has shape [9], expected [8]"));
  CHECK_THAT(refusal(args.q_weight, std::nullopt), mentions("q_weight is missing"));
  CHECK_THAT(refusal(args.k_weight, std::nullopt), mentions("k_weight is missing"));
  CHECK_THAT(refusal(args.k_cache, dense(fp8_e4m3, {1000, 256})),
             mentions("k_cache has shape [1000, 256], expected [*, 512]"));
  CHECK_THAT(refusal(args.k_cache, dense(fp16, {1000, 512})), mentions("k_cache has dtype fp16, expected bf16"));
  CHECK_THAT(refusal(args.k_cache, dense(uint8, {1000, 512})), mentions("expected kv_dtype to say which fp8"));
  CHECK_THAT(refusal(args.v_cache, dense(fp8_e5m2, {1000, 512})), mentions("v_cache has dtype fp8_e5m2"));
  CHECK_THAT(refusal(args.v_cache, strided(fp8_e4m3, {1000, 4, 128}, {1024, 256, 1})), mentions("contiguous rows"));
  CHECK_THAT(refusal(args.kv_dtype, fp8_e5m2), mentions("k_cache has dtype fp8_e4m3, expected fp8_e5m2 or uint8"));
  CHECK_THAT(refusal(args.slots.size_limit, 1001), mentions("size_limit is 1001"));
}

TEST_CASE_METHOD(RopeStore, "a scale is positive and finite, or one fp32 on the device, and only for fp8") {
  using Limits = std::numeric_limits<float>;
  for (const float scale : {0.0F, -1.0F, Limits::infinity(), Limits::quiet_NaN()}) {
    CHECK_THAT(refusal(args.v_scale, scale), mentions("v_scale is") && mentions("positive finite"));
  }
  CHECK_THAT(refusal(args.k_scale, dense(fp32, {4})), mentions("k_scale has shape [4], expected [1]"));
  CHECK_THAT(refusal(args.k_scale, dense(bf16, {1})), mentions("k_scale has dtype bf16, expected fp32"));
  CHECK_THAT(refusal(args.k_scale, dense(fp32, {1}, kHostDevice)), mentions("k_scale is on the host"));
  args.k_cache.dtype = args.v_cache.dtype = bf16;
  CHECK_THAT(refusal(args.k_scale, 2.0F), mentions("k_scale is given for a bf16 cache"));
  CHECK_THAT(refusal(args.v_scale, dense(fp32, {1})), mentions("v_scale is given for a bf16 cache"));
}

}  // namespace
}  // namespace kjit::testing
