#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/files.hpp"
#include "spec/binary.hpp"
#include "spec/recipe.hpp"

namespace kjit {

/// Earlier releases put the process id in some names, so that no two builds are the same bytes.
inline constexpr CompilerVersion kFirstWithSeed{12, 9};

struct Compiled {
  CompilerVersion compiler;
  Digest identity;  ///< Of the library that was loaded, whose file may have been replaced since it was found.
  Binary binary;
  std::string ptx;       ///< Only on request.
  std::string warnings;  ///< NVRTC's log, without ptxas's report.
};

void fields(auto& visit, MaybeConst<Compiled> auto& result) {
  visit(result.compiler, result.identity, result.binary, result.ptx, result.warnings);
}

/// Whose process this is. Only the worker's limits are ours to change.
enum class Venue : std::uint8_t { kHost, kWorker };

/// Compiles in this process. Throws kUnsupported for a target that this NVRTC doesn't know, kCompile with the log for
/// bad source, and kToolchain if the library is unusable. The first two are Verdicts. `more_options` are outside the
/// key, and must not change the cubin.
Compiled run_nvrtc(const Path& library, const Recipe& recipe, bool with_ptx, Venue venue,
                   std::span<const std::string> more_options = {});

/// Loads NVRTC into this process, and has it set aside the addresses that a precompiled header will point into. False
/// if it is older than 12.8, and so has none.
bool reserve_pch_heap(const Path& library, std::uint64_t bytes);

}  // namespace kjit
