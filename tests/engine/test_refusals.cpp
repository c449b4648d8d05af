// A no lasts as long as its cause, and no longer.

#include <cuda.h>
#include <sys/resource.h>

#include "support/fixture.hpp"
#include "support/nvrtc_copy.hpp"

namespace kjit::testing {
namespace {

using namespace std::chrono_literals;

bool becomes_usable(Runtime& runtime, const Spec& spec, std::optional<Target> target = kSm90) {
  return eventually([&] { return static_cast<bool>(runtime.can_use(spec, target)); });
}

PrewarmStatus prewarm(Runtime& runtime, const Spec& spec) {
  return runtime.prewarm(std::array{spec}, {.targets = {kSm90}}).at(0).status;
}

/// For a scope, the process can open nothing.
class NoDescriptors {
 public:
  NoDescriptors() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit none{.rlim_cur = 0, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
  }
  NoDescriptors(const NoDescriptors&) = delete;
  NoDescriptors& operator=(const NoDescriptors&) = delete;
  ~NoDescriptors() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST_CASE_METHOD(Fixture, "a compile error holds for its sources, and an edit counts at the next call") {
  Runtime runtime(config);
  const Path file =
      write_file(dir / "t.cuh", "#include \"made.h\"\n__global__ void kernel(int* out) { *out = VALUE; }");
  const Spec spec = runtime.add({.name = "t", .file = file, .entries = {"kernel"}})();
  CHECK_THAT(answer(runtime.can_use(spec, kSm90)), mentions("made.h"));
  CHECK(prewarm(runtime, spec) == PrewarmStatus::kFailed);
  CHECK(runtime.stats().failures == 1);

  write_file(dir / "made.h", "#define VALUE typo");
  CHECK_THAT(answer(runtime.can_use(spec, kSm90)), mentions("typo"));
  CHECK(log.count("typo") == 1);
  write_file(dir / "made.h", "#define VALUE 1");
  CHECK(answer(runtime.can_use(spec, kSm90)) == "yes");
}

TEST_CASE_METHOD(Fixture, "a no that is asked for at every step seldom touches a file") {
  config.no_compile = GENERATE(false, true);
  Runtime runtime(config);
  const Spec broken = runtime.add(plain_declaration("#error on purpose"))();
  CHECK_FALSE(runtime.can_use(broken, kSm90));

  int looks = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < 20000; ++step) {
    const auto before = runtime.stats().disk_time;
    looks += !runtime.can_use(broken, kSm90) && runtime.stats().disk_time != before ? 1 : 0;
  }
  CHECK(looks > 0);
  CHECK(looks <= 11 + (std::chrono::steady_clock::now() - start) / 100ms);
}

TEST_CASE_METHOD(Fixture, "where nothing compiles, a failed read names its cause and is tried again") {
  dispatch(1);
  dispatch(2);
  SECTION("with compiling off") { config.no_compile = true; }
  SECTION("with no NVRTC") { config.nvrtc_library = dir / "libnvrtc.so.13"; }
  Runtime runtime(config);
  runtime.kernel(fill(1));
  const auto starved = [&] {
    const NoDescriptors none;
    runtime.kernel(fill(2));
  };
  CHECK_THAT(error_of(ErrorKind::kIo, starved), mentions("Too many open files"));
  CHECK_NOTHROW(runtime.kernel(fill(2)));
}

TEST_CASE_METHOD(Fixture, "with compiling off, an entry is found once another process has cached it") {
  Config serving = config;
  serving.no_compile = true;
  Runtime runtime(serving);
  for (int step = 0; step < 100; ++step) CHECK_FALSE(runtime.can_use(fill(1), kSm90));
  dispatch(1);
  CHECK(becomes_usable(runtime, fill(1)));
}

TEST_CASE_METHOD(Fixture, "a timeout is not repeated at once, but does pass") {
  const Gate gate;
  Config busy = config;
  busy.worker = gate.worker();
  busy.compile_timeout = 100ms;
  Runtime runtime(busy);
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < 100; ++step) CHECK_THAT(answer(runtime.can_use(fill(1), kSm90)), mentions("TIMEOUT"));
  const std::uint64_t failures = runtime.stats().failures;
  CHECK(std::cmp_less_equal(failures, 1 + (std::chrono::steady_clock::now() - start) / 1s));

  SECTION("a prewarm tries at once") {
    CHECK(prewarm(runtime, fill(1)) == PrewarmStatus::kFailed);
    CHECK(runtime.stats().failures == failures + 1);
  }
  SECTION("any call tries after a while") {
    CHECK(eventually([&] { return !runtime.can_use(fill(1), kSm90) && runtime.stats().failures > failures; }));
  }
  SECTION("another process's entry is used") {
    dispatch(1);
    CHECK(becomes_usable(runtime, fill(1)));
  }
}

TEST_CASE_METHOD(Fixture, "a worker, an NVRTC or a driver that is installed later is found") {
  const Path missing = dir / "later";
  Path real;
  SECTION("a worker") {
    real = build_directory() / "lib/kjit/kjit-worker";
    config.worker = missing;
  }
  SECTION("an NVRTC") {
    real = Toolkit(config).find_nvrtc().path;
    config.nvrtc_library = missing;
  }
  SECTION("a driver") { real = std::exchange(config.driver_library, missing); }
  Runtime runtime(config);
  for (int step = 0; step < 20; ++step) CHECK_THAT(answer(runtime.can_use(fill(1))), mentions(missing));
  fs::create_symlink(real, missing);
  CHECK(becomes_usable(runtime, fill(1), std::nullopt));
}

TEST_CASE_METHOD(Fixture, "until CUDA starts, the GPUs are those of the present environment") {
  use_gpus("none");
  Runtime runtime(config);
  CHECK_THAT(answer(runtime.can_use(fill(1))), mentions("CUDA_ERROR_NO_DEVICE"));
  use_gpus("90");
  CHECK(runtime.gpus().at(0).target == kSm90);

  use_gpus("80");
  CHECK(runtime.gpus().at(0).target == kSm90);  // A yes is remembered.
  const ScopedEnvironment given_another(Environment{{"CUDA_VISIBLE_DEVICES", "GPU-another"}});
  CHECK(runtime.gpus().at(0).target == kSm80);
}

TEST_CASE_METHOD(Fixture, "after a yes by the family's build, nothing compiles for the GPU's own arch") {
  use_gpus("80");
  dispatch(1);
  use_gpus("86");
  fake_cuda_set_device(0);
  config.worker = dir / "worker";
  Runtime runtime(config);
  CHECK(answer(runtime.can_use(fill(1))) == "yes");
  fs::create_symlink(build_directory() / "lib/kjit/kjit-worker", config.worker);
  runtime.kernel(fill(1));
  CHECK(runtime.stats().compiles == 0);
}

TEST_CASE_METHOD(Fixture, "an entry is filed under the NVRTC that compiled it, though that was upgraded in place") {
  const Path original = Toolkit(config).find_nvrtc().path;
  const Path upgraded = copy_nvrtc(config, dir / "new");
  make_another_build(upgraded);
  config.nvrtc_library = dir / "libnvrtc.so";
  fs::create_symlink(original, config.nvrtc_library);
  Runtime runtime(config);
  runtime.kernel(fill(1));
  CHECK(dispatch(1).disk_hits == 1);

  fs::remove(config.nvrtc_library);
  fs::create_symlink(upgraded, config.nvrtc_library);
  runtime.kernel(fill(2));
  CHECK(dispatch(2).disk_hits == 1);
  dispatch(3);
  runtime.kernel(fill(3));
  CHECK(runtime.stats().disk_hits == 1);

  config.nvrtc_library = original;
  CHECK(dispatch(2).compiles == 1);
}

TEST_CASE_METHOD(Fixture, "the toolkit's stub is not taken for a driver") {
  fake_cuda_fail("cuDriverGetVersion", CUDA_ERROR_STUB_LIBRARY, 100);
  Runtime runtime(config);
  CHECK_THAT(error_of(ErrorKind::kToolchain, [&] { runtime.kernel(fill(1)); }),
             mentions("stub") && mentions(config.driver_library.filename()));
  CHECK(runtime.diagnose().at(0).health == Health::kWarning);
}

}  // namespace
}  // namespace kjit::testing
