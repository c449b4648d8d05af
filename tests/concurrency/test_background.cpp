#include <cuda.h>
#include <unistd.h>

#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

bool becomes_ready(Runtime& runtime, const Spec& spec, int device = kCurrentDevice) {
  return eventually([&] { return runtime.try_kernel(spec, device).has_value(); });
}

struct Gated : Fixture {
  Runtime& hold_compiles() {
    config.worker = gate.worker();
    config.compile_timeout = 2 * kPatience;
    return runtime.emplace(config);
  }

  Gate gate;
  std::optional<Runtime> runtime;
};

TEST_CASE_METHOD(Gated, "try_kernel says no while a kernel builds, and after its yes a launch is a hit") {
  use_gpus("80,90");
  const CUctx_st* mine = nullptr;
  SECTION("before CUDA has started") {}
  SECTION("in the primary context") { mine = fake_cuda_set_device(1); }
  SECTION("in a context of the caller's own") { mine = fake_cuda_new_context(1); }
  SECTION("while another device is current") { mine = fake_cuda_set_device(0); }
  Runtime& server = hold_compiles();
  CHECK_FALSE(server.try_kernel(fill(1), 1));
  REQUIRE(gate.reached_by(1));
  for (int step = 0; step < 100; ++step) CHECK_FALSE(server.try_kernel(fill(1), 1));

  gate.open();
  REQUIRE(becomes_ready(server, fill(1), 1));
  server.try_kernel(fill(1), 1)->launch({}, nullptr);
  CHECK(last_launch().device == 1);
  CHECK(server.kernel(fill(1), 1).handle() == last_launch().function);
  CHECK(fake_cuda_calls("cuModuleLoadData") == 1);
  CHECK(gate.arrivals() == 1);
  CHECK(fake_cuda_current_context() == mine);
}

TEST_CASE_METHOD(Gated, "many background builds take few threads, and hold up no kernel that is cached") {
  dispatch(999);
  config.jobs = 2;
  Runtime& server = hold_compiles();
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  const auto before = threads();
  for (int value = 0; value < 200; ++value) CHECK_FALSE(server.try_kernel(fill(value)));
  CHECK(becomes_ready(server, fill(999)));
  REQUIRE(gate.reached_by(2));
  CHECK(children_of(getpid()).size() == 2);
  CHECK(threads() <= before + 4);  // With the one that looks in the cache, and one that a sanitizer may add.

  runtime.reset();
  CHECK(children_of(getpid()).empty());
  CHECK(gate.arrivals() == 2);
  CHECK(eventually([&] { return threads() <= before + 1; }));
}

TEST_CASE_METHOD(Gated, "a background build outlives its template") {
  config.jobs = 1;
  Runtime& server = hold_compiles();
  for (const int value : {1, 2}) {
    const Template passing(fill_declaration());
    CHECK_FALSE(server.try_kernel(passing(value)));
  }
  gate.open();
  CHECK(eventually([&] { return server.stats().memory_entries == 2; }));
}

TEST_CASE_METHOD(Fixture, "a background failure is logged once, and the kernel gets ready when its cause has gone") {
  Runtime runtime(config);
  const Path file = write_file(dir / "late.cuh", "#error not yet");
  const Spec late = runtime.add({.name = "late", .file = file, .entries = {"kernel"}})();
  CHECK(eventually([&] { return !runtime.try_kernel(late) && log.count("not yet") > 0; }));
  CHECK_FALSE(eventually([&] { return runtime.try_kernel(late).has_value(); }, std::chrono::milliseconds(300)));
  CHECK(log.count("not yet") == 1);
  CHECK(runtime.stats().failures == 1);

  fake_cuda_fail("cuModuleLoadData", CUDA_ERROR_OUT_OF_MEMORY, 1);
  fs::rename(write_file(dir / "mended", "__global__ void kernel() {}"), file);
  CHECK(becomes_ready(runtime, late));
  CHECK(log.count("CUDA_ERROR_OUT_OF_MEMORY") == 1);
}

TEST_CASE_METHOD(Fixture, "try_kernel logs a refused spec or a missing GPU, and throws nothing") {
  Runtime runtime(config);
  CHECK(eventually([&] { return !runtime.try_kernel(fill(-1)) && log.count("value=-1") == 1; }));
  CHECK(eventually([&] { return !runtime.try_kernel(fill(1), 5) && log.count("there is no GPU 5") == 1; }));
  CHECK(becomes_ready(runtime, fill(1)));
}

}  // namespace
}  // namespace kjit::testing
