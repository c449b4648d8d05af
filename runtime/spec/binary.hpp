#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/wire.hpp"
#include "kjit/report.hpp"

namespace kjit {

struct CompilerVersion {
  int major = 0;
  int minor = 0;

  std::string name() const { return "NVRTC " + std::to_string(major) + "." + std::to_string(minor); }
  friend auto operator<=>(const CompilerVersion&, const CompilerVersion&) = default;
};

struct EntryPoint {
  /// No parameter has this code, since none has a size of 0.
  static constexpr std::uint32_t kSyncsGrid = 0;

  std::string symbol;
  /// See `decode_arg_type`. The parameters end at the first code of size 0. If the kernel needs a cooperative launch,
  /// the very last is `kSyncsGrid`.
  std::vector<std::uint32_t> signature;
  Resources resources;
};

/// What a compile gives. The entry points are in the recipe's order.
struct Binary {
  std::vector<EntryPoint> entries;
  std::string cubin;
};

void fields(auto& visit, MaybeConst<CompilerVersion> auto& version) { visit(version.major, version.minor); }
void fields(auto& visit, MaybeConst<Resources> auto& used) {
  visit(used.registers, used.shared_bytes, used.stack_bytes, used.spill_bytes);
}
void fields(auto& visit, MaybeConst<EntryPoint> auto& entry) { visit(entry.symbol, entry.signature, entry.resources); }
/// `decode_entry` repeats this list, to read the cubin without a copy.
void fields(auto& visit, MaybeConst<Binary> auto& binary) { visit(binary.entries, binary.cubin); }

}  // namespace kjit
