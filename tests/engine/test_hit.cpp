// What a hit may not do is counted: allocations by replacing operator new, and locks and getenv through the linker's
// --wrap, which reaches the runtime but not the stand-in driver.

#include <pthread.h>

#include <cstdlib>
#include <new>

#include "kjit/ops/store_cache.hpp"
#include "kjit/tensor_map.hpp"
#include "kjit/tuning.hpp"
#include "kjit/typed_op.hpp"
#include "support/fixture.hpp"

namespace {

struct Costs {
  int allocations = 0;
  int locks = 0;
  int variables = 0;
};

thread_local Costs costs;

}  // namespace

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-identifier-naming, *-no-malloc)
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++costs.allocations;
  return std::malloc(std::max<std::size_t>(size, 1));
}

void* operator new(std::size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

extern "C" {
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
char* __real_getenv(const char* name);

[[gnu::visibility("default")]] int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++costs.locks;
  return __real_pthread_mutex_lock(mutex);
}

[[gnu::visibility("default")]] char* __wrap_getenv(const char* name) {
  ++costs.variables;
  return __real_getenv(name);
}
}
// NOLINTEND(*-reserved-identifier, cert-dcl*, readability-identifier-naming, *-no-malloc)

namespace kjit::testing {
namespace {

Costs costs_of(const std::function<void()>& action) {
  costs = {};
  action();
  return costs;
}

TEST_CASE_METHOD(Fixture, "a hit allocates nothing, takes no lock and reads no variable") {
  use_gpus("90,90");
  SECTION("in the current context") { fake_cuda_set_device(1); }
  SECTION("while another device is current") { fake_cuda_set_device(0); }
  SECTION("on a thread with no context") {}

  Runtime runtime(config);
  alignas(16) std::array<char, 16> memory{};
  const Tensor rows = Tensor::dense(memory.data(), bf16, {4, 512}, 1);
  const Tensor slots = Tensor::dense(memory.data(), int64, {4}, 1);
  Stream green = fake_cuda_green_stream(1, 16);
  const auto calls = [&] {
    const Kernel kernel = runtime.kernel(fill(1), 1);
    kernel.launch({.grid = kernel.max_clusters({.cluster = 2}) * 2, .cluster = 2}, nullptr);
    kernel.max_clusters({.cluster = 2, .stream = green});
    runtime.try_kernel(fill(1), 1).value();
    kernel.launch({.cooperative = true}, nullptr);
    runtime.tensor_map(rows, {.box = {4, 64}});
    ops::store_cache(runtime, {.k = rows, .v = rows, .k_cache = rows, .v_cache = rows, .indices = slots}, nullptr);
  };

  // A miss shows that the counters count.
  const Costs miss = costs_of(calls);
  REQUIRE(fake_cuda_launch_count() == 3);
  CHECK(miss.allocations > 0);
  CHECK(miss.locks > 0);
  CHECK(miss.variables > 0);

  fake_cuda_record(0);
  const Costs hit = costs_of(calls);
  CHECK(hit.allocations == 0);
  CHECK(hit.locks == 0);
  CHECK(hit.variables == 0);
}

TEST_CASE_METHOD(Fixture, "a tuned call gets its winner at the cost of a hit") {
  Runtime runtime(config);
  const Spec spec = runtime.add({.name = "tuned",
                                 .source = "__global__ void k() {}",
                                 .entries = {"k"},
                                 .params = {integer("block").tunable({32, 64, 128})},
                                 .tuned_by = {"rows"}})();
  fake_cuda_set_device(0);
  fake_cuda_on_launch([](const FakeCudaLaunch* launch) { return launch->block[0] == 64 ? 200.0 : 300.0; });
  const auto launch = [](const Tuned& candidate, Stream stream) {
    candidate.kernel.launch({.block = candidate.spec["block"], .stream = stream});
  };
  const std::array examples{Example{.spec = spec, .sizes = {100}, .launch = launch}};
  CHECK(runtime.tune(examples, {}).at(0).winner["block"] == 64);
  CHECK_THROWS_WITH(runtime.tuned(spec, {}), mentions("is tuned by [rows], but 0 sizes were given"));

  const std::array<std::int64_t, 1> sizes{70};
  const int questions = fake_cuda_calls("cuCtxGetId");
  CHECK(runtime.tuned(spec, sizes).spec["block"] == 64);
  CHECK(fake_cuda_calls("cuCtxGetId") == questions + 1);
  fake_cuda_record(0);
  const Costs hit = costs_of([&] { launch(runtime.tuned(spec, sizes), nullptr); });
  CHECK((hit.allocations == 0 && hit.locks == 0 && hit.variables == 0));
}

TEST_CASE_METHOD(Fixture, "a typed op's call allocates nothing, takes no lock and reads no variable") {
  Runtime runtime(config);
  const Template& kernel = runtime.add({.name = "typed",
                                        .source = "struct P { float* x; double f; }; __global__ void k(P, void*) {}",
                                        .entries = {"k"},
                                        .params = {integer("width"), dtype("acc"), choice("mode", {"kA", "kB"})}});
  const TypedOp op(runtime, kernel,
                   {.signature = "x: fp32[rows, {width}] mut, bias: *[rows] optional, f: float, {acc}, {mode}",
                    .args = "{x, f}, bias",
                    .grid = "cdiv(rows, 2)",
                    .block = "32",
                    .require = "f > 0"});
  std::array<float, 1> memory{};
  const auto call = [&] { op(nullptr, Tensor::dense(memory.data(), fp32, {5, 8}), std::nullopt, 0.1, fp16, "kB"); };
  call();
  REQUIRE(fake_cuda_launch_count() == 1);
  CHECK(fake_cuda_launch(0)->grid[0] == 3);
  CHECK(static_cast<const double*>(fake_cuda_launch(0)->arguments)[1] == 0.1);

  fake_cuda_record(0);
  const Costs hit = costs_of(call);
  CHECK(hit.allocations == 0);
  CHECK(hit.locks == 0);
  CHECK(hit.variables == 0);
}

TEST_CASE_METHOD(Fixture, "a repeated yes allocates nothing, and is given only for the GPU that earned it") {
  use_gpus("90,80");
  Runtime runtime(config);
  const Spec spec =
      runtime.add({.name = "new", .source = "__global__ void k() {}", .entries = {"k"}, .min_target = {90}})();
  fake_cuda_set_device(0);
  const auto ask = [&] { return runtime.can_use(spec) && runtime.can_use(spec, Target{90}); };
  REQUIRE((ask() && ask()));

  bool yes = false;
  CHECK(costs_of([&] { yes = ask(); }).allocations == 0);
  CHECK(yes);
  CHECK_FALSE(runtime.can_use(spec, Target{80}));
  fake_cuda_set_device(1);
  CHECK_FALSE(runtime.can_use(spec));
}

}  // namespace
}  // namespace kjit::testing
