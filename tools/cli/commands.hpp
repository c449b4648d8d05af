#pragma once

// Each command is a function from its arguments to an exit status. Only main.cpp knows how they are parsed.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "kjit/plan.hpp"

namespace kjit::cli {

enum class Exit : std::uint8_t { kSuccess = 0, kFailure = 1, kUsage = 2 };

enum class Format : std::uint8_t { kText, kJson };

/// What declares a user's template, as typed.
struct TemplateFlags {
  std::string file;
  std::string source;
  std::vector<std::string> entries;
  std::vector<std::string> params;
  std::vector<std::string> defines;
  std::vector<std::string> include_dirs;
  std::vector<std::string> options;
  std::string min_arch;
  bool arch_specific = false;
  bool family_specific = false;
  std::vector<std::string> rules;
  std::string dtypes = "auto";
  std::vector<std::string> tuned_by;
  std::vector<std::string> fields;

  friend bool operator==(const TemplateFlags&, const TemplateFlags&) = default;
};

/// `KERNEL name=value... --manifest F --model CONFIG --arch A,B`, as typed.
struct Selection {
  std::string kernel;
  std::vector<std::string> assignments;
  TemplateFlags declared;
  std::vector<std::string> manifests;
  std::vector<std::string> models;
  ModelOptions serving;
  std::vector<std::string> archs;

  /// Whether nothing but architectures was named.
  bool empty() const { return kernel.empty() && declared == TemplateFlags() && manifests.empty() && models.empty(); }
};

struct PrewarmFlags {
  std::size_t jobs = 0;
  bool dry_run = false;
};

struct InspectFlags {
  bool ptx = false;
  std::string cubin_file;
};

// An empty `kernel` means all of them.
Exit list(const std::string& kernel, Format format);
Exit can_use(const Selection& selection, Format format);
Exit prewarm(const Selection& selection, const PrewarmFlags& flags, Format format);
Exit inspect(const Selection& selection, const InspectFlags& flags, Format format);
Exit doctor(Format format);
Exit selftest(const std::string& kernel, Format format);
Exit bench(const std::string& kernel, Format format);
Exit cache_ls(Format format);
Exit cache_verify(Format format);
Exit cache_clear(Format format);
Exit cache_gc(Format format);
Exit cache_export(const std::string& folder, const Selection& selection, Format format);
Exit cache_import(const std::string& folder, Format format);

/// Tells stderr, and in JSON also stdout, so that a script always has one object to parse.
void report_error(const std::string& message, Format format);

}  // namespace kjit::cli
