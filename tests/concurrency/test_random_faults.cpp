// Threads of several processes ask for kernels while system and driver calls fail at random. KJIT_TEST_SEED chooses
// other faults.

#include <cuda.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <iostream>
#include <random>
#include <set>

#include "spec/manifest.hpp"
#include "support/faults.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

constexpr int kProcesses = 3;
constexpr int kThreads = 4;
constexpr int kRequestsPerThread = 60;
constexpr int kValues = 6;
/// Each is a miss in memory of its own, while all share the cache's entries.
constexpr int kTemplates = 10;
constexpr std::uint64_t kOneFaultIn = 10;

constexpr std::array kDriverCalls{"cuInit",
                                  "cuDriverGetVersion",
                                  "cuDeviceGetCount",
                                  "cuDeviceGetAttribute",
                                  "cuDevicePrimaryCtxRetain",
                                  "cuCtxGetCurrent",
                                  "cuCtxGetId",
                                  "cuCtxGetDevice",
                                  "cuCtxPushCurrent",
                                  "cuModuleLoadData",
                                  "cuModuleGetFunction",
                                  "cuFuncGetAttribute",
                                  "cuFuncSetAttribute",
                                  "cuOccupancyMaxActiveClusters",
                                  "cuLaunchKernelEx"};

/// Not an Error, so that no request passes it off as a fault.
void require(bool condition, const std::string& what) {
  if (!condition) throw std::logic_error(what);
}

/// One process of a server.
class Rank {
 public:
  Rank(const Config& config, const Declaration& declaration, const std::vector<std::string>& cubins)
      : runtime_(config), cubins_(&cubins) {
    while (templates_.size() < kTemplates) templates_.push_back(runtime_.add(declaration));
  }

  void suffer(std::uint64_t seed) {
    fail_at_random(seed, kOneFaultIn);
    std::vector<std::future<void>> threads;
    threads.reserve(kThreads);
    for (std::uint64_t thread = 0; thread < kThreads; ++thread) {
      threads.push_back(
          std::async(std::launch::async, [this, seed, thread] { ask_at_random(seed * kThreads + thread); }));
    }
    for (std::future<void>& thread : threads) thread.get();
    fail_at_random(0, 0);
    for (const char* call : kDriverCalls) fake_cuda_fail(call, 0, 0);
    require(random_faults() > 0 && refused_ > 0 && served_ > 0, "the faults failed every request, or none");
  }

  void recover() {
    // A prewarm doesn't wait for a back-off, and must work at once. The other templates get no such help.
    for (int value = 0; value < kValues; value += 2) {
      require(ask(kPrewarm, templates_[0](value)), "a prewarm failed after the faults had stopped");
    }
    for (int index = 0; const Template& fill : templates_) {
      for (int value = 0; value < kValues; ++value) {
        const auto way = static_cast<Way>((index + value) % kPrewarm);
        require(eventually([&] { return ask(way, fill(value)); }), "a request was refused for good");
        require(eventually([&] { return ask(kLaunch, fill(value)); }), "a launch was refused for good");
        require(runtime_.kernel(fill(value)).max_clusters({.cluster = 12}) == 11, "clusters stayed off");
      }
      ++index;
    }
    // A template argument is mangled as Li<value>E, and each launch has the value in its grid.
    for (int index = 0; const FakeCudaLaunch* launch = fake_cuda_launch(index); ++index) {
      const std::string expected = "Li" + std::to_string(launch->grid[0] - 1) + "E";
      require(std::string_view(launch->symbol).find(expected) != std::string_view::npos, "a wrong kernel was launched");
    }
  }

 private:
  enum Way : std::uint8_t { kLaunch, kTry, kCanUse, kInspect, kPrewarm, kWays };

  void ask_at_random(std::uint64_t seed) {
    std::mt19937_64 random(seed);
    for (int request = 0; request < kRequestsPerThread; ++request) {
      if (random() % 3 == 0)
        fake_cuda_fail(kDriverCalls.at(random() % kDriverCalls.size()), CUDA_ERROR_OUT_OF_MEMORY, 1);
      const Template& fill = templates_[random() % kTemplates];
      const auto way = static_cast<Way>(random() % kWays);
      ++(ask(way, fill(static_cast<int>(random() % kValues))) ? served_ : refused_);
    }
  }

  bool ask(Way way, const Spec& spec) try {
    const std::int64_t value = spec.values()[0];
    if (way == kCanUse) return static_cast<bool>(runtime_.can_use(spec));
    if (way == kPrewarm) return runtime_.prewarm(std::array{spec}).at(0).status != PrewarmStatus::kFailed;
    if (way == kInspect) {
      require(runtime_.inspect(spec, kSm90).cubin == cubins_->at(static_cast<std::size_t>(value)), "a wrong cubin");
      return true;
    }
    const std::optional<Kernel> kernel = way == kTry ? runtime_.try_kernel(spec) : runtime_.kernel(spec);
    if (!kernel) return false;
    kernel->max_clusters({.cluster = 12});
    kernel->launch({.grid = value + 1}, nullptr);
    return true;
  } catch (const Error&) {
    return false;
  }

  Runtime runtime_;
  const std::vector<std::string>* cubins_;
  std::vector<Template> templates_;
  std::atomic<int> served_{0};
  std::atomic<int> refused_{0};
};

TEST_CASE_METHOD(Fixture, "once random faults stop every request succeeds, and none ever got wrong bytes") {
  const char* chosen = std::getenv("KJIT_TEST_SEED");
  const std::uint64_t seed = chosen != nullptr ? std::stoull(chosen) : 1;
  CAPTURE(seed);

  // On disk, so that reading the sources can fail too.
  Declaration declaration = fill_declaration();
  write_file(dir / "fill.h", std::exchange(declaration.source, ""));
  declaration.file = write_file(dir / "fill.cuh", "#include \"fill.h\"\n");
  std::vector<std::string> cubins;
  {
    Config apart = config;
    apart.cache_dir = dir / "reference";
    Runtime reference(apart);
    const Template& kept = reference.add(declaration);
    for (int value = 0; value < kValues; ++value) cubins.push_back(reference.inspect(kept(value), kSm90).cubin);
  }

  config.record = dir / "run.manifest";
  config.jobs = 2;
  config.lock_timeout = 2 * kPatience;  // A lock that was not let go must show as a hang.
  std::vector<pid_t> ranks;
  for (std::uint64_t number = 0; number < kProcesses; ++number) {
    if (ranks.emplace_back(fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      Rank rank(config, declaration, cubins);
      rank.suffer(seed * kProcesses + number);
      rank.recover();
    } catch (const std::exception& error) {
      std::cerr << log.text() << error.what() << '\n';
      _exit(1);
    }
    _exit(0);
  }
  for (const pid_t rank : ranks) {
    int status = -1;
    REQUIRE(rank > 0);
    CHECK(eventually([&] { return waitpid(rank, &status, WNOHANG) == rank; }, 2 * kPatience));
    CHECK(status == 0);
  }
  std::set<std::string> recorded;
  for_each_statement(read_file(config.record), config.record,
                     [&](const Statement& line) { recorded.insert(line.text()); });
  CHECK(recorded.size() == 1 + kValues);  // With the template's line.
}

}  // namespace
}  // namespace kjit::testing
