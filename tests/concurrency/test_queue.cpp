#include <unistd.h>

#include <atomic>
#include <future>
#include <list>
#include <thread>

#include "base/capacity.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using namespace std::chrono_literals;

/// Callers who wait for compiles that the gate holds.
struct Queued : Fixture {
  Queued() {
    config.worker = gate.worker();
    config.compile_timeout = 2 * kPatience;
    config.cancelled = [] {
      if (this_caller == nullptr) return false;
      ++this_caller->steps;
      return this_caller->cancelling.load();
    };
  }
  Queued(const Queued&) = delete;
  Queued& operator=(const Queued&) = delete;
  ~Queued() { gate.open(); }

  struct Caller {
    std::atomic<int> steps{0};
    std::atomic<bool> cancelling{false};
    std::future<std::string> answer;
  };

  /// Returns once the caller has been waiting for a while.
  Caller& start(const std::function<std::string()>& call) {
    Caller& caller = callers.emplace_back();
    caller.answer = std::async(std::launch::async, [&caller, call] {
      this_caller = &caller;
      try {
        return call();
      } catch (const Error& error) {
        return std::string(error.kind() == ErrorKind::kCancelled ? "cancelled" : error.what());
      }
    });
    REQUIRE(eventually([&] { return caller.steps >= 3; }));
    return caller;
  }

  Caller& ask(Runtime& runtime, int value) {
    return start([&runtime, spec = fill(value)] { return answer(runtime.can_use(spec, kSm90)); });
  }

  Runtime& new_runtime() { return runtimes.emplace_back(config); }

  static inline thread_local Caller* this_caller = nullptr;

  Gate gate;
  std::list<Runtime> runtimes;
  std::list<Caller> callers;
};

TEST_CASE_METHOD(Queued, "a process runs no more compiles than its jobs, whichever runtime asks") {
  config.jobs = 3;
  Runtime& first = new_runtime();
  Runtime& second = new_runtime();
  for (int value = 0; value < 6; ++value) ask(value % 2 == 0 ? first : second, value);
  REQUIRE(gate.reached_by(3));
  CHECK(children_of(getpid()).size() == 3);
  gate.open();
  for (Caller& caller : callers) CHECK(caller.answer.get() == "yes");
  CHECK(gate.arrivals() == 6);
}

TEST_CASE_METHOD(Queued, "compiles take their turns in the order of asking") {
  config.jobs = 1;
  Runtime& runtime = new_runtime();
  for (const int value : {7, 3, 9, 5}) ask(runtime, value);

  // A turn is over before its log line is written, so the order shows in who has a worker.
  for (std::size_t turns = 1; Caller & caller : callers) {
    REQUIRE(gate.reached_by(turns++));
    const std::vector<pid_t> workers = children_of(getpid());
    REQUIRE(workers.size() == 1);
    caller.cancelling = true;
    CHECK(caller.answer.get() == "cancelled");
    CHECK_FALSE(is_alive(workers[0]));
  }
}

TEST_CASE_METHOD(Queued, "a prewarm's jobs don't pass the process's") {
  config.jobs = 2;
  Runtime& runtime = new_runtime();
  Caller& caller = start([&] {
    return std::to_string(runtime.prewarm(fill.expand("value=1,2,3,4"), {.targets = {kSm90}, .jobs = 4}).size());
  });
  REQUIRE(gate.reached_by(2));
  CHECK(children_of(getpid()).size() == 2);

  SECTION("and it ends") {
    gate.open();
    CHECK(caller.answer.get() == "4");
    CHECK(cache_files().size() == 4);
  }
  SECTION("and cancelling it ends all of its workers") {
    caller.cancelling = true;
    CHECK(caller.answer.get() == "cancelled");
    CHECK(children_of(getpid()).empty());
  }
}

TEST_CASE_METHOD(Queued, "time in the queue is not compile time") {
  config.jobs = 1;
  ask(new_runtime(), 1);
  config.worker = "/bin/true";
  config.compile_timeout = 2s;
  Runtime& hasty = new_runtime();
  Caller& queued = ask(hasty, 2);
  std::this_thread::sleep_for(config.compile_timeout);
  CHECK(hasty.stats().failures == 0);
  gate.open();
  CHECK_THAT(queued.answer.get(), mentions("exited with status 0"));
  CHECK(hasty.stats().compile_time < config.compile_timeout);
}

TEST_CASE_METHOD(Queued, "a full queue delays no hit on the disk") {
  config.jobs = 1;
  Runtime(Config{.cache_dir = config.cache_dir, .nvrtc_library = config.nvrtc_library, .cuda_path = config.cuda_path})
      .prewarm(std::array{fill(2)}, {.targets = {kSm90}});
  Runtime& runtime = new_runtime();
  ask(runtime, 1);
  CHECK(runtime.inspect(fill(2), kSm90).was_cached);
}

TEST_CASE_METHOD(Queued, "waiting for another's compile takes no turn") {
  config.jobs = 2;
  ask(new_runtime(), 1);
  Runtime& other = new_runtime();
  ask(other, 1);
  CHECK(log.count("waiting for another process", LogLevel::kInfo) == 1);
  ask(other, 2);
  CHECK(gate.reached_by(2));
}

TEST_CASE_METHOD(Queued, "each kind of wait can be cancelled, and leaves the others waiting") {
  config.jobs = 2;
  Runtime& runtime = new_runtime();
  Caller& compiling = ask(runtime, 1);
  Caller* waiting = nullptr;
  SECTION("for a thread") { waiting = &ask(runtime, 1); }
  SECTION("for a lock") { waiting = &ask(new_runtime(), 1); }
  SECTION("for a turn") {
    ask(runtime, 2);
    waiting = &ask(runtime, 3);
  }
  waiting->cancelling = true;
  CHECK(waiting->answer.get() == "cancelled");
  gate.open();
  CHECK(compiling.answer.get() == "yes");
}

TEST_CASE_METHOD(Queued, "a cancelled compile is not remembered, and whoever else wants it takes over") {
  Runtime& runtime = new_runtime();
  Caller& first = ask(runtime, 1);
  Caller& second = ask(runtime, 1);
  first.cancelling = true;
  CHECK(first.answer.get() == "cancelled");
  gate.open();
  CHECK(second.answer.get() == "yes");
  CHECK(runtime.stats().failures == 0);
  CHECK(log.count() == 0);
}

TEST_CASE_METHOD(Fixture, "a callback that would wait for the build that it interrupts gets an error") {
  std::optional<Runtime> runtime;
  std::string nested;
  config.cancelled = [&] {
    nested = error_of(ErrorKind::kCancelled, [&] { runtime->inspect(fill(1), kSm90); });
    return false;
  };
  CHECK(answer(runtime.emplace(config).can_use(fill(1), kSm90)) == "yes");
  CHECK_THAT(nested, mentions("can't wait for another"));
}

TEST_CASE("the queue is as wide as the cgroups' CPUs and memory allow") {
  const TempDir root;
  const auto write = [&](const Path& file, const std::string& text) {
    write_file(root / "sys/fs/cgroup" / file, text);
  };
  const auto gibibytes = [](std::uint64_t count) { return std::to_string(count << 30U); };
  const auto width = [&] { return compiles_that_fit(64, root.path()); };
  CHECK(width() == 64);

  SECTION("v2") {
    write_file(root / "proc/self/cgroup", "0::/pod/server\n");
    write("pod/server/cpu.max", "max 100000\n");
    write("pod/server/memory.max", "max\n");
    CHECK(width() == 64);
    write("pod/cpu.max", "1050000 100000\n");
    CHECK(width() == 11);
    write("pod/server/memory.max", gibibytes(8));
    write("pod/server/memory.stat",
          "anon " + gibibytes(3) + "\nfile " + gibibytes(4) + "\nshmem " + gibibytes(1) + "\n");
    CHECK(width() == 8);
    write("pod/server/memory.high", gibibytes(2));
    CHECK(width() == 1);
  }
  SECTION("v1, in a container that sees its own group at the top") {
    write_file(root / "proc/self/cgroup", "5:pids:/docker/a1\n4:memory:/docker/a1\n3:cpu,cpuacct:/docker/a1\n0::/\n");
    write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write("memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(width() == 64);
    write("cpu,cpuacct/cpu.cfs_quota_us", "600000\n");
    CHECK(width() == 6);
    write("memory/memory.limit_in_bytes", gibibytes(3));
    write("memory/memory.stat", "rss 5\ntotal_cache " + gibibytes(2) + "\ntotal_rss " + gibibytes(1) + "\n");
    CHECK(width() == 4);
  }
}

}  // namespace
}  // namespace kjit::testing
