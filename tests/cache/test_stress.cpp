// Sixteen processes do everything to one cache at once, and are killed at random.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <random>
#include <thread>

#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

constexpr std::size_t kProcesses = 16;
constexpr std::chrono::seconds kDuration{10};
constexpr int kKernels = 3;
/// Compiles alone would write too seldom for a kill to land in a write.
constexpr int kSynthetics = 48;
constexpr std::size_t kSyntheticBytes = 100'000;

/// In memory that all the processes share.
struct Board {
  std::atomic<bool> stop;
  std::atomic<std::uint64_t> compiles, disk_hits, writes, reads, collected, cleared;
};

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

class Stress : public Stocked {
 public:
  Stress() {
    config.cache_dir = dir / "reference";
    for (int value = 0; value < kKernels; ++value) cubins_.push_back(Runtime(config).inspect(fill(value), kSm90).cubin);
    config.cache_dir = dir / "cache";
    config.cache_max_size = kSynthetics / 2 * kSyntheticBytes;
    // A lock that outlived its holder must show as a hang, and not be waited out.
    config.lock_timeout = 2 * kPatience;
    config.log_sink = [](LogLevel, std::string_view message) {
      if (message.find("damaged") != std::string_view::npos) die(message);
    };
  }
  Stress(const Stress&) = delete;
  Stress& operator=(const Stress&) = delete;
  ~Stress() {
    for (const pid_t pid : pids) {
      if (pid > 0 && kill(pid, SIGKILL) == 0) waitpid(pid, nullptr, 0);
    }
    munmap(board, sizeof(Board));
  }

  pid_t start(std::uint64_t seed) const {
    const pid_t pid = fork();
    require(pid >= 0, "cannot fork");
    if (pid > 0) return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      std::mt19937_64 random(seed);
      while (!board->stop) act(random);
      // Every key must still be within reach, whoever died holding its lock.
      for (int value = 0; value < kKernels; ++value) build(value);
    } catch (const std::exception& error) {
      die(error.what());
    }
    _exit(0);
  }

  /// Its wait status.
  static int reap(pid_t& pid) {
    int status = -1;
    REQUIRE(eventually([&] { return waitpid(pid, &status, WNOHANG) == pid; }));
    pid = 0;
    return status;
  }

  Board* const board =
      new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board();
  std::array<pid_t, kProcesses> pids{};

 private:
  [[noreturn]] static void die(std::string_view why) {
    std::cerr << why << '\n';
    _exit(1);
  }

  void act(std::mt19937_64& random) const {
    const std::uint64_t dice = random() % 200;
    const int number = static_cast<int>(random() % kSynthetics);
    if (dice < 1) {
      board->cleared += cache::clear(config).files;
    } else if (dice < 5) {
      Config tighter = config;
      tighter.cache_max_size /= 2;
      board->collected += cache::gc(tighter).files;
    } else if (dice < 9) {
      for (const cache::Item& item : cache::verify(config)) require(item.damage.empty(), item.damage.c_str());
    } else if (dice < 15) {
      build(number % kKernels);
    } else if (dice < 70) {
      const Log logger(config.log_level, config.log_sink);
      DiskCache(config, logger).try_save(synthetic_entry(number, kSyntheticBytes));
      ++board->writes;
    } else {
      const Entry expected = synthetic_entry(number, kSyntheticBytes);
      const std::optional<Entry> entry = Store(config.cache_dir).load(expected.description.id, true);
      require(!entry || encode_entry(*entry) == encode_entry(expected), "a read gave wrong bytes");
      board->reads += entry ? 1 : 0;
    }
  }

  void build(int value) const {
    Runtime runtime(config);
    require(runtime.inspect(fill(value), kSm90).cubin == cubins_.at(static_cast<std::size_t>(value)), "a wrong cubin");
    board->compiles += runtime.stats().compiles;
    board->disk_hits += runtime.stats().disk_hits;
  }

  std::vector<std::string> cubins_;
};

TEST_CASE_METHOD(Stress, "among 16 processes killed at random, none gets wrong bytes or hangs") {
  const std::uint64_t seed = std::random_device()();
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  for (pid_t& pid : pids) pid = start(random());

  int kills = 0;
  for (const auto end = std::chrono::steady_clock::now() + kDuration; std::chrono::steady_clock::now() < end; ++kills) {
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 80));
    pid_t& victim = pids.at(random() % kProcesses);
    kill(victim, SIGKILL);
    const int status = reap(victim);
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    victim = start(random());
  }
  board->stop = true;
  for (pid_t& pid : pids) CHECK(reap(pid) == 0);

  CAPTURE(kills, board->compiles, board->disk_hits, board->writes, board->reads, board->collected, board->cleared);
  CHECK(std::min({board->compiles.load(), board->disk_hits.load(), board->writes.load(), board->reads.load(),
                  board->collected + board->cleared}) > 0);

  // What the dead left behind goes once it is old.
  for (const Path& file : cache_files()) set_age(file, std::chrono::hours(2));
  cache::gc(config);
  std::uint64_t bytes = 0;
  const std::vector<cache::Item> items = cache::verify(config);
  for (const cache::Item& item : items) {
    CHECK(item.damage.empty());
    bytes += item.bytes;
  }
  CHECK(items.size() == cache_files().size());
  CHECK(bytes <= config.cache_max_size);
}

}  // namespace
}  // namespace kjit::testing
