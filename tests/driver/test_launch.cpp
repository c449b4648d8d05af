#include <cuda.h>

#include <cstring>
#include <future>

#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using Sizes = std::vector<std::uint32_t>;

Sizes sizes(std::span<const std::uint32_t, 3> along) { return {along.begin(), along.end()}; }

/// A thousand floats of static shared memory, and the parameter pdl.
Declaration tile_declaration() {
  return {.name = "tile",
          .source = R"(#include <kjit/prelude.cuh>
            template <int> __global__ void tile() {
              __shared__ volatile float held[1000];
              kjit::pdl_wait();
              held[threadIdx.x] = 0;
            })",
          .entries = {"tile<{variant}>"},
          .params = {integer("variant"), pdl()}};
}

struct Tile : Fixture {
  const Template tile{tile_declaration()};
};

struct Pair {
  int first;
  int second;
};

struct Mixed : Fixture {
  Runtime runtime{config};
  Kernel kernel = runtime.kernel(runtime.add(plain_declaration(R"(struct Pair { int first, second; };
    __global__ void kernel(const float* x, bool flag, long count, float factor, const __grid_constant__ Pair pair) {})"))());
  float x = 0;
  std::int64_t count = 1;
};

TEST_CASE_METHOD(Mixed, "a launch passes its geometry, stream and argument bytes") {
  auto* const stream = reinterpret_cast<Stream>(&count);
  kernel.launch({.grid = {5, 6, 7}, .block = {32, 2}, .shared_bytes = 256, .stream = stream}, &x, true,
                std::int64_t{-3}, 0.5F, Pair{8, 9});
  const FakeCudaLaunch launch = last_launch();
  CHECK(launch.function == kernel.handle());
  CHECK(launch.stream == stream);
  CHECK(sizes(launch.grid) == Sizes{5, 6, 7});
  CHECK(sizes(launch.block) == Sizes{32, 2, 1});
  CHECK(sizes(launch.cluster) == Sizes{0, 0, 0});
  CHECK(launch.shared_bytes == 256);
  CHECK(launch.pdl == 0);

  struct {
    const float* x;
    bool flag;
    std::int64_t count;
    float factor;
    Pair pair;
  } passed{};
  REQUIRE(launch.argument_bytes == 36);
  std::memcpy(&passed, launch.arguments, launch.argument_bytes);
  CHECK(passed.x == &x);
  CHECK(passed.flag);
  CHECK(passed.count == -3);
  CHECK(passed.factor == 0.5F);
  CHECK(passed.pair.second == 9);
}

TEST_CASE_METHOD(Mixed, "arguments that don't match the kernel's are an error, and nothing is launched") {
  const auto launching = [&](const auto&... args) { return rejection([&] { kernel.launch({}, args...); }); };
  CHECK(launching(&x) == "plain: the kernel takes 5 arguments, not 1");
  CHECK(launching(&x, true, count, 1.F, Pair{}, 0) == "plain: the kernel takes 5 arguments, not 6");
  CHECK(launching(&x, true, 1, 1.F, Pair{}) == "plain: argument 3 is an int32, but the kernel takes an int64");
  CHECK(launching(&x, true, count, 1., Pair{}) == "plain: argument 4 is a double, but the kernel takes a float");
  CHECK(launching(&x, true, count, 1, Pair{}) == "plain: argument 4 is an int32, but the kernel takes a float");
  CHECK_THAT(launching(&x, true, &x, 1.F, Pair{}), mentions("argument 3 is a pointer"));
  CHECK_THAT(launching(&x, true, count, 1.F, std::array<int, 3>{}), mentions("12 bytes") && mentions("8 bytes"));
  CHECK_THAT(launching(Tensor::dense(&x, bf16, {1}), true, count, 1.F, Pair{}),
             mentions("a pointer to bf16, but the kernel takes a pointer to fp32"));
  CHECK_THAT(launching(Tensor::dense(&x, fp32, {1}, 1), true, count, 1.F, Pair{}), mentions("is on cuda:1"));
  CHECK_THAT(launching(Tensor::dense(&x, fp32, {1}, kHostDevice), true, count, 1.F, Pair{}), mentions("the host"));
  CHECK(fake_cuda_launch_count() == 0);

  kernel.launch({}, Tensor::dense(&x, fp32, {1}, 0), true, count, 1.F, Pair{});
  kernel.launch({}, CUdeviceptr{0}, true, std::size_t{1}, 1.F, Pair{});
  CHECK(fake_cuda_launch_count() == 2);
}

TEST_CASE_METHOD(Fixture, "the entry points of a template share one module") {
  Runtime runtime(config);
  Declaration two = plain_declaration(R"(extern "C" { __global__ void kernel() {} __global__ void other(int) {} })");
  two.entries.emplace_back("other");
  const Kernel kernel = runtime.kernel(runtime.add(two)());
  kernel.entry(1).launch({}, 1);
  CHECK(std::string(last_launch().symbol) == "other");
  kernel.launch({});
  CHECK(std::string(last_launch().symbol) == "kernel");
  CHECK(fake_cuda_calls("cuModuleLoadData") == 1);
  CHECK_THAT(rejection([&] { kernel.entry(2); }), mentions("no entry point 2"));
}

TEST_CASE_METHOD(Tile, "an empty grid launches nothing, and an impossible one is an error") {
  Runtime runtime(config);
  const Kernel kernel = runtime.kernel(tile(0));
  kernel.launch({.grid = {4, 0}});
  CHECK_THAT(rejection([&] { kernel.launch({.grid = -1}); }), mentions("negative"));
  CHECK_THAT(rejection([&] { kernel.launch({.grid = (std::int64_t{1} << 32U) + 1}); }), mentions("4294967297"));
  CHECK_THAT(error_of(ErrorKind::kDriver, [&] { kernel.launch({.grid = {1, 65536}}); }),
             mentions("tile variant=0") && mentions("[1, 65536, 1]") && mentions("CUDA_ERROR_INVALID_VALUE"));
  CHECK(fake_cuda_launch_count() == 0);
}

TEST_CASE_METHOD(Tile, "the PDL attribute follows the key, as the wait in the code does") {
  bool expected = false;
  Spec spec = tile(0);
  SECTION("by default on sm_90") { expected = true; }
  SECTION("off in the spec") { spec = tile(0, false); }
  SECTION("off in the config") { config.pdl = false; }
  SECTION("by default on sm_86") { use_gpus("86"); }
  Runtime runtime(config);
  runtime.kernel(spec).launch({});
  CHECK((last_launch().pdl == 1) == expected);
  CHECK((runtime.ptx(spec).find("griddepcontrol.wait") != std::string::npos) == expected);
}

TEST_CASE_METHOD(Tile, "a cluster launch carries its shape beside PDL, and its occupancy is asked once") {
  Runtime runtime(config);
  const Launch launch{.grid = {16, 2}, .block = 64, .cluster = {8, 2}};
  runtime.kernel(tile(0)).launch(launch);
  CHECK(sizes(last_launch().cluster) == Sizes{8, 2, 1});
  CHECK(last_launch().pdl == 1);
  // The stand-in has 132 multiprocessors.
  CHECK(runtime.kernel(tile(0)).max_clusters(launch) == 8);
  CHECK(runtime.kernel(tile(0)).max_clusters(launch) == 8);
  CHECK(fake_cuda_calls("cuOccupancyMaxActiveClusters") == 1);
  CHECK(runtime.kernel(tile(0)).max_clusters({.cluster = 32}) == 0);

  config.clusters = false;
  CHECK(Runtime(config).kernel(tile(0)).max_clusters(launch) == 0);
}

TEST_CASE_METHOD(Tile, "how many clusters fit is asked once for each context that a stream belongs to") {
  fake_cuda_set_device(0);
  Runtime runtime(config);
  const Kernel kernel = runtime.kernel(tile(0));
  const auto fitting = [&](Stream stream) { return kernel.max_clusters({.cluster = 16, .stream = stream}); };
  Stream small = fake_cuda_green_stream(0, 8);
  Stream large = fake_cuda_green_stream(0, 32);
  for (int repeat = 0; repeat < 2; ++repeat) {
    for (Stream whole : {Stream(), CU_STREAM_PER_THREAD, reinterpret_cast<Stream>(0x1000)}) CHECK(fitting(whole) == 8);
    CHECK(fitting(small) == 0);
    CHECK(fitting(large) == 2);
  }
  CHECK(fake_cuda_calls("cuOccupancyMaxActiveClusters") == 3);

  fake_cuda_fail("cuStreamGetCtx", CUDA_ERROR_NOT_SUPPORTED, 1);
  CHECK(fitting(large) == 2);
}

TEST_CASE_METHOD(Tile, "a failed occupancy query is not remembered") {
  Runtime runtime(config);
  fake_cuda_fail("cuOccupancyMaxActiveClusters", CUDA_ERROR_OUT_OF_MEMORY, 1);
  CHECK(runtime.kernel(tile(0)).max_clusters({.cluster = 4}) == 0);
  CHECK(runtime.kernel(tile(0)).max_clusters({.cluster = 4}) == 33);
}

TEST_CASE_METHOD(Tile, "where clusters are unmeasured none is said to fit, but a launch may use them") {
  use_gpus("120");
  Runtime runtime(config);
  const Launch launch{.grid = 2, .cluster = 2};
  CHECK(runtime.kernel(tile(0)).max_clusters(launch) == 0);
  runtime.kernel(tile(0)).launch(launch);
  CHECK(sizes(last_launch().cluster) == Sizes{2, 1, 1});
}

TEST_CASE_METHOD(Tile, "a GPU without clusters says so") {
  use_gpus("86");
  Runtime runtime(config);
  const Launch launch{.grid = 2, .cluster = 2};
  CHECK(runtime.kernel(tile(0)).max_clusters(launch) == 0);
  CHECK_THAT(error_of(ErrorKind::kUnsupported, [&] { runtime.kernel(tile(0)).launch(launch); }), mentions("sm_90"));
}

TEST_CASE_METHOD(Tile, "every module on every device may use all of its shared memory") {
  use_gpus("90:200000,86:100000");
  Runtime runtime(config);
  for (const int variant : {0, 1}) {
    for (const int device : {0, 1}) {
      const Kernel kernel = runtime.kernel(tile(variant), device);
      const std::size_t most = device == 0 ? 196000 : 96000;
      CHECK_NOTHROW(kernel.launch({.shared_bytes = most}));
      CHECK_THROWS_WITH(kernel.launch({.shared_bytes = most + 1}), mentions("bytes of shared memory"));
    }
  }
}

TEST_CASE_METHOD(Fixture, "each GPU gets its own handle, and the caller's context stays as it was") {
  use_gpus("90,90,80");
  const CUctx_st* mine = fake_cuda_set_device(1);
  Runtime runtime(config);
  for (const int device : {kCurrentDevice, 0, 2, 1, 0}) {
    runtime.kernel(fill(1), device).launch({}, nullptr);
    CHECK(last_launch().device == (device == kCurrentDevice ? 1 : device));
    CHECK(fake_cuda_current_context() == mine);
  }
  CHECK(fake_cuda_capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL);
  CHECK(runtime.stats().compiles == 2);
  CHECK(fake_cuda_calls("cuModuleLoadData") == 3);
  CHECK(rejection([&] { runtime.kernel(fill(1), 3); }) == "there is no GPU 3; this process sees 3");
}

TEST_CASE_METHOD(Fixture, "a thread with no context can launch, and still has none after") {
  use_gpus("90,90");
  const CUctx_st* primary = fake_cuda_set_device(1);
  Runtime runtime(config);
  const Kernel made_here = runtime.kernel(fill(1));
  const auto on_fresh_thread = [&] {
    made_here.launch({}, nullptr);
    runtime.kernel(fill(1), 1).launch({}, nullptr);
    runtime.kernel(fill(1)).launch({}, nullptr);
    return fake_cuda_current_context();
  };
  CHECK(std::async(std::launch::async, on_fresh_thread).get() == nullptr);
  REQUIRE(fake_cuda_launch_count() == 3);
  CHECK(fake_cuda_launch(0)->context == primary);
  CHECK(fake_cuda_launch(1)->context == primary);
  CHECK(fake_cuda_launch(2)->device == 0);
}

TEST_CASE_METHOD(Fixture, "a new context gets a new module, even under an old handle") {
  const CUctx_st* context = fake_cuda_set_device(0);
  Runtime runtime(config);
  runtime.kernel(fill(1));
  SECTION("one of the caller's own") { context = fake_cuda_new_context(0); }
  SECTION("after a device reset") { fake_cuda_reset_device(0); }
  runtime.kernel(fill(1)).launch({}, nullptr);
  CHECK(last_launch().context == context);
  CHECK(runtime.stats().memory_entries == 2);
  CHECK(runtime.stats().compiles == 1);
}

TEST_CASE_METHOD(Fixture, "a load that fails late gives its module back") {
  Runtime runtime(config);
  fake_cuda_fail(GENERATE("cuModuleGetFunction", "cuFuncSetAttribute"), CUDA_ERROR_OUT_OF_MEMORY, 1);
  CHECK_THROWS(runtime.kernel(fill(1)));
  runtime.kernel(fill(1));
  CHECK(fake_cuda_calls("cuModuleLoadData") == 2);
  CHECK(fake_cuda_calls("cuModuleUnload") == 1);
}

TEST_CASE_METHOD(Fixture, "a failed load is reported, and neither remembered nor taken for cache damage") {
  Runtime runtime(config);
  fake_cuda_fail(GENERATE("cuModuleLoadData", "cuModuleGetFunction"), CUDA_ERROR_OUT_OF_MEMORY, 1);
  CHECK_THAT(error_of(ErrorKind::kDriver, [&] { runtime.kernel(fill(1)); }),
             mentions("fill value=1") && mentions("CUDA_ERROR_OUT_OF_MEMORY"));
  CHECK(fake_cuda_current_context() == nullptr);
  CHECK(fake_cuda_capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL);
  CHECK_NOTHROW(runtime.kernel(fill(1)).launch({}, nullptr));
  CHECK(runtime.stats().compiles == 1);
  CHECK(cache_files().size() == 1);
}

}  // namespace
}  // namespace kjit::testing
