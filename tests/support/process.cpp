#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace kjit::testing {
namespace {

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> lines;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string line = *variable;
    if (!changes.contains(line.substr(0, line.find('=')))) lines.push_back(line);
  }
  for (const auto& [name, value] : changes) {
    if (value) lines.push_back(name + "=" + *value);
  }
  return lines;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t index = 0; index < strings.size(); ++index) pointers[index] = strings[index].data();
  return pointers;
}

/// Empty if the process is gone or a zombie.
std::optional<pid_t> parent_of(const std::string& pid) {
  const std::string stat = read_file("/proc/" + pid + "/stat");
  std::istringstream after_name(stat.substr(stat.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  if (!(after_name >> state >> parent) || state == 'Z') return std::nullopt;
  return parent;
}

}  // namespace

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

Process::Process(const Command& command) : timeout_(command.timeout) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (outputs_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (outputs_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  if (!command.directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, command.directory.c_str());
  std::vector<std::string> argv = command.argv;
  std::vector<std::string> variables = environment_with(command.environment);
  const int error = posix_spawnp(&pid_, argv.at(0).c_str(), &actions, nullptr, null_terminated(argv).data(),
                                 null_terminated(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + argv[0]);
}

Process::~Process() {
  signal(SIGKILL);
  if (pid_ != 0) waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (pid_ != 0) kill(pid_, number);
}

Finished Process::wait() {
  int status = 0;
  if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, timeout_)) {
    throw std::runtime_error("the process ran past its timeout; it printed:\n" + out() + err());
  }
  pid_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), out(), err()};
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name[0] >= '1' && name[0] <= '9' && parent_of(name) == parent) children.push_back(std::stoi(name));
  }
  return children;
}

bool is_alive(pid_t pid) { return parent_of(std::to_string(pid)).has_value(); }

}  // namespace kjit::testing
