#include "compile/compiler.hpp"

namespace kjit {

Compiled compile(const WorkerProgram& worker, const Path& library, const Recipe& recipe, bool with_ptx) {
  if (worker.path.empty()) return run_nvrtc(library, recipe, with_ptx);
  Compiled result;
  from_wire(call_worker(worker, kCompileVerb, to_wire(library.native(), recipe, with_ptx)), result);
  return result;
}

std::string serve_compile(std::string_view request) {
  std::string library;
  Recipe recipe;
  bool with_ptx = false;
  from_wire(request, library, recipe, with_ptx);
  return to_wire(run_nvrtc(library, recipe, with_ptx));
}

}  // namespace kjit
