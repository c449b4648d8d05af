#include "kjit/ops/store_kv_index.hpp"
#include "op_fixture.hpp"

namespace kjit::testing {
namespace {

struct IndexStore : OpFixture<IndexStore> {
  void call() { ops::store_kv_index(runtime, args, stream); }

  ops::StoreKvIndexArgs args{.k = dense(bf16, {8, 512}),
                             .v = dense(bf16, {8, 512}),
                             .k_cache = dense(bf16, {4096, 512}),
                             .v_cache = dense(bf16, {4096, 512}),
                             .idx_k = dense(bf16, {8, 128}),
                             .idx_k_cache = dense(bf16, {4096, 128}),
                             .idx_v = dense(bf16, {8, 128}),
                             .idx_v_cache = dense(bf16, {4000, 128}),
                             .indices = dense(int64, {8})};
};

TEST_CASE_METHOD(IndexStore, "store_kv_index is one launch of one kernel, whatever the heads and alignment") {
  REQUIRE(answer(ops::can_use_store_kv_index(runtime, 256)) == "yes");
  call();
  CHECK(last_launch().stream == stream);
  CHECK(last_launch().pdl == 1);
  args.idx_v.reset();
  args.k = args.v = strided(bf16, {8, 128}, {129, 1});
  args.k_cache = args.v_cache = args.idx_k_cache;
  call();
  CHECK(fake_cuda_launch_count() == 2);
  CHECK(runtime.stats().compiles == 1);
}

TEST_CASE_METHOD(IndexStore, "store_kv_index launches nothing for zero rows") {
  for (Tensor* rows : {&args.k, &args.v, &args.idx_k, &args.idx_v.value(), &args.indices}) {
    rows->shape[0] = 0;
    rows->data = nullptr;
  }
  call();
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(IndexStore, "store_kv_index names the argument that is wrong") {
  CHECK(refusal(args.v, dense(bf16, {8, 256})) == "store_kv_index: v has shape [8, 256], expected [8, 512] to match k");
  CHECK_THAT(refusal(args.idx_k, dense(bf16, {7, 128})), mentions("idx_k has shape [7, 128], expected [8, *]"));
  CHECK_THAT(refusal(args.idx_k, dense(fp16, {8, 128})), mentions("idx_k has dtype fp16, expected bf16"));
  CHECK_THAT(refusal(args.idx_v, dense(bf16, {8, 64})), mentions("idx_v has shape [8, 64], expected [8, 128]"));
  CHECK_THAT(refusal(args.idx_k_cache, dense(bf16, {4096, 64})), mentions("idx_k_cache has shape [4096, 64]"));
  CHECK_THAT(refusal(args.idx_v_cache, std::nullopt), mentions("idx_v_cache is missing"));
  CHECK_THAT(refusal(args.idx_v_cache, dense(bf16, {4096, 128}, kHostDevice)), mentions("idx_v_cache is on the host"));
  CHECK_THAT(refusal(args.idx_k_cache, strided(bf16, {4096, 128}, {64, 1})), mentions("don't overlap"));
  CHECK_THAT(refusal(args.idx_k, strided(bf16, {8, 128}, {1, 8})), mentions("innermost stride of 1"));
  CHECK_THAT(refusal(args.indices, dense(int64, {3, 8})), mentions("indices has shape [3, 8], expected [8]"));
  CHECK_THAT(refusal(args.num_kv_heads, 2), mentions("num_kv_heads is 2, expected 4"));
  CHECK_THAT(refusal(args.head_bytes, 128), mentions("head_bytes is 128, expected 256"));
  CHECK_THAT(refusal(args.slots.size_limit, 4001), mentions("size_limit is 4001, expected at most the caches' 4000"));

  args.k = args.v = dense(bf16, {8, 200});
  args.k_cache = dense(bf16, {4096, 200});
  CHECK_THAT(refusal(args.v_cache, args.k_cache), mentions("k has rows of 400 bytes") && mentions("heads of 256"));
}

TEST_CASE_METHOD(IndexStore, "store_kv_index's heads are positive multiples of 16 bytes") {
  for (const int bytes : {-16, 0, 8, 264}) {
    CHECK_THAT(answer(ops::can_use_store_kv_index(runtime, bytes)),
               mentions("head_bytes=" + std::to_string(bytes) + " is not a multiple of 16"));
  }
  args.idx_v.reset();
  args.idx_k_cache = dense(bf16, {4096, 4});
  CHECK_THAT(refusal(args.idx_k, dense(bf16, {8, 4}), ErrorKind::kUnsupported), mentions("head_bytes=8"));
}

}  // namespace
}  // namespace kjit::testing
