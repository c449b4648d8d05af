#include "kernels/harness/faults.hpp"

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "support/catch.hpp"

namespace kjit::testing {
namespace {

constexpr const char* kChildVariable = "KJIT_TEST_CHILD";

/// The shell and Catch2's test filter both take a backslash to mean that the next character is plain.
std::string escaped(const std::string& text) {
  std::string result;
  for (const char character : text) {
    if (std::isalnum(static_cast<unsigned char>(character)) == 0) result += '\\';
    result += character;
  }
  return result;
}

std::string line_with(const std::string& words, const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(words) != std::string::npos) return line;
  }
  return {};
}

}  // namespace

std::vector<Ending> in_own_processes(std::size_t count, const std::function<void(std::size_t)>& body) {
  if (const char* child = std::getenv(kChildVariable)) {
    body(std::stoul(child));
    std::fflush(nullptr);
    std::_Exit(0);
  }

  const std::string command = " exec " + escaped(std::filesystem::read_symlink("/proc/self/exe")) + " " +
                              escaped(escaped(Catch::getResultCapture().getCurrentTestName())) + " 2>&1";
  std::vector<std::FILE*> pipes;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string setting = std::string("export ") + kChildVariable + "=" + std::to_string(index) + ";";
    // NOLINTNEXTLINE(bugprone-command-processor): the command is this program and a test's name, both escaped.
    pipes.push_back(popen((setting + command).c_str(), "re"));
    REQUIRE(pipes.back() != nullptr);
  }
  std::vector<Ending> endings;
  for (std::FILE* pipe : pipes) {
    Ending& ending = endings.emplace_back();
    for (int byte = 0; (byte = std::fgetc(pipe)) != EOF;) ending.output += static_cast<char>(byte);
    ending.status = pclose(pipe);
  }
  return endings;
}

void check_device_asserts(const std::string& op, std::size_t count,
                          const std::function<void(std::size_t, Arena&)>& launch) {
  const gpu::Device& device = rig().device;
  const std::vector<Ending> endings = in_own_processes(count, [&](std::size_t index) {
    Arena arena(Arena::Memory::kPinned);
    launch(index, arena);
    const std::string result = device.driver().api.describe(device.try_synchronize());
    std::cout << "result: " << result << "\ndifferences: [" << arena.differences() << "]\n";
  });
  for (std::size_t index = 0; index < count; ++index) {
    const auto& [status, output] = endings[index];
    INFO("launch " << index << " printed:\n" << output);
    CHECK(status == 0);
    CHECK_THAT(output, mentions("result: CUDA_ERROR_ASSERT"));
    CHECK_THAT(" " + line_with("Assertion", output), mentions(" " + op + ":"));
    CHECK_THAT(output, mentions("differences: []"));
  }
}

}  // namespace kjit::testing
