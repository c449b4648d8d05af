#include "compile/compiler.hpp"

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {

Compiled compile(const WorkerProgram& worker, const Path& library, const Recipe& recipe, bool with_ptx) {
  if (worker.path.empty()) return run_nvrtc(library, recipe, with_ptx, Venue::kHost);
  Compiled result;
  try {
    from_wire(call_worker(worker, kCompileVerb, to_wire(library.native(), recipe, with_ptx)), result);
  } catch (const Error& error) {
    const std::string message = lowercase(error.what());
    const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
    if (worker.memory_bytes == 0 || !(says("out of memory") || says("out_of_memory"))) throw;
    fail(error.kind(), "{}\nthe worker's limit is {} MiB (KJIT_COMPILE_MEMORY)", error.what(),
         worker.memory_bytes >> 20U);
  }
  return result;
}

std::string serve_compile(std::string_view request) {
  std::string library;
  Recipe recipe;
  bool with_ptx = false;
  from_wire(request, library, recipe, with_ptx);
  return to_wire(run_nvrtc(library, recipe, with_ptx, Venue::kWorker));
}

}  // namespace kjit
