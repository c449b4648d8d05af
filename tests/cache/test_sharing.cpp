// One cache, several processes.

#include <unistd.h>

#include <csignal>
#include <deque>
#include <set>
#include <thread>

#include "kjit/cache.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

constexpr std::size_t kRanks = 16;
constexpr const char* kCompiled = "compiles=1 disk_hits=0\n";
constexpr const char* kFound = "compiles=0 disk_hits=1\n";
constexpr const char* kWaiting = "waiting for another process";

struct Ranks : Fixture {
  /// Unless told otherwise it would wait for a lock for longer than the test waits for it.
  Command rank(Environment changes = {}) const {
    changes.insert({{"KJIT_LOG", "info"}, {"KJIT_LOCK_TIMEOUT", "1000"}, {"KJIT_COMPILE_TIMEOUT", "1000"}});
    return host("dispatch", changes);
  }

  Command gated_rank(Environment changes = {}) const {
    changes.emplace("KJIT_WORKER", gate.worker());
    return rank(changes);
  }

  std::multiset<std::string> finish(std::deque<Process>& ranks) const {
    gate.open();
    std::multiset<std::string> outputs;
    for (Process& process : ranks) outputs.insert(output_of(process.wait()));
    CHECK(cache_files().size() == 1);
    CHECK(cache::verify(config).at(0).damage.empty());
    return outputs;
  }

  Gate gate;
};

TEST_CASE_METHOD(Ranks, "of 16 ranks racing on a cold cache, one compiles and all succeed") {
  config.cache_dir = dir / "not/yet/made";
  std::deque<Process> ranks;
  while (ranks.size() < kRanks) ranks.emplace_back(gated_rank());
  const auto is_waiting = [](const Process& process) { return process.err().find(kWaiting) != std::string::npos; };
  REQUIRE(eventually(
      [&] { return static_cast<std::size_t>(std::ranges::count_if(ranks, is_waiting)) + gate.arrivals() == kRanks; }));
  const std::multiset<std::string> outputs = finish(ranks);
  CHECK(outputs.count(kCompiled) == 1);
  CHECK(outputs.count(kFound) == kRanks - 1);
}

TEST_CASE_METHOD(Ranks, "where locks do nothing, 16 ranks all compile and the entry is whole") {
  std::deque<Process> ranks;
  while (ranks.size() < kRanks) ranks.emplace_back(gated_rank(fault("fcntl", 0)));
  REQUIRE(gate.reached_by(kRanks));
  CHECK(finish(ranks).count(kCompiled) == kRanks);
}

TEST_CASE_METHOD(Ranks, "a lock holder's death ends the wait") {
  const Process holder(gated_rank());
  REQUIRE(gate.reached_by(1));
  Process waiter(rank());
  REQUIRE(eventually_logs(waiter, kWaiting));
  holder.signal(SIGKILL);
  CHECK(output_of(waiter.wait()) == kCompiled);
}

TEST_CASE_METHOD(Ranks, "a lock holder's death ends the wait, though it had forked") {
  Command command = gated_rank();
  command.argv[1] = "fork-idler-during-compile";
  const Process holder(command);
  REQUIRE(gate.reached_by(1));
  holder.signal(SIGUSR1);
  REQUIRE(eventually([&] { return holder.out().ends_with('\n'); }));
  const pid_t idler = std::stoi(holder.out());
  Process waiter(rank());
  CHECK(eventually_logs(waiter, kWaiting));  // The fork itself lets nothing go.
  holder.signal(SIGKILL);
  CHECK(output_of(waiter.wait()) == kCompiled);
  CHECK(is_alive(idler));
  kill(idler, SIGKILL);
}

TEST_CASE_METHOD(Ranks, "a waiter stays with a holder that is compiling, for longer than its timeout") {
  Process holder(gated_rank());
  REQUIRE(gate.reached_by(1));
  Process waiter(rank({{"KJIT_LOCK_TIMEOUT", "2"}}));
  REQUIRE(eventually_logs(waiter, kWaiting));
  std::this_thread::sleep_for(std::chrono::seconds(4));
  gate.open();
  CHECK(output_of(waiter.wait()) == kFound);
  CHECK(output_of(holder.wait()) == kCompiled);
}

TEST_CASE_METHOD(Ranks, "a waiter leaves a holder whose worker is frozen") {
  const Process holder(gated_rank());
  REQUIRE(gate.reached_by(1));
  const pid_t worker = children_of(holder.pid()).at(0);
  kill(worker, SIGSTOP);
  CHECK(output_of(run(rank({{"KJIT_LOCK_TIMEOUT", "0.2"}}))) == kCompiled);
  kill(worker, SIGKILL);
}

TEST_CASE_METHOD(Ranks, "a frozen lock holder costs a bounded, logged wait") {
  Process holder(gated_rank());
  REQUIRE(gate.reached_by(1));
  holder.signal(SIGSTOP);
  const Finished waiter = run(rank({{"KJIT_LOCK_TIMEOUT", "0.2"}}));
  CHECK(output_of(waiter) == kCompiled);
  CHECK_THAT(waiter.err, mentions("warning: another process has held the lock on fill value=1 for sm_90 for 0.2 s"));

  // Neither readers nor other keys wait for it.
  CHECK(output_of(run(rank())) == kFound);
  dispatch(2);
  CHECK(log.count(kWaiting, LogLevel::kInfo) == 0);

  holder.signal(SIGCONT);
  gate.open();
  CHECK(output_of(holder.wait()) == kCompiled);
}

TEST_CASE_METHOD(Ranks, "a child forked during a compile is not left waiting for its parent's thread or lock") {
  Command command = gated_rank();
  command.argv[1] = "fork-during-compile";
  Process parent(command);
  REQUIRE(gate.reached_by(1));
  parent.signal(SIGUSR1);
  REQUIRE(eventually_logs(parent, kWaiting));
  gate.open();
  CHECK(output_of(parent.wait()) == kFound + std::string("child=0\n"));
}

TEST_CASE_METHOD(Fixture, "in a read-only container hits work and misses compile in memory") {
  const int cached = GENERATE(1, 2);
  dispatch(cached);
  const std::vector<Path> before = files_under(config.cache_dir);
  std::vector<Path> paths{config.cache_dir};
  paths.insert(paths.end(), fs::recursive_directory_iterator(config.cache_dir), {});
  for (const Path& path : paths) {
    fs::permissions(path, static_cast<fs::perms>(fs::is_directory(path) ? 0555 : 0444));
  }
  // Only root can make them another user's.
  const auto give_to = [&](uid_t user) {
    return geteuid() != 0 || std::ranges::all_of(paths, [&](const Path& path) {
             return chown(path.c_str(), user, static_cast<gid_t>(-1)) == 0;
           });
  };
  CHECK(give_to(65534));
  const Finished finished = run(host("dispatch-unprivileged", {{"HOME", std::nullopt}}));
  CHECK(give_to(0));

  CHECK(output_of(finished) == (cached == 1 ? kFound : kCompiled));
  CHECK((finished.err.find("kept in memory only") != std::string::npos) == (cached != 1));
  CHECK(files_under(config.cache_dir) == before);
}

}  // namespace
}  // namespace kjit::testing
