#pragma once

// The text of a manifest, format 1. One statement a line, in any order, so that manifests can be joined and sorted:
//
//   kjit-manifest 1
//   store_cache row_bytes=2048
//   template scale@1f3a9c07 --file=/srv/scale.cuh --entry="scale_rows<{width}>" --param=width:integer
//   scale@1f3a9c07 width=128
//
// A word may hold '...', taken as it is, and "...", in which \n, \r, \t, \" and \\ are escapes. A word that would start
// with # starts a comment. The label after @ tells apart templates of one name, and means nothing else.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "kjit/template.hpp"

namespace kjit {

inline constexpr std::string_view kManifestHeader = "kjit-manifest 1";
inline constexpr std::uint64_t kMaxManifestBytes = std::uint64_t{16} << 20U;

struct Statement {
  enum class Kind : std::uint8_t { kTemplate, kSpecs };

  Kind kind = Kind::kSpecs;
  std::string name{};                ///< With its label.
  std::vector<std::string> words{};  ///< A template's flags, or the assignments.
  std::size_t line = 0;

  std::string_view kernel() const { return std::string_view(name).substr(0, name.find('@')); }
  /// The line, without its end.
  std::string text() const;
};

/// Checks the syntax and the format's version. Any error, the visitor's included, gains the file and the line.
void for_each_statement(std::string_view bytes, const Path& file, const std::function<void(const Statement&)>& visit);

/// What a template statement declares. Relative paths are taken from `folder`.
Declaration declaration_of(const Statement& statement, const Path& folder);

/// What a manifest needs to give this spec's keys: its own statement last, after its template's unless it is a
/// built-in.
std::vector<Statement> statements_of(const Spec& spec);

/// A shell command that puts a resolved spec in the cache.
std::string prewarm_command(const Spec& spec, Target target);

}  // namespace kjit
