// kjit-measure-cache [JOBS [BUILDS]]: how the cache scales with its size, and prewarm with cores. It works in $TMPDIR,
// needs no GPU, and prints figures without judging them. JOBS defaults to 16 and BUILDS to 256; 0 jobs skips prewarm.

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <span>
#include <utility>

#include "cache/disk_cache.hpp"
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
constexpr std::size_t kCubinBytes = 16'000;
constexpr int kFew = 10;
constexpr int kMany = 10'000;

double milliseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// With the process's start, and as JSON where asked.
double time_command(const Sandbox& host, std::vector<std::string> words, const Environment& changes = {}) {
  words.insert(words.begin(), build_directory() / "bin/kjit");
  return milliseconds([&] {
    const Finished finished = run({.argv = words, .environment = host.environment(changes), .timeout = 3 * kPatience});
    if (finished.status != 0) throw std::runtime_error(finished.err);
  });
}

/// A cache of one real entry, and synthetic ones to make up the count.
struct Filled : Sandbox {
  explicit Filled(int entries) {
    config.log_level = LogLevel::kWarn;
    Runtime(config).inspect(fill(1), kTarget);
    const Store store(config.cache_dir);
    for (int number = 1; number < entries; ++number) {
      const Entry entry = synthetic_entry(number, kCubinBytes);
      write_file(store.path_of(entry.description.id), encode_entry(entry));
    }
    first_gc = time_command(*this, {"cache", "gc"});
  }

  void hit(bool with_nvrtc) const {
    Config host = config;
    if (!with_nvrtc) host.nvrtc_library = dir / "absent";
    if (!Runtime(host).inspect(fill(1), kTarget).was_cached) throw std::runtime_error("a hit compiled");
  }

  /// All that a miss does besides compiling, under a cap that is not reached.
  void miss(int number) const {
    Config host = config;
    host.cache_max_size = std::uint64_t{1} << 40U;
    const Log logger(host.log_level, host.log_sink);
    const DiskCache cache(host, logger);
    const Entry entry = synthetic_entry(kMany + number, kCubinBytes);
    differences_from_nearest(cache.layers(), entry.description);
    cache.save(entry);
    std::filesystem::remove(cache.writable()->path_of(entry.description.id));
  }

  const Template fill{fill_declaration()};
  double first_gc = 0;
};

void measure_size() {
  const Filled few(kFew);
  const Filled many(kMany);
  fmt::print("{:44}{:>10}{:>10}   entries; medians in ms\n", "", kFew, kMany);
  // The two alternate, so that a busy machine slows both alike.
  const auto compare = [&](const char* what, int rounds, const std::function<void(const Filled&, int)>& work) {
    std::vector<double> small;
    std::vector<double> large;
    for (int round = 0; round < rounds; ++round) {
      small.push_back(milliseconds([&] { work(few, round); }));
      large.push_back(milliseconds([&] { work(many, round); }));
    }
    fmt::print("{:44}{:10.3f}{:10.3f}\n", what, median(small), median(large));
  };
  compare("disk hit in a new Runtime", 501, [](const Filled& host, int) { host.hit(true); });
  compare("the same with no NVRTC", 501, [](const Filled& host, int) { host.hit(false); });
  compare("explaining a miss and saving its entry", 51, [](const Filled& host, int round) { host.miss(round); });
  compare("kjit cache ls", 5, [](const Filled& host, int) { time_command(host, {"cache", "ls"}); });
  compare("kjit cache ls --json", 5, [](const Filled& host, int) { time_command(host, {"cache", "ls", "--json"}); });
  compare("kjit cache gc", 5, [](const Filled& host, int) { time_command(host, {"cache", "gc"}); });
  fmt::print("{:44}{:10.3f}{:10.3f}\n", "kjit cache gc, rebuilding the index (once)", few.first_gc, many.first_gc);
  const auto halve = [](const Filled& host, std::size_t entries) {
    return time_command(host, {"cache", "gc"}, {{"KJIT_CACHE_MAX_SIZE", std::to_string(entries * kCubinBytes / 2)}});
  };
  fmt::print("{:44}{:10.3f}{:10.3f}\n", "kjit cache gc, evicting half (once)", halve(few, kFew), halve(many, kMany));
}

void measure_prewarm(int jobs, int builds) {
  std::string sizes = "row_bytes=16";
  for (int size = 2; size <= builds; ++size) sizes += "," + std::to_string(16 * size);
  const auto cold = [&](int count) {
    return time_command(Sandbox(), {"prewarm", "store_cache", sizes, "--arch", "90", "--jobs", std::to_string(count)});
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
