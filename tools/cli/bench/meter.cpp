#include "cli/bench/meter.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace kjit::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t kMiB = std::int64_t{1} << 20U;
constexpr std::int64_t kMaxSets = 128;
constexpr std::int64_t kRotatedBytes = 256 * kMiB;  // Several times any L2.
constexpr std::int64_t kMaxCacheBytes = 2048 * kMiB;
constexpr std::int64_t kMinLaunches = 32;
constexpr int kReplays = 11;

/// Few enough that the launch queue never fills and blocks the host, and that a preemption spoils few batches.
constexpr int kCallsPerBatch = 64;
constexpr int kBatchPairs = 1001;
constexpr int kWarmUpPairs = 50;

constexpr std::size_t kMaxColdBuilds = 5;
constexpr Seconds kColdBuildBudget{0.5};  // No further build starts after this.
constexpr int kDiskHits = 21;

enum Helper : std::uint8_t { kRandomize, kCopy, kInvert, kRead, kCountWrong };
constexpr int kHelperBlock = 256;
constexpr std::int64_t kVectorBytes = 16;
constexpr std::int64_t kWordBytes = 4;
constexpr std::int64_t kReadsPerThread = 4;  // As in `read_all`.

// The data stays on the GPU: carrying gigabytes to and fro would take longer than all the timing.
constexpr const char* kHelperSource = R"(
__device__ inline long thread_index() { return static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x; }

__global__ void randomize(unsigned* words, long count, unsigned long seed) {
  const long index = thread_index();
  unsigned long bits = (seed + index) * 0x9E3779B97F4A7C15UL;
  bits = (bits ^ (bits >> 32)) * 0x9E3779B97F4A7C15UL;
  if (index < count) words[index] = static_cast<unsigned>(bits >> 32);
}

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

// token_of[slot] is the row that the slot should hold, or negative if it should hold zeros.
__global__ void count_wrong(const unsigned* cache, long count, const unsigned* rows, long width, const int* token_of,
                            unsigned* wrong) {
  const long index = thread_index();
  if (index >= count) return;
  const long token = token_of[index / width];
  if (cache[index] != (token < 0 ? 0U : rows[token * width + index % width])) atomicAdd(wrong, 1U);
}
)";

Kernel load_helpers(Runtime& runtime) {
  return runtime.kernel(runtime.add({.name = "bench_helpers",
                                     .source = kHelperSource,
                                     .entries = {"randomize", "copy", "invert", "read_all", "count_wrong"}})());
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t step) { return (count + step - 1) / step; }

Launch one_thread_each(std::int64_t count, Stream stream) {
  return {.grid = ceil_div(count, kHelperBlock), .block = kHelperBlock, .stream = stream};
}

/// Leaves the samples sorted.
template <class T>
T median(std::vector<T>& samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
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
  config.no_compile = false;
  return config;
}

Meter::Meter() : rig_(cache_.config()), helpers_(load_helpers(rig_.runtime)) {}

std::int64_t Meter::sets(std::int64_t read_bytes) { return std::min(kMaxSets, ceil_div(kRotatedBytes, read_bytes)); }

std::int64_t Meter::cache_bytes() const {
  return std::min(kMaxCacheBytes, static_cast<std::int64_t>(rig_.device.free_bytes() / 2));
}

gpu::Buffer Meter::random_buffer(std::int64_t bytes) {
  gpu::Buffer random = buffer(bytes);
  const std::int64_t words = bytes / kWordBytes;
  helpers_.entry(kRandomize).launch(one_thread_each(words, rig_.stream), random.data(), words, rig_.random());
  return random;
}

void Meter::expect_stored(const char* name, const gpu::Buffer& cache, const char* rows, std::int64_t row_bytes,
                          std::span<const std::int64_t> slots) {
  std::vector<std::int32_t> token_of(cache.size() / static_cast<std::size_t>(row_bytes), -1);
  for (std::int32_t token = 0; const std::int64_t slot : slots) token_of.at(static_cast<std::size_t>(slot)) = token++;
  const gpu::Buffer tokens(rig_.device, token_of);
  const gpu::Buffer wrong(rig_.device, std::vector<std::uint32_t>{0});
  const std::int64_t words = static_cast<std::int64_t>(cache.size()) / kWordBytes;
  helpers_.entry(kCountWrong)
      .launch(one_thread_each(words, rig_.stream), cache.data(), words, rows, row_bytes / kWordBytes, tokens.data(),
              wrong.data());
  rig_.stream.synchronize();
  if (const std::uint32_t count = wrong.download<std::uint32_t>().front(); count != 0) {
    throw std::runtime_error(std::to_string(count) + " words of " + name + " are wrong");
  }
}

Seconds Meter::launch_time(std::int64_t sets, const LaunchSet& launch) {
  // In whole turns, so that no input returns before the others have.
  const std::int64_t launches = sets * ceil_div(kMinLaunches, sets);
  const gpu::Graph graph(rig_.device, rig_.stream, [&] {
    for (std::int64_t index = 0; index < launches; ++index) launch(index % sets);
  });

  std::vector<gpu::Event> events;
  events.reserve(kReplays + 1);
  for (int index = 0; index <= kReplays; ++index) events.emplace_back(rig_.device);
  // The timed replays queue up behind an untimed one, so the GPU doesn't wait for the host.
  for (gpu::Event& event : events) {
    graph.replay(rig_.stream);
    event.record(rig_.stream);
  }
  std::vector<Seconds> times;
  for (std::size_t index = 1; index < events.size(); ++index) times.push_back(events[index].since(events[index - 1]));
  return median(times) / launches;
}

Seconds Meter::copy_time(const gpu::Buffer& inputs, std::int64_t sets) {
  gpu::Buffer outputs(rig_.device, inputs.size());
  const std::size_t bytes = inputs.size() / static_cast<std::size_t>(sets);
  const std::int64_t vectors = static_cast<std::int64_t>(bytes) / kVectorBytes;
  const auto offset = [&](std::int64_t set) { return static_cast<std::size_t>(set) * bytes; };
  const auto by_driver = [&](std::int64_t set) {
    outputs.copy_from(inputs, offset(set), offset(set), bytes, rig_.stream);
  };
  const auto by_kernel = [&](std::int64_t set) {
    helpers_.entry(kCopy).launch(one_thread_each(vectors, rig_.stream), outputs.data(offset(set)),
                                 inputs.data(offset(set)), vectors);
  };
  return std::min(launch_time(sets, by_driver), launch_time(sets, by_kernel));
}

Seconds Meter::in_place_time(const gpu::Buffer& inputs, std::int64_t sets) {
  const std::int64_t bytes = static_cast<std::int64_t>(inputs.size()) / sets;
  const std::int64_t vectors = bytes / kVectorBytes;
  return launch_time(sets, [&](std::int64_t set) {
    helpers_.entry(kInvert).launch(one_thread_each(vectors, rig_.stream), inputs.data() + set * bytes, vectors);
  });
}

Seconds Meter::read_time(const gpu::Buffer& inputs, std::int64_t sets) {
  const gpu::Buffer sink = buffer(kWordBytes);
  const std::int64_t bytes = static_cast<std::int64_t>(inputs.size()) / sets;
  const std::int64_t vectors = bytes / kVectorBytes;
  const Launch launch = one_thread_each(ceil_div(vectors, kReadsPerThread), rig_.stream);
  return launch_time(sets, [&](std::int64_t set) {
    helpers_.entry(kRead).launch(launch, inputs.data() + set * bytes, vectors, sink.data());
  });
}

HostCost Meter::host_cost(const std::function<void()>& op, const std::function<void()>& bare) const {
  const auto batch = [&](const std::function<void()>& call) {
    rig_.stream.synchronize();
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
  rig_.stream.synchronize();

  const double ratio = median(ratios);
  // Whatever the distribution, 95% of the time its median lies within sqrt(n) ranks of the sample's.
  const auto middle = ratios.begin() + kBatchPairs / 2;
  const long ranks = std::lround(std::sqrt(kBatchPairs));
  return {median(op_times), median(bare_times), ratio, (middle[ranks] - middle[-ranks]) / 2};
}

Startup Meter::startup(const Spec& spec) {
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
