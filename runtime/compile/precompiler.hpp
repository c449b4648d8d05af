#pragma once

// Precompiled headers. A template's specializations differ only in their entry expressions, and parsing its headers is
// most of each compile. So the first compile also saves the parser's state, and the later ones start from that.
//
// The state is full of pointers, and so is valid only in the process that made it, or a fork. A *keeper* is a worker
// that holds one template's sources and that state, in memory, and forks for each compile.
//
// It only ever saves time. Whatever goes wrong with it, other than a time limit, ends in a plain compile.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/log.hpp"
#include "compile/compiler.hpp"

namespace kjit {

/// The request is the library, the recipe and the size of NVRTC's heap. That of each fork is the entries and
/// `with_ptx`. A fork replies with a Compiled and the precompiled header's size, which is 0 if none was made; or with
/// nothing.
inline constexpr std::string_view kKeepVerb = "keep";

/// Long enough for a prewarm, a server's start or a tuning run, and then the memory goes back to the host.
inline constexpr std::chrono::seconds kKeeperIdleLimit{30};

struct CompileOrder {
  WorkerProgram worker;
  Path library;
  Digest compiler;
  const Recipe* recipe = nullptr;  ///< It needs its sources' digests, but not their texts.
  /// The same with its texts. It isn't called where a keeper has them.
  std::function<const Recipe&()> whole_recipe;
  bool with_ptx = false;
  std::string_view what;
};

class Precompiler {
 public:
  /// The cap is on the keepers of the whole process.
  Precompiler(std::uint64_t max_bytes, const Log& log) : max_bytes_(max_bytes), log_(&log) {}
  Precompiler(const Precompiler&) = delete;
  Precompiler& operator=(const Precompiler&) = delete;
  /// Ends its keepers.
  ~Precompiler();

  /// As `kjit::compile`, with the same result.
  Compiled compile(const CompileOrder& order) const;

 private:
  std::uint64_t max_bytes_;
  const Log* log_;
};

}  // namespace kjit
