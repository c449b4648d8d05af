// store_cache's host side, and through it the tensor patterns that every op uses.

#include "kjit/ops/store_cache.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

/// Eight rows of 1024 bf16 for caches of 4096. The host never reads a tensor, so the memory need not be that large.
struct Store : Fixture {
  const char* at(std::size_t offset) const { return &memory.at(offset); }
  void call() { ops::store_cache(runtime, args, nullptr); }

  /// Also checks that nothing was built or launched.
  std::string refusal() {
    const std::string message = rejection([&] { call(); });
    CHECK(fake_cuda_launch_count() == 0);
    CHECK(runtime.stats().compiles == 0);
    return message;
  }

  alignas(16) std::array<char, 96> memory{};
  Runtime runtime{config};
  ops::StoreCacheArgs args{.k = Tensor::dense(at(0), bf16, {8, 1024}),
                           .v = Tensor::dense(at(16), bf16, {8, 1024}),
                           .k_cache = Tensor::dense(at(32), bf16, {4096, 1024}),
                           .v_cache = Tensor::dense(at(48), bf16, {4096, 1024}),
                           .indices = Tensor::dense(at(64), int64, {8})};
};

TEST_CASE_METHOD(Store, "store_cache is one PDL launch on the caller's stream, with one struct of every pointer") {
  auto* const stream = reinterpret_cast<Stream>(&args);
  ops::store_cache(runtime, args, stream);
  REQUIRE(fake_cuda_launch_count() == 1);
  const FakeCudaLaunch launch = last_launch();
  CHECK(launch.stream == stream);
  CHECK(launch.pdl == 1);
  const std::string_view passed(static_cast<const char*>(launch.arguments), launch.argument_bytes);
  for (const Tensor& tensor : {args.k, args.v, args.k_cache, args.v_cache, args.indices}) {
    CHECK(passed.find({reinterpret_cast<const char*>(&tensor.data), sizeof(void*)}) != std::string_view::npos);
  }
}

TEST_CASE_METHOD(Fixture, "store_cache launches on its tensors' device") {
  use_gpus("90,80");
  fake_cuda_set_device(0);
  Runtime runtime(config);
  const Tensor rows = Tensor::dense(&runtime, fp32, {1, 1}, 1);
  const Tensor slots = Tensor::dense(&runtime, int32, {1}, 1);
  ops::store_cache(runtime, {.k = rows, .v = rows, .k_cache = rows, .v_cache = rows, .indices = slots}, nullptr);
  CHECK(last_launch().device == 1);
  CHECK(last_launch().pdl == 0);
}

TEST_CASE_METHOD(Store, "nothing that only the call knows makes store_cache compile again") {
  REQUIRE(answer(ops::can_use_store_cache(runtime, 2048)) == "yes");
  call();
  args.indices = Tensor::strided(at(68), int32, {8}, {3});
  args.num_split = 4;
  args.slots = {.size_limit = 100, .reserved_skip_index = 0, .skip_negative = true};
  call();
  args.k = Tensor::strided(at(2), bf16, {8, 8, 128}, {3073, 128, 1});
  call();
  args.k = args.v = Tensor::dense(at(0), fp32, {100000, 512});
  args.k_cache = args.v_cache = Tensor::dense(at(32), fp32, {std::int64_t{1} << 24U, 512});
  args.indices = Tensor::dense(at(64), int64, {100000});
  call();
  CHECK(fake_cuda_launch_count() == 4);
  CHECK(runtime.stats().compiles == 1);
  CHECK(runtime.stats().memory_entries == 1);
}

TEST_CASE_METHOD(Store, "zero rows is a success that launches nothing") {
  args.k = args.v = Tensor::dense(nullptr, bf16, {0, 1024});
  args.indices = Tensor::dense(nullptr, int64, {0});
  CHECK_NOTHROW(call());
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(Store, "a mismatched tensor is refused with what was expected and what was found") {
  const ops::StoreCacheArgs valid = args;
  const auto with = [&](Tensor& argument, const Tensor& tensor) {
    args = valid;
    argument = tensor;
    return refusal();
  };
  const char* data = at(0);
  CHECK(with(args.v_cache, Tensor::dense(data, bf16, {4096, 512})) ==
        "store_cache: v_cache has shape [4096, 512], expected [*, 1024] to match v");
  CHECK(with(args.v, Tensor::dense(data, bf16, {7, 1024})) ==
        "store_cache: v has shape [7, 1024], expected [8, *] to match k");
  CHECK(with(args.k, Tensor::dense(data, bf16, {1024})) == "store_cache: k has shape [1024], expected [*, *]");
  CHECK_THAT(with(args.k, Tensor::dense(data, bf16, {-8, 1024})), mentions("k has shape [-8, 1024]"));
  CHECK_THAT(with(args.indices, Tensor::dense(data, int64, {3, 8})),
             mentions("indices has shape [3, 8], expected [8]"));
  CHECK(with(args.indices, Tensor::dense(data, fp32, {8})) ==
        "store_cache: indices has dtype fp32, expected int32 or int64");
  CHECK(with(args.k_cache, Tensor::dense(data, fp16, {4096, 1024})) ==
        "store_cache: k_cache has dtype fp16, expected bf16 to match k");
  CHECK_THAT(with(args.k, Tensor::strided(data, bf16, {8, 1024}, {1, 8})),
             mentions("k has shape [8, 1024] and strides [1, 8], expected an innermost stride of 1"));
  CHECK_THAT(with(args.k, Tensor::strided(data, bf16, {8, 8, 128}, {2048, 256, 1})), mentions("contiguous rows"));
  CHECK_THAT(with(args.k_cache, Tensor::strided(data, bf16, {4096, 1024}, {0, 1})), mentions("don't overlap"));
  CHECK(with(args.indices, Tensor::dense(data, int64, {8}, kHostDevice)) ==
        "store_cache: indices is on the host, expected a CUDA device");
  CHECK_THAT(with(args.v, Tensor::dense(data, bf16, {8, 1024}, 1)), mentions("v is on cuda:1") && mentions("match k"));
  CHECK_THAT(with(args.v, Tensor::dense(nullptr, bf16, {8, 1024})), mentions("v has a null data pointer"));
  CHECK_THAT(with(args.indices, Tensor::dense(at(4), int64, {8})), mentions("aligned for int64"));
}

TEST_CASE_METHOD(Store, "a wrong option is refused by name") {
  std::string expected;
  SECTION("size_limit") {
    args.slots.size_limit = 4097;
    expected = "size_limit is 4097, expected at most the caches' 4096 rows";
  }
  SECTION("row_bytes") {
    args.row_bytes = 1024;
    expected = "row_bytes is 1024, expected 2048 to match k";
  }
  SECTION("num_split that is never valid") {
    args.num_split = 3;
    expected = "num_split is 3";
  }
  SECTION("num_split that doesn't divide the rows") {
    args.v.shape[1] = args.v_cache.shape[1] = 128;
    args.num_split = 4;
    expected = "num_split is 4";
  }
  CHECK_THAT(refusal(), mentions("store_cache: " + expected));
}

TEST_CASE_METHOD(Store, "rows are positive multiples of 4 bytes") {
  for (const int bytes : {-4, 0, 2, 2050}) {
    CHECK_THAT(answer(ops::can_use_store_cache(runtime, bytes)),
               mentions("row_bytes=" + std::to_string(bytes) + " is not a multiple of 4"));
  }
  CHECK_THAT(answer(ops::can_use_store_cache(runtime, 2048, 6)), mentions("v_row_bytes=6"));
  CHECK(answer(ops::can_use_store_cache(runtime, 92, 4)) == "yes");
  args.k.shape[1] = args.k_cache.shape[1] = 3;
  CHECK_THAT(error_of(ErrorKind::kUnsupported, [&] { call(); }), mentions("store_cache: row_bytes=6"));
}

}  // namespace
}  // namespace kjit::testing
