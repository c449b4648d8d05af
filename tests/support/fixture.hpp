#pragma once

// What the runtime's own tests share.

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "kjit/runtime.hpp"
#include "support/catch.hpp"
#include "support/fake_cuda/fake_cuda.h"
#include "support/process.hpp"
#include "support/sandbox.hpp"
#include "support/templates.hpp"

namespace kjit::testing {

namespace fs = std::filesystem;

inline constexpr Target kSm80{80};
inline constexpr Target kSm90{90};

/// The message of the Error of this kind that the action throws. Anything else fails the test.
inline std::string error_of(ErrorKind kind, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    INFO(error.what());
    CHECK(error.kind() == kind);
    return error.what();
  }
  FAIL_CHECK("nothing was thrown");
  return {};
}

inline std::string rejection(const std::function<void()>& action) {
  return error_of(ErrorKind::kInvalidArgument, action);
}

/// "yes", or the reason, so that a failed check shows it.
inline std::string answer(const Support& support) { return support ? "yes" : support.reason(); }

/// Makes a system call fail with this errno, or with 0 only pretend to work. See faults.cpp.
inline Environment fault(const std::string& call, int error) {
  return {{"KJIT_TEST_FAULT", call + ":" + std::to_string(error)}};
}

inline FakeCudaLaunch last_launch() {
  const FakeCudaLaunch* launch = fake_cuda_launch(-1);
  if (launch == nullptr) throw std::runtime_error("nothing was launched");
  return *launch;
}

/// A sandbox whose stand-in driver starts afresh, by default with one sm_90 GPU.
class Fixture : public Sandbox {
 public:
  Fixture() { use_gpus("90"); }

  /// In the syntax of fake_cuda.h. Call it before making a runtime.
  void use_gpus(const std::string& gpus, const std::string& driver_version = "") {
    machine_.reset();
    machine_.emplace(Environment{{"KJIT_FAKE_CUDA_GPUS", gpus}, {"KJIT_FAKE_CUDA_VERSION", driver_version}});
    fake_cuda_reset();
  }

  /// Launches `fill` through a new runtime, as a restarted server would.
  Stats dispatch(int value = 1) const {
    Runtime runtime(config);
    const int before = fake_cuda_launch_count();
    runtime.kernel(fill(value)).launch({}, nullptr);
    CHECK(fake_cuda_launch_count() == before + 1);
    // A template argument is mangled as Li<value>E.
    CHECK_THAT(last_launch().symbol, mentions("Li" + std::to_string(value) + "E"));
    return runtime.stats();
  }

  /// Builds a template that has no parameters through a new runtime.
  Inspection inspect(Declaration declaration, Target target = kSm90) const {
    Runtime runtime(config);
    return runtime.inspect(kept_.emplace_back(std::move(declaration))(), target);
  }

  /// Everything in the cache but its lock file and index.
  std::vector<Path> cache_files() const {
    std::vector<Path> files = files_under(config.cache_dir);
    std::erase_if(files, [](const Path& file) { return file.filename() == "lock" || file.filename() == "kjit-index"; });
    return files;
  }

  /// A scenario of support/host.cpp.
  Command host(const std::string& scenario, const Environment& changes = {}) const {
    return {.argv = {build_directory() / "bin/kjit-test-host", scenario}, .environment = environment(changes)};
  }

  const Template fill{fill_declaration()};

 private:
  std::optional<ScopedEnvironment> machine_;
  mutable std::vector<Template> kept_;
};

/// A worker that holds each compile until the gate opens, so that a test can act in the middle of one without a race.
class Gate {
 public:
  Gate() {
    fs::create_directory(dir_ / "arrived");
    // It arrives only once its request is there, or a host that is stopped on its arrival might never send one.
    write_file(worker(), "#!/bin/bash\nuntil read -t 0; do sleep 0.01; done\ncd '" + dir_.path().string() +
                             "' && : > arrived/$$\nwhile [ -d arrived ] && [ ! -e open ]; do sleep 0.05; done\n" +
                             "exec '" + (build_directory() / "lib/kjit/kjit-worker").string() + "'\n");
    fs::permissions(worker(), fs::perms::owner_all);
  }

  Path worker() const { return dir_ / "worker"; }
  std::size_t arrivals() const { return files_under(dir_ / "arrived").size(); }
  bool reached_by(std::size_t workers) const {
    return eventually([&] { return arrivals() >= workers; });
  }
  void open() const { write_file(dir_ / "open", ""); }

 private:
  TempDir dir_;
};

inline bool eventually_logs(const Process& process, const std::string& words) {
  return eventually([&] { return process.err().find(words) != std::string::npos; });
}

/// What the process printed, once it has ended well.
inline std::string output_of(const Finished& finished) {
  INFO(finished.err);
  CHECK(finished.status == 0);
  return finished.out;
}

}  // namespace kjit::testing
