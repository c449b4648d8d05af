#include "cli/bench/meter.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace kjit::cli {
namespace {

using workloads::rig;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kMiB = std::int64_t{1} << 20U;
constexpr std::int64_t kMaxSets = 128;
constexpr std::int64_t kRotatedBytes = 256 * kMiB;  // Several times any L2.
constexpr std::int64_t kMinLaunches = 32;
constexpr int kReplays = 11;

/// Few enough that the launch queue never fills and blocks the host, and that a preemption spoils few batches.
constexpr int kCallsPerBatch = 64;
constexpr int kBatchPairs = 1001;
constexpr int kWarmUpPairs = 50;

constexpr std::size_t kMaxColdBuilds = 5;
constexpr Seconds kColdBuildBudget{0.5};  // No further build starts after this.
constexpr int kDiskHits = 21;

enum Helper : std::uint8_t { kCopy, kInvert, kRead };
constexpr int kHelperBlock = 256;
constexpr std::int64_t kVectorBytes = 16;
constexpr std::int64_t kReadsPerThread = 4;  // As in `read_all`.

constexpr const char* kHelperSource = R"(
__device__ inline long thread_index() { return static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x; }

struct alignas(16) Vector {
  unsigned words[4];
};

__global__ void copy(Vector* target, const Vector* source, long count) {
  const long index = thread_index();
  if (index < count) target[index] = source[index];
}

__global__ void invert(Vector* data, long count) {
  const long index = thread_index();
  if (index >= count) return;
  Vector vector = data[index];
  for (unsigned& word : vector.words) word = ~word;
  data[index] = vector;
}

// Four loads in flight for each thread. Each block takes one contiguous tile.
__global__ void read_all(const Vector* data, long count, unsigned* sink) {
  const long first = 4L * blockIdx.x * blockDim.x + threadIdx.x;
  Vector loaded[4] = {};
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    if (first + step * blockDim.x < count) loaded[step] = data[first + step * blockDim.x];
  }
  unsigned sum = 0;
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    for (const unsigned word : loaded[step].words) sum += word;
  }
  if (sum == 1) *sink = sum;  // Next to never, but the compiler must keep the loads.
}
)";

Kernel load_helpers(Runtime& runtime) {
  return runtime.kernel(
      runtime.add({.name = "bench_helpers", .source = kHelperSource, .entries = {"copy", "invert", "read_all"}})());
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

Launch one_thread_each(std::int64_t count) {
  return {.grid = ceil_div(count, kHelperBlock), .block = kHelperBlock, .stream = rig().stream};
}

/// Leaves the samples sorted.
template <class T>
T median(std::vector<T>& samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// The median time of a launch, over replays of a graph that rotates through the sets.
Seconds launch_time(std::int64_t sets, const std::function<void(std::int64_t set)>& launch) {
  // In whole turns, so that no input returns before the others have.
  const std::int64_t launches = sets * ceil_div(kMinLaunches, sets);
  const gpu::Graph graph(rig().device, rig().stream, [&] {
    for (std::int64_t index = 0; index < launches; ++index) launch(index % sets);
  });

  std::vector<gpu::Event> events;
  events.reserve(kReplays + 1);
  for (int index = 0; index <= kReplays; ++index) events.emplace_back(rig().device);
  // The timed replays queue up behind an untimed one, so the GPU doesn't wait for the host.
  for (gpu::Event& event : events) {
    graph.replay(rig().stream);
    event.record(rig().stream);
  }
  std::vector<Seconds> times;
  for (std::size_t index = 1; index < events.size(); ++index) times.push_back(events[index].since(events[index - 1]));
  return median(times) / launches;
}

}  // namespace

ScratchDirectory::ScratchDirectory() {
  std::string name = std::filesystem::temp_directory_path() / "kjit-bench-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), "cannot create " + name);
  path_ = name;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Config ScratchDirectory::config() const {
  Config config = Config::from_environment();
  config.cache_dir = path_;
  config.cache_read_dirs.clear();
  config.remote_cache.clear();
  config.no_compile = false;
  return config;
}

Meter::Meter() : rig_(cache_.config()), helpers_(load_helpers(rig().runtime)) {}

Timing Meter::time(const workloads::Case& timed, workloads::Limit limit) const {
  std::vector<std::unique_ptr<workloads::Workload>> sets;
  sets.push_back(timed.make());
  if (const std::string errors = sets.front()->run(); !errors.empty()) throw std::runtime_error(errors);
  const std::int64_t bytes = ceil_div(sets.front()->bytes(), kVectorBytes) * kVectorBytes;
  const std::int64_t count = std::min(kMaxSets, ceil_div(kRotatedBytes, bytes));
  while (std::ssize(sets) < count) sets.emplace_back(timed.make())->arena.upload();
  const Seconds op = launch_time(count, [&](std::int64_t set) { sets[static_cast<std::size_t>(set)]->launch(); });
  sets.clear();
  return {op, limit_time(limit, bytes, count)};
}

Seconds Meter::limit_time(workloads::Limit limit, std::int64_t bytes, std::int64_t sets) const {
  workloads::Arena arena;
  char* inputs = static_cast<char*>(arena.tensor("inputs", uint8, {sets * bytes}).data);
  arena.upload();
  const gpu::Buffer outputs(rig().device, static_cast<std::size_t>(sets * bytes));
  const std::int64_t vectors = bytes / kVectorBytes;
  const auto time = [&](const auto& launch) {
    return launch_time(sets, [&](std::int64_t set) { launch(inputs + set * bytes, outputs.data() + set * bytes); });
  };

  if (limit == workloads::Limit::kInPlace) {
    return time([&](char* data, char*) { helpers_.entry(kInvert).launch(one_thread_each(vectors), data, vectors); });
  }
  if (limit == workloads::Limit::kRead) {
    const Launch launch = one_thread_each(ceil_div(vectors, kReadsPerThread));
    return time([&](char* data, char* sink) { helpers_.entry(kRead).launch(launch, data, vectors, sink); });
  }
  // Which of the two copies is faster depends on the size.
  const auto by_driver = [&](char* from, char* to) {
    rig().device.driver().copy(std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from),
                               static_cast<std::size_t>(bytes), CUstream{rig().stream});
  };
  const auto by_kernel = [&](char* from, char* to) {
    helpers_.entry(kCopy).launch(one_thread_each(vectors), to, from, vectors);
  };
  return std::min(time(by_driver), time(by_kernel));
}

HostCost host_cost(const std::function<void()>& op, const std::function<void()>& bare) {
  const auto batch = [&](const std::function<void()>& call) {
    rig().stream.synchronize();
    call();  // The first launch on an idle stream is slower.
    const auto start = Clock::now();
    for (int index = 0; index < kCallsPerBatch; ++index) call();
    return Seconds(Clock::now() - start) / kCallsPerBatch;
  };

  std::vector<Seconds> op_times;
  std::vector<Seconds> bare_times;
  std::vector<double> ratios;
  for (int pair = -kWarmUpPairs; pair < kBatchPairs; ++pair) {
    // They take turns at going first.
    const bool op_first = pair % 2 == 0;
    const Seconds first = batch(op_first ? op : bare);
    const Seconds second = batch(op_first ? bare : op);
    if (pair < 0) continue;
    op_times.push_back(op_first ? first : second);
    bare_times.push_back(op_first ? second : first);
    ratios.push_back(op_times.back() / bare_times.back());
  }
  rig().stream.synchronize();

  const double ratio = median(ratios);
  // Whatever the distribution, 95% of the time its median lies within sqrt(n) ranks of the sample's.
  const auto middle = ratios.begin() + kBatchPairs / 2;
  const long ranks = std::lround(std::sqrt(kBatchPairs));
  return {median(op_times), median(bare_times), ratio, (middle[ranks] - middle[-ranks]) / 2};
}

Startup startup_cost(const Spec& spec) {
  struct Load {
    Seconds time;
    Stats stats;
  };
  const auto load = [&](const Config& config, std::uint64_t expected_compiles) {
    const auto start = Clock::now();
    Runtime runtime(config);
    runtime.kernel(spec);
    const Load result{Clock::now() - start, runtime.stats()};
    if (result.stats.compiles != expected_compiles) {
      throw std::runtime_error("the temporary cache " + config.cache_dir.string() + " did not behave as one");
    }
    return result;
  };

  const ScratchDirectory cache;
  const auto deadline = Clock::now() + kColdBuildBudget;
  std::vector<Seconds> cold_builds{load(cache.config(), 1).time};
  while (cold_builds.size() < kMaxColdBuilds && Clock::now() < deadline) {
    cold_builds.push_back(load(ScratchDirectory().config(), 1).time);
  }

  std::vector<Seconds> disk_hits;
  std::vector<Seconds> driver_loads;
  for (int index = 0; index < kDiskHits; ++index) {
    const Load hit = load(cache.config(), 0);
    disk_hits.push_back(hit.time);
    driver_loads.emplace_back(hit.stats.load_time);
  }
  return {median(cold_builds), median(disk_hits), median(driver_loads)};
}

}  // namespace kjit::cli
