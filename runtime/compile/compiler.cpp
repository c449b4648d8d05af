#include "compile/compiler.hpp"

#include <algorithm>
#include <array>
#include <future>
#include <system_error>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/waiting.hpp"

namespace kjit {
namespace {

/// NVRTC itself takes tens of MiB, and under less than this it fails in ways that say nothing of memory.
constexpr std::uint64_t kTightMemory = std::uint64_t{128} << 20U;

bool speaks_of_memory(const Error& error) {
  constexpr std::array kWords{"out of memory", "out_of_memory", "cannot allocate", "failed to map", "cannot map"};
  const std::string message = lowercase(error.what());
  return std::ranges::any_of(kWords, [&](const char* words) { return message.find(words) != std::string::npos; });
}

/// On another thread, so that this one can see to its duties. If one of them throws, NVRTC still runs to its end.
Compiled compile_in_host(const Path& library, const Recipe& recipe, bool with_ptx) {
  std::future<Compiled> result;
  try {
    result = std::async(std::launch::async, [&] { return run_nvrtc(library, recipe, with_ptx, Venue::kHost); });
  } catch (const std::system_error& error) {
    fail(ErrorKind::kIo, "cannot start a thread: {}", error.what());
  }
  while (result.wait_for(kWaitStep) != std::future_status::ready) Duty::run_all();
  return result.get();
}

}  // namespace

Compiled compile(const WorkerProgram& worker, const Path& library, const Recipe& recipe, bool with_ptx) {
  try {
    if (worker.path.empty()) return compile_in_host(library, recipe, with_ptx);
    Compiled result;
    from_wire(call_worker(worker, kCompileVerb, to_wire(library.native(), recipe, with_ptx)), result);
    return result;
  } catch (const Error& error) {
    const bool is_capped = worker.memory_bytes != 0;
    if (!speaks_of_memory(error) && !(is_capped && worker.memory_bytes < kTightMemory)) throw;
    // A want of memory is no Verdict on the source.
    fail(error.kind(), "{}{}", error.what(), is_capped ? "\nthe worker's limit is " + worker.memory_limit() : "");
  }
}

std::string serve_compile(std::string_view request) {
  std::string library;
  Recipe recipe;
  bool with_ptx = false;
  from_wire(request, library, recipe, with_ptx);
  return to_wire(run_nvrtc(library, recipe, with_ptx, Venue::kWorker));
}

}  // namespace kjit
