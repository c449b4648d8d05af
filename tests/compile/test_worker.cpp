#include <unistd.h>

#include <csignal>
#include <sstream>

#include "compile/toolkit.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

constexpr const char* kCompiled = "compiles=1 disk_hits=0\n";

/// Waits until a child of this process has spent long enough on the CPU to be inside NVRTC's front end.
pid_t busy_worker_of(pid_t parent) {
  const auto is_busy = [](pid_t pid) {
    const std::string stat = read_file("/proc/" + std::to_string(pid) + "/stat");
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    std::string skipped;
    for (int field = 3; field < 14; ++field) fields >> skipped;
    long user_ticks = 0;
    return fields >> user_ticks && user_ticks > sysconf(_SC_CLK_TCK) / 4;
  };
  std::vector<pid_t> children;
  REQUIRE(eventually([&] {
    children = children_of(parent);
    return children.size() == 1 && is_busy(children[0]);
  }));
  return children[0];
}

Path script(const Path& path, const std::string& body) {
  fs::permissions(write_file(path, "#!/bin/sh\n" + body), fs::perms::owner_all);
  return path;
}

TEST_CASE_METHOD(Fixture, "a SIGTERM during a compile reaches the host's handler, and its exit leaves no orphan") {
  Process server(host("serve-until-sigterm", {{"KJIT_COMPILE_TIMEOUT", "1000"}}));
  const pid_t worker = busy_worker_of(server.pid());
  // To the whole group, as a terminal or a supervisor sends it. Had the worker got it, the server would print why.
  REQUIRE(kill(-server.pid(), SIGTERM) == 0);
  CHECK(output_of(server.wait()) == kCompiled + std::string("shut down gracefully\n"));
  CHECK(eventually([&] { return !is_alive(worker); }));
}

TEST_CASE_METHOD(Fixture, "a worker does not outlive a host that is killed") {
  const Process server(host("serve-until-sigterm", {{"KJIT_COMPILE_TIMEOUT", "1000"}}));
  const pid_t worker = busy_worker_of(server.pid());
  server.signal(SIGKILL);
  CHECK(eventually([&] { return !is_alive(worker); }));
}

TEST_CASE_METHOD(Fixture, "a runaway template is stopped by time") {
  config.compile_timeout = std::chrono::milliseconds(500);
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(endless_declaration()); }),
             mentions("0.5 s (KJIT_COMPILE_TIMEOUT)"));
  CHECK(children_of(getpid()).empty());
}

#ifndef KJIT_SANITIZED  // A sanitized worker has no cap.
TEST_CASE_METHOD(Fixture, "a runaway template is stopped by memory") {
  config.compile_memory = std::uint64_t{256} << 20U;
  CHECK(dispatch().compiles == 1);
  const Declaration greedy =
      plain_declaration(doubling_macros('"' + std::string(4000, 'x') + '"') + "const char* text = TIMES_40;");
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(greedy); }), mentions("256 MiB (KJIT_COMPILE_MEMORY)"));
}
#endif

#ifndef KJIT_SANITIZED
TEST_CASE_METHOD(Fixture, "a memory limit that is too low for NVRTC to load is named") {
  config.compile_memory = GENERATE(4096U, 1U << 20U, 8U << 20U);
  CHECK_THAT(answer(Runtime(config).can_use(fill(1), kSm90)), mentions("KJIT_COMPILE_MEMORY") && !mentions(" 0 MiB"));
}
#endif

TEST_CASE_METHOD(Fixture, "a crash of the compiler is tried again after a while, and a kill from outside at once") {
  const std::string signal = GENERATE("SEGV", "KILL");
  config.worker = script(dir / "worker", "echo last words\nkill -" + signal + " $$\n");
  Runtime runtime(config);
  const auto start = std::chrono::steady_clock::now();
  CHECK_THAT(answer(runtime.can_use(fill(1), kSm90)), mentions("signal") && mentions("last words"));
  fs::remove(config.worker);
  fs::create_symlink(build_directory() / "lib/kjit/kjit-worker", config.worker);
  if (signal == "SEGV") {
    CHECK(eventually([&] { return static_cast<bool>(runtime.can_use(fill(1), kSm90)); }));
    CHECK(std::chrono::steady_clock::now() - start >= std::chrono::seconds(1));
  }
  CHECK(answer(runtime.can_use(fill(1), kSm90)) == "yes");
}

TEST_CASE_METHOD(Fixture, "the time that a host spends suspended doesn't count against its compile") {
  const Gate gate;
  Process server(host("dispatch", {{"KJIT_WORKER", gate.worker()}, {"KJIT_COMPILE_TIMEOUT", "5"}}));
  REQUIRE(gate.reached_by(1));
  server.signal(SIGSTOP);
  gate.open();
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  REQUIRE(eventually([&] { return children_of(server.pid()).empty() && std::chrono::steady_clock::now() > end; }));
  server.signal(SIGCONT);
  CHECK(output_of(server.wait()) == kCompiled);
}

TEST_CASE_METHOD(Fixture, "a build in the background doesn't delay exit, and its worker ends") {
  Process server(host("exit-during-background-build", {{"KJIT_COMPILE_TIMEOUT", "1000"}}));
  const pid_t worker = busy_worker_of(server.pid());
  server.signal(SIGUSR1);
  CHECK(output_of(server.wait()).empty());
  CHECK_FALSE(is_alive(worker));
}

#ifndef KJIT_SANITIZED  // ThreadSanitizer allows no new thread in the child of a process that had several.
TEST_CASE_METHOD(Fixture, "a child forked while the queue is full has a queue of its own") {
  Process server(host("fork-with-full-queue", {{"KJIT_COMPILE_TIMEOUT", "1000"}, {"KJIT_JOBS", "1"}}));
  busy_worker_of(server.pid());
  server.signal(SIGUSR1);
  CHECK(output_of(server.wait()) == "child=0\n");
}
#endif

TEST_CASE_METHOD(Fixture, "a launch in a child that was forked after CUDA started blames the fork") {
  CHECK_THAT(output_of(run(host("fork-after-launch"))), mentions("forked after its parent started CUDA"));
}

TEST_CASE_METHOD(Fixture, "a worker that is missing or mute is named") {
  config.worker = dir / "worker";
  CHECK_THAT(error_of(ErrorKind::kToolchain, [&] { dispatch(); }), mentions(config.worker));
  script(config.worker, "exit 3\n");
  CHECK_THAT(error_of(ErrorKind::kIo, [&] { dispatch(); }), mentions(config.worker) && mentions("status 3"));
}

TEST_CASE_METHOD(Fixture, "a host may ignore SIGCHLD or close its standard input") {
  CHECK(output_of(run(host(GENERATE("ignore-sigchld", "close-standard-input")))) == kCompiled);
}

TEST_CASE_METHOD(Fixture, "a compile prints nothing, and leaves the host's handlers and limits alone") {
  const Finished finished = run(host("compare-process-state"));
  CHECK(output_of(finished) == kCompiled + std::string("unchanged\n"));
  CHECK(finished.err.empty());
}

TEST_CASE_METHOD(Fixture, "compiles leave no descriptor open") {
  const auto open_descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = open_descriptors();
  dispatch();
  CHECK_THROWS(inspect(plain_declaration("broken")));
  CHECK(open_descriptors() == before);
}

TEST_CASE_METHOD(Fixture, "NVRTC enters the host only on request") {
  const bool in_process = GENERATE(false, true);
  const Finished finished = run(host("report-nvrtc", {{"KJIT_IN_PROCESS", in_process ? "1" : "0"}}));
  CHECK(output_of(finished) == kCompiled + std::string(in_process ? "NVRTC is loaded\n" : "NVRTC is not loaded\n"));
  CHECK(finished.err.empty());
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "a moved install finds its worker, or else warns and compiles in process") {
  Command moved = host("report-nvrtc");
  const Path program = dir / "install/bin/host";
  fs::create_directories(program.parent_path());
  fs::copy_file(moved.argv[0], program);
  moved.argv[0] = program;
  const std::string nvrtc = Toolkit(config).find_nvrtc().path;
  moved.environment["KJIT_NVRTC_LIBRARY"] = nvrtc;

  const Finished alone = run(moved);
  CHECK(output_of(alone) == kCompiled + std::string("NVRTC is loaded\n"));
  CHECK_THAT(alone.err, mentions("warning") && mentions("KJIT_WORKER"));

  fs::create_directories(dir / "install/lib/kjit");
  fs::copy(build_directory() / "lib/kjit/kjit-worker", dir / "install/lib/kjit");
  fs::remove_all(config.cache_dir);
  CHECK(output_of(run(moved)) == kCompiled + std::string("NVRTC is not loaded\n"));
}

TEST_CASE_METHOD(Fixture, "a child forked after prewarm can use CUDA") {
  CHECK_THAT(output_of(run(host("fork-after-prewarm"))), mentions("disk_hits=0\nchild=0\n"));
}

}  // namespace
}  // namespace kjit::testing
