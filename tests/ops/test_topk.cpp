#include "kjit/ops/topk.hpp"
#include "op_fixture.hpp"

namespace kjit::testing {
namespace {

struct Topk : OpFixture<Topk> {
  void call() {
    if (version == 1) {
      ops::topk_v1(runtime, args, stream);
    } else {
      ops::topk_v2(runtime, args, plan, stream);
    }
  }

  int version = 2;
  ops::TopkArgs args{.scores = dense(fp32, {4, 262144}),
                     .seq_lens = dense(int32, {4}),
                     .page_tables = dense(int32, {4, 4096}),
                     .out_page_indices = dense(int32, {4, 512}),
                     .page_size = 64};
  std::optional<Tensor> plan = dense(int32, {5, 2});
};

struct Plan : OpFixture<Plan> {
  void call() { ops::plan_topk_v2(runtime, args, stream); }

  ops::TopkPlanArgs args{.seq_lens = dense(int32, {4}), .plan = dense(int32, {5, 2})};
};

struct Select : OpFixture<Select> {
  void call() { ops::topk_select(runtime, args, stream); }

  ops::TopkSelectArgs args{.scores = dense(bf16, {4, 9000}),
                           .seq_lens = dense(int32, {4}),
                           .out_indices = dense(int32, {4, 4096}),
                           .row_starts = dense(int64, {4}),
                           .page_tables = dense(int32, {2, 200}),
                           .row_to_table = dense(int32, {4}),
                           .page_size = 64};
};

TEST_CASE_METHOD(Select, "one build of topk_select for a dtype serves every form and k") {
  CHECK_THAT(answer(ops::can_use_topk_select(runtime, 4097)), mentions("topk=4097 is not an integer from 1 to 4096"));
  CHECK_THAT(answer(ops::can_use_topk_select(runtime, 512, fp16)), mentions("dtype=fp16"));
  REQUIRE(answer(ops::can_use_topk_select(runtime, 1, bf16)) == "yes");
  call();
  args.page_tables = args.row_to_table = std::nullopt;
  call();
  args.out_offsets = args.row_starts;
  args.scores = dense(bf16, {4, 1 << 20});
  call();
  CHECK(last_launch().shared_bytes <= 99 * 1024);
  CHECK(fake_cuda_launch_count() == 3);
  CHECK(runtime.stats().compiles == 1);
}

TEST_CASE_METHOD(Select, "topk_select names the argument that is wrong") {
  CHECK_THAT(refusal(args.scores, dense(fp16, {4, 9000})), mentions("topk_select: scores has dtype fp16"));
  CHECK_THAT(refusal(args.out_indices, dense(int32, {4, 4097})), mentions("out_indices has width 4097"));
  CHECK_THAT(refusal(args.row_starts, dense(int32, {3})), mentions("row_starts has shape [3], expected [4]"));
  CHECK_THAT(refusal(args.row_to_table, dense(fp32, {4})), mentions("row_to_table has dtype fp32"));
  CHECK_THAT(refusal(args.row_to_table, std::nullopt), mentions("page_tables has shape [2, 200]"));
  CHECK_THAT(refusal(args.page_tables, std::nullopt), mentions("row_to_table is given without page_tables"));
  CHECK_THAT(refusal(args.out_offsets, dense(int32, {4})), mentions("out_offsets and page_tables are both given"));
  CHECK_THAT(refusal(args.page_size, 0), mentions("page_size is 0"));
}

TEST_CASE_METHOD(Topk, "one build of topk_v2 serves the plan and every k, in clusters only where they are allowed") {
  REQUIRE(answer(ops::can_use_topk(runtime, 1)) == "yes");
  ops::plan_topk_v2(runtime, {args.seq_lens, plan.value()}, stream);
  for (const int k : {1, 777, 2048}) {
    args.out_page_indices = dense(int32, {4, k});
    call();
    CHECK(last_launch().stream == stream);
    CHECK(last_launch().pdl == 1);
    CHECK(last_launch().cluster[0] > 1);
  }
  CHECK(fake_cuda_launch_count() == 4);
  CHECK(runtime.stats().compiles == 1);

  config.clusters = false;
  Runtime without_clusters(config);
  ops::topk_v2(without_clusters, args, plan, stream);
  CHECK(last_launch().cluster[0] <= 1);
  CHECK(last_launch().shared_bytes <= 99 * 1024);
}

TEST_CASE_METHOD(Topk, "top-k launches nothing for zero rows") {
  version = GENERATE(1, 2);
  for (Tensor* rows : {&args.scores, &args.seq_lens, &args.page_tables, &args.out_page_indices}) {
    rows->shape[0] = 0;
    rows->data = nullptr;
  }
  plan = dense(int32, {1, 2});
  call();
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(Topk, "top-k names the argument that is wrong") {
  version = GENERATE(1, 2);
  CHECK(refusal(args.scores, dense(bf16, {4, 262144})) ==
        "topk_v" + std::to_string(version) + ": scores has dtype bf16, expected fp32");
  CHECK_THAT(refusal(args.scores, dense(fp32, {4, (1 << 24) + 1})), mentions("scores has width 16777217"));
  CHECK_THAT(refusal(args.scores, strided(fp32, {4, 1000}, {1, 4})), mentions("innermost stride of 1"));
  CHECK_THAT(refusal(args.seq_lens, dense(int32, {5})), mentions("seq_lens has shape [5], expected [4]"));
  CHECK_THAT(refusal(args.seq_lens, dense(fp32, {4})), mentions("seq_lens has dtype fp32"));
  CHECK_THAT(refusal(args.seq_lens, dense(int32, {4}, kHostDevice)), mentions("seq_lens is on the host"));
  CHECK_THAT(refusal(args.page_tables, dense(int32, {3, 4096})), mentions("page_tables has shape [3, 4096]"));
  CHECK_THAT(refusal(args.page_tables, dense(int64, {4, 4096})), mentions("page_tables has dtype int64"));
  CHECK_THAT(refusal(args.out_page_indices, dense(int32, {5, 512})), mentions("out_page_indices has shape [5, 512]"));
  CHECK_THAT(refusal(args.out_page_indices, dense(int64, {4, 512})), mentions("out_page_indices has dtype int64"));
  CHECK_THAT(refusal(args.out_page_indices, strided(int32, {4, 512}, {0, 1})), mentions("don't overlap"));
  CHECK_THAT(refusal(args.out_raw_indices, dense(int32, {4, 1024})),
             mentions("out_raw_indices has shape [4, 1024], expected [4, 512]"));
  for (const int k : {0, 2049}) {
    CHECK_THAT(refusal(args.out_page_indices, dense(int32, {4, k})), mentions("has width " + std::to_string(k)));
  }
  for (const std::int64_t size : {std::int64_t{0}, std::int64_t{-64}, std::int64_t{1} << 31}) {
    CHECK_THAT(refusal(args.page_size, size), mentions("page_size is " + std::to_string(size)));
  }
}

TEST_CASE_METHOD(Topk, "topk_v2 refuses a plan of the wrong shape or dtype") {
  CHECK_THAT(refusal(plan, dense(int32, {4, 2})), mentions("topk_v2: plan has shape [4, 2], expected [5, 2]"));
  CHECK_THAT(refusal(plan, dense(int64, {5, 2})), mentions("plan has dtype int64, expected int32"));
}

TEST_CASE_METHOD(Plan, "plan_topk_v2 names the argument that is wrong") {
  CHECK_THAT(refusal(args.plan, dense(int32, {5, 3})),
             mentions("plan_topk_v2: plan has shape [5, 3], expected [5, 2]"));
  CHECK_THAT(refusal(args.plan, strided(int32, {5, 2}, {1, 1})), mentions("don't overlap"));
  CHECK_THAT(refusal(args.seq_lens, dense(int32, {4, 1})), mentions("seq_lens has shape [4, 1]"));
}

TEST_CASE_METHOD(Topk, "each refusal of a k states its rule") {
  CHECK_THAT(answer(ops::can_use_topk(runtime, 2048, 1)), mentions("topk=2048") && mentions("512 or 1024"));
  CHECK_THAT(answer(ops::can_use_topk(runtime, 0)), mentions("topk=0 is not an integer from 1 to 2048"));
  CHECK_THAT(answer(ops::can_use_topk(runtime, 2049)), mentions("topk=2049"));
  CHECK_THAT(answer(ops::can_use_topk(runtime, 512, 3)), mentions("version=3 is not 1 or 2"));
  version = 1;
  CHECK_THAT(refusal(args.out_page_indices, dense(int32, {4, 700}), ErrorKind::kUnsupported), mentions("topk=700"));
}

TEST_CASE_METHOD(Topk, "a refused k is logged once, and builds nothing") {
  const int version_asked = GENERATE(1, 2, 3);
  CHECK_FALSE(ops::can_use_topk(runtime, 4096, version_asked));
  CHECK_FALSE(ops::can_use_topk(runtime, 4096, version_asked));
  CHECK(log.count(version_asked == 3 ? "version=3" : "topk=4096") == 1);
  CHECK(runtime.stats().compiles == 0);
}

}  // namespace
}  // namespace kjit::testing
