#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/digest.hpp"
#include "base/wire.hpp"
#include "kjit/template.hpp"
#include "spec/sources.hpp"

namespace kjit {

/// Everything that goes into one compile, and nothing that depends on the host.
struct Recipe {
  std::string target;  ///< "sm_90" or "sm_90a".
  std::vector<std::string> options;
  std::vector<std::string> entries;
  std::vector<Source> sources;  ///< The first is the translation unit, the rest are its headers.

  // The rest is about the recipe, and never reaches the compiler.
  std::optional<std::uint64_t> family;  ///< See `family_of`. Empty if the template and kjit's own headers are all.
  bool is_heavy = false;
  bool is_outline = false;  ///< It comes from a remembered survey, and so has no texts to compile.
  bool wants_pch = false;
};

void fields(auto& visit, MaybeConst<Source> auto& source) { visit(source.name, source.text); }
void fields(auto& visit, MaybeConst<Recipe> auto& recipe) {
  visit(recipe.target, recipe.options, recipe.entries, recipe.sources);
}

struct LineTables {
  bool are_forced = false;
  /// The folder in which a line table names a copy of each source that has no file. Empty for none.
  Path copies{};
};

/// The spec must be resolved for the target, and must have passed `check`.
Recipe make_recipe(const Spec& spec, Target target, SourceSet& sources, const LineTables& lines = {});
Recipe make_recipe(const Spec& spec, Target target, const SearchPath& search);

bool has_line_table(const Recipe& recipe);
/// In `LineTables::copies`.
std::string name_of_copy(const Source& source);

/// Equal for the builds of a spec that differ only in their sources. Any host can work it out, whatever headers it has.
std::uint64_t family_of(const Spec& spec, Target target, const LineTables& lines);

/// Of their names and digests.
Digest digest_of(const std::vector<Source>& sources);

/// The first level of the cache key. The compiler's identity is the second. Where a recipe has a family, that is the
/// key's first half, so that a host which lacks the headers can still find the entry.
Digest key_of(const Recipe& recipe);

/// The key of a recipe with no family, which in release 0.1 none had. It needs the texts.
Digest plain_key_of(const Recipe& recipe);

}  // namespace kjit
