#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "support/scratch.hpp"

namespace kjit::testing {

/// How long anything may take. It is there to end a hang, so it leaves room for a heavily loaded machine.
inline constexpr std::chrono::seconds kPatience{180};

/// Polls until the condition holds. False if it never did.
bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds patience = kPatience);

struct Command {
  std::vector<std::string> argv;  ///< A bare program name is looked for along PATH.
  Environment environment{};      ///< Changes to this process's.
  Path directory{};
  std::chrono::milliseconds timeout = kPatience;
};

struct Finished {
  int status = 0;  ///< As a shell gives it: 128 + n for signal n.
  std::string out;
  std::string err;
};

/// A running command, with no input. It is killed if it is still there at the end of the scope.
class Process {
 public:
  explicit Process(const Command& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  void signal(int number) const;

  /// What it has printed so far.
  std::string out() const { return read_file(outputs_ / "out"); }
  std::string err() const { return read_file(outputs_ / "err"); }

  /// Throws at the command's timeout.
  Finished wait();

 private:
  TempDir outputs_;
  std::chrono::milliseconds timeout_;
  pid_t pid_ = 0;
};

inline Finished run(const Command& command) { return Process(command).wait(); }

/// The processes, other than zombies, whose parent this is.
std::vector<pid_t> children_of(pid_t parent);
/// False for a zombie too.
bool is_alive(pid_t pid);

}  // namespace kjit::testing
