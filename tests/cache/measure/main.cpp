// kjit-measure-cache [JOBS [BUILDS]]: how the cache scales with its size, and prewarm with cores. It works in $TMPDIR,
// needs no GPU, and prints figures without judging them. JOBS defaults to 16 and BUILDS to 256; 0 jobs skips prewarm.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "cache/disk_cache.hpp"
#include "cache/index.hpp"
#include "cache/nearest.hpp"
#include "cache/synthetic.hpp"
#include "kjit/cache.hpp"
#include "kjit/runtime.hpp"
#include "support/process.hpp"
#include "support/sandbox.hpp"
#include "support/templates.hpp"

namespace kjit::testing {
namespace {

constexpr Target kTarget{90};
constexpr std::size_t kCubinBytes = 2000;
constexpr int kFew = 100;
constexpr int kMany = 100'000;
constexpr int kDryRunSpecs = 500;
/// Enough to include one sorting of the index.
constexpr int kWrites = 1100;

/// Of this process and the children that it has waited for, which a busy machine disturbs less than the clock.
double cpu_milliseconds(const std::function<void()>& work) {
  const auto so_far = [] {
    double total = 0;
    for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
      rusage used{};
      getrusage(who, &used);
      for (const timeval& time : {used.ru_utime, used.ru_stime}) {
        total += static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_usec) / 1e3;
      }
    }
    return total;
  };
  const double start = so_far();
  work();
  return so_far() - start;
}

double milliseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void command(const Sandbox& host, std::vector<std::string> words, const Environment& changes = {}) {
  words.insert(words.begin(), build_directory() / "bin/kjit");
  const Finished finished = run({.argv = words, .environment = host.environment(changes), .timeout = 3 * kPatience});
  if (finished.status != 0) throw std::runtime_error(finished.err);
}

/// "row_bytes=16,32,48" for three.
std::string row_sizes(int count) {
  std::string sizes = "row_bytes=16";
  for (int size = 2; size <= count; ++size) sizes += "," + std::to_string(16 * size);
  return sizes;
}

/// A cache of one real entry, and synthetic ones to make up the count, under a cap that is not reached.
struct Filled : Sandbox {
  explicit Filled(int count) : entries(count) {
    config.log_level = LogLevel::kWarn;
    config.cache_max_size = std::uint64_t{1} << 40U;
    Runtime(config).inspect(fill(1), kTarget);
    const Store store(config.cache_dir);
    for (int number = 1; number < entries; ++number) {
      const Entry entry = synthetic_entry(number, kCubinBytes);
      write_file(store.path_of(entry.description.id), encode_entry(entry));
    }
    first_gc = cpu_milliseconds([&] { command(*this, {"cache", "gc"}); });
  }

  void build(int value, bool expect_cached, const std::function<void(Config&)>& change = [](Config&) {}) const {
    Config host = config;
    change(host);
    Runtime runtime(host);
    if (!runtime.can_use(fill(value), kTarget) || (runtime.stats().compiles == 0) != expect_cached) {
      throw std::runtime_error("a hit compiled, or a miss didn't");
    }
  }

  void refuse() const {
    Config host = config;
    host.no_compile = true;
    host.log_level = LogLevel::kOff;
    if (Runtime(host).can_use(fill(0), kTarget)) throw std::runtime_error("a miss was a hit");
  }

  /// All that a miss does besides compiling.
  void save(int number) const {
    const Log logger(config.log_level, config.log_sink);
    const DiskCache cache(config, logger);
    const Entry entry = synthetic_entry(kMany + number, kCubinBytes);
    differences_from_nearest(cache.layers(), entry.description);
    cache.save(entry);
    std::filesystem::remove(cache.writable()->path_of(entry.description.id));
  }

  void dry_run(int specs) const {
    command(*this, {"prewarm", "store_cache", row_sizes(specs), "--arch", "90", "--dry-run"});
  }

  /// As release 0.1 leaves it: with no header, so that no record counts as sorted.
  void strip_index() const {
    const Path index = Store(config.cache_dir).index_path();
    write_file(index, read_file(index).substr(sizeof(IndexRecord)));
  }

  const Template fill{fill_declaration()};
  int entries;
  double first_gc = 0;
};

void measure_size() {
  const Filled few(kFew);
  const Filled many(kMany);
  const auto print = [](const char* what, double small, double large) {
    fmt::print("{:52}{:10.3f}{:10.3f}\n", what, small, large);
  };
  // The two alternate, so that a busy machine slows both alike.
  const auto compare = [&](const char* what, int rounds, const std::function<void(const Filled&, int)>& work) {
    std::vector<double> small;
    std::vector<double> large;
    for (int round = 0; round < rounds; ++round) {
      small.push_back(cpu_milliseconds([&] { work(few, round); }));
      large.push_back(cpu_milliseconds([&] { work(many, round); }));
    }
    print(what, median(small), median(large));
    return std::pair(std::reduce(small.begin(), small.end()) / rounds,
                     std::reduce(large.begin(), large.end()) / rounds);
  };

  fmt::print("{:52}{:>10}{:>10}   entries; median ms of CPU\n", "", kFew, kMany);
  compare("disk hit in a new Runtime", 501, [](const Filled& host, int) { host.build(1, true); });
  compare("  with no NVRTC", 501, [](const Filled& host, int) {
    host.build(1, true, [&](Config& config) { config.nvrtc_library = host.dir / "absent"; });
  });
  compare("  under KJIT_RECORD", 501, [](const Filled& host, int) {
    host.build(1, true, [&](Config& config) { config.record = host.dir / "manifest"; });
  });
  compare("miss in a new Runtime, with its compile", 21,
          [](const Filled& host, int round) { host.build(2 + round, false); });
  compare("  with compiling off", 501, [](const Filled& host, int) { host.refuse(); });
  compare("kjit prewarm --dry-run, 1 miss", 21, [](const Filled& host, int) { host.dry_run(1); });
  compare("kjit prewarm --dry-run, 500 misses", 11, [](const Filled& host, int) { host.dry_run(kDryRunSpecs); });
  few.strip_index();
  many.strip_index();
  compare("  with release 0.1's index", 11, [](const Filled& host, int) { host.dry_run(kDryRunSpecs); });
  const auto [small, large] = compare("explaining a miss and saving its entry", kWrites,
                                      [](const Filled& host, int round) { host.save(round); });
  print("  the mean, with sorting the index", small, large);

  compare("kjit cache ls", 3, [](const Filled& host, int) { command(host, {"cache", "ls"}); });
  compare("kjit cache gc", 3, [](const Filled& host, int) { command(host, {"cache", "gc"}); });
  print("  rebuilding the index (once)", few.first_gc, many.first_gc);
  compare("  evicting half (once)", 1, [](const Filled& host, int) {
    const std::size_t half = static_cast<std::size_t>(host.entries) * kCubinBytes / 2;
    command(host, {"cache", "gc"}, {{"KJIT_CACHE_MAX_SIZE", std::to_string(half)}});
  });
}

void measure_prewarm(int jobs, int builds) {
  const auto cold = [&](int count) {
    return milliseconds([&] {
      command(Sandbox(),
              {"prewarm", "store_cache", row_sizes(builds), "--arch", "90", "--jobs", std::to_string(count)});
    });
  };
  const double parallel = cold(jobs);
  const double serial = cold(1);
  fmt::print("prewarm of {} store_cache builds: {:.0f} ms with 1 job, {:.0f} ms with {}: {:.1f}x\n", builds, serial,
             parallel, jobs, serial / parallel);
}

}  // namespace
}  // namespace kjit::testing

int main(int argc, char** argv) try {
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  const int jobs = argc > 1 ? std::stoi(arguments[1]) : 16;
  const int builds = argc > 2 ? std::stoi(arguments[2]) : 256;
  kjit::testing::measure_size();
  if (jobs > 0) kjit::testing::measure_prewarm(jobs, builds);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
  return 1;
}
