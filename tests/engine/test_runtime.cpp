#include <future>
#include <set>

#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

TEST_CASE_METHOD(Fixture, "once can_use has said yes, dispatch compiles nothing") {
  use_gpus("90,80");
  Runtime runtime(config);
  CHECK(answer(runtime.can_use(fill(1))) == "yes");
  CHECK(runtime.stats().compiles == 2);
  fs::remove_all(config.cache_dir);
  for (const int device : {0, 1}) runtime.kernel(fill(1), device);
  CHECK(runtime.stats().compiles == 2);
}

TEST_CASE_METHOD(Fixture, "with a current context can_use answers for its GPU alone") {
  use_gpus("90,80");
  Runtime runtime(config);
  Declaration hopper = fill_declaration();
  hopper.min_target = kSm90;
  const Spec spec = runtime.add(hopper)(1);
  CHECK_THAT(answer(runtime.can_use(spec)), mentions("not sm_80"));
  fake_cuda_set_device(0);
  CHECK(answer(runtime.can_use(spec)) == "yes");
}

TEST_CASE_METHOD(Fixture, "nothing but dispatch initializes CUDA") {
  Runtime runtime(config);
  CHECK(answer(runtime.can_use(fill(1))) == "yes");
  CHECK(runtime.prewarm(std::array{fill(1)}).at(0).error.empty());
  CHECK(runtime.inspect(fill(1)).target == "sm_90");
  CHECK(runtime.gpus().at(0).name == "Stand-in GPU 0");
  runtime.diagnose();
  CHECK(fake_cuda_calls("cuInit") == 0);
  runtime.kernel(fill(1));
  CHECK(fake_cuda_calls("cuInit") == 1);
}

TEST_CASE_METHOD(Fixture, "a no is remembered and logged once") {
  Runtime runtime(config);
  const Spec broken = runtime.add(plain_declaration("#error on purpose"))();
  for (int repeat = 0; repeat < 3; ++repeat) {
    CHECK_THAT(answer(runtime.can_use(broken, kSm90)), mentions("on purpose"));
    CHECK_THAT(error_of(ErrorKind::kCompile, [&] { runtime.kernel(broken); }), mentions("on purpose"));
    CHECK_THAT(answer(runtime.can_use(fill(-1), kSm90)), mentions("value=-1"));
    CHECK_THAT(error_of(ErrorKind::kUnsupported, [&] { runtime.kernel(fill(-1)); }), mentions("value=-1"));
  }
  CHECK(runtime.stats().failures == 1);
  CHECK(log.count("on purpose") == 1);
  CHECK(log.count("value=-1") == 1);
}

TEST_CASE_METHOD(Fixture, "an I/O fault is not remembered") {
  Runtime runtime(config);
  const Spec late = runtime.add({.name = "late", .file = dir / "late.cuh", .entries = {"kernel"}})();
  CHECK_THAT(answer(runtime.can_use(late, kSm90)), mentions(dir / "late.cuh"));
  write_file(dir / "late.cuh", "__global__ void kernel() {}");
  CHECK(answer(runtime.can_use(late, kSm90)) == "yes");
}

TEST_CASE_METHOD(Fixture, "two templates with one name are never confused") {
  Runtime runtime(config);
  for (const std::size_t parameters : {0U, 1U}) {
    const Template passing(
        plain_declaration(parameters == 0 ? "__global__ void kernel() {}" : "__global__ void kernel(int) {}"));
    CHECK(runtime.kernel(passing()).signature().size() == parameters);
  }
}

TEST_CASE_METHOD(Fixture, "a key compiles once however many threads ask, and delays no other key") {
  dispatch(1);
  dispatch(2);
  std::optional<Runtime> runtime;
  std::vector<std::future<CUfunc_st*>> askers;
  const Gate gate;  // Last, so that it lets the threads go if the test fails.
  config.worker = gate.worker();
  config.compile_timeout = 2 * kPatience;
  runtime.emplace(config).kernel(fill(1));
  while (askers.size() < 8) {
    askers.push_back(std::async(std::launch::async, [&] { return runtime->kernel(fill(3)).handle(); }));
  }
  REQUIRE(gate.reached_by(1));

  runtime->kernel(fill(1)).launch({}, nullptr);
  runtime->kernel(fill(2)).launch({}, nullptr);
  CHECK(runtime->stats().compiles + runtime->stats().failures == 0);

  gate.open();
  std::set<CUfunc_st*> handles;
  for (auto& asker : askers) handles.insert(asker.get());
  CHECK(handles.size() == 1);
  CHECK(gate.arrivals() == 1);
  CHECK(runtime->stats().memory_entries == 3);
}

TEST_CASE_METHOD(Fixture, "threads that ask for a broken key share one failure") {
  Runtime runtime(config);
  const Spec broken = runtime.add(plain_declaration("#error on purpose"))();
  std::vector<std::future<std::string>> askers;
  while (askers.size() < 8) {
    askers.push_back(std::async(std::launch::async, [&] { return answer(runtime.can_use(broken, kSm90)); }));
  }
  for (auto& asker : askers) CHECK_THAT(asker.get(), mentions("on purpose"));
  CHECK(runtime.stats().failures == 1);
  CHECK(log.count() == 1);
}

TEST_CASE_METHOD(Fixture, "prewarm reports each spec for each target once, and goes on past a failure") {
  dispatch(1);
  std::vector<std::pair<std::size_t, std::size_t>> progress;
  const PrewarmOptions options{
      .targets = {kSm80, kSm90},
      .progress = [&](const Prewarmed&, std::size_t done, std::size_t total) { progress.emplace_back(done, total); }};
  const std::vector<Prewarmed> results = Runtime(config).prewarm(std::array{fill(-1), fill(1), fill(1)}, options);

  using enum PrewarmStatus;
  std::vector<PrewarmStatus> statuses(results.size());
  std::ranges::transform(results, statuses.begin(), &Prewarmed::status);
  CHECK(statuses == std::vector{kFailed, kFailed, kCompiled, kCached});
  CHECK_THAT(results.at(0).error, mentions("value=-1"));
  CHECK(progress == decltype(progress){{1, 4}, {2, 4}, {3, 4}, {4, 4}});
  CHECK(cache_files().size() == 2);
}

TEST_CASE_METHOD(Fixture, "prewarm runs as many compiles at once as it has jobs") {
  std::optional<Runtime> runtime;
  std::future<std::vector<Prewarmed>> results;
  const Gate gate;
  config.worker = gate.worker();
  runtime.emplace(config);
  results = std::async(std::launch::async, [&] {
    return runtime->prewarm(fill.expand("value=1,2,3,4,5"), {.targets = {kSm90}, .jobs = 3});
  });
  REQUIRE(gate.reached_by(3));
  CHECK(gate.arrivals() == 3);
  gate.open();
  CHECK(std::ranges::count(results.get(), PrewarmStatus::kCompiled, &Prewarmed::status) == 5);
}

TEST_CASE_METHOD(Fixture, "prewarms and inspections keep only a few megabytes of cubins") {
  // Each cubin holds the whole table of 6 MB.
  const Template heavy({.name = "heavy",
                        .source = "__device__ int table[1500000] = {1};"
                                  "template <int N> __global__ void read(int* out) { *out = table[*out + N]; }",
                        .entries = {"read<{n}>"},
                        .params = {integer("n")}});
  const std::vector<Spec> specs = heavy.expand("n=1,2,3,4");
  Runtime runtime(config);
  SECTION("prewarms") { runtime.prewarm(specs, {.targets = {kSm90}}); }
  SECTION("inspections") {
    for (const Spec& spec : specs) runtime.inspect(spec, kSm90);
  }
  for (const Spec& spec : specs) runtime.kernel(spec);
  CHECK(runtime.stats().compiles == 4);
  CHECK(runtime.stats().disk_hits == 2);
}

TEST_CASE_METHOD(Fixture, "prewarm and dispatch map a GPU to the same target") {
  use_gpus(GENERATE("86", "120"));
  CHECK(Runtime(config).prewarm(std::array{fill(1)}).at(0).status == PrewarmStatus::kCompiled);
  config.no_compile = true;
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "with compiling off a miss prints the prewarm command, and prewarming mends it") {
  config.no_compile = true;
  Runtime runtime(config);
  CHECK(error_of(ErrorKind::kNotCached, [&] { runtime.kernel(fill(1)); }) ==
        "fill value=1 for sm_90 is not cached and compiling is off; run: kjit prewarm fill value=1 --arch sm_90 "
        "--entry='fill<{value}>' --param=value:integer "
        "--source='template <int kValue> __global__ void fill(int* out) { *out = kValue; }'");
  CHECK(runtime.stats().compiles == 0);
  runtime.prewarm(std::array{fill(1)});
  CHECK_NOTHROW(runtime.kernel(fill(1)));
}

TEST_CASE_METHOD(Fixture, "after preload, dispatch loads nothing") {
  use_gpus("80,90");
  Runtime runtime(config);
  runtime.preload(fill.expand("value=1,2,3"), 1);
  CHECK(fake_cuda_calls("cuModuleLoadData") == 3);
  fake_cuda_set_device(1);
  for (const int value : {1, 2, 3}) runtime.kernel(fill(value)).launch({}, nullptr);
  CHECK(fake_cuda_calls("cuModuleLoadData") == 3);
  CHECK_THAT(error_of(ErrorKind::kUnsupported, [&] { runtime.preload(std::array{fill(-1)}); }), mentions("value=-1"));
}

TEST_CASE_METHOD(Fixture, "the counters tell memory, disk and compiler apart") {
  dispatch(1);
  Runtime runtime(config);
  runtime.kernel(fill(1));
  CHECK(runtime.stats().compile_time.count() == 0);
  for (const int value : {2, 3, 1, 2}) runtime.kernel(fill(value));
  const Stats stats = runtime.stats();
  CHECK(stats.memory_entries == 3);
  CHECK(stats.disk_hits == 1);
  CHECK(stats.compiles == 2);
  CHECK(stats.failures == 0);
  CHECK(stats.disk_time.count() > 0);
  CHECK(stats.compile_time.count() > 0);
  CHECK(stats.load_time.count() > 0);
}

}  // namespace
}  // namespace kjit::testing
