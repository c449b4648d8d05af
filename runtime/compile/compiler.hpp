#pragma once

// NVRTC runs in a worker process, one for each compile. In the host it would replace the SIGINT and SIGTERM handlers
// with one that exits, could be neither timed out nor survived if it overflows its stack, would hang a child forked
// meanwhile, and would scale poorly over threads.

#include <string>
#include <string_view>

#include "base/worker_process.hpp"
#include "compile/nvrtc.hpp"

namespace kjit {

inline constexpr std::string_view kCompileVerb = "compile";

/// Compiles in this process if the worker's path is empty.
Compiled compile(const WorkerProgram& worker, const Path& library, const Recipe& recipe, bool with_ptx);

/// The worker's side.
std::string serve_compile(std::string_view request);

}  // namespace kjit
