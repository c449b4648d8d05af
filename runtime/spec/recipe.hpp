#pragma once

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
};

void fields(auto& visit, MaybeConst<Source> auto& source) { visit(source.name, source.text); }
void fields(auto& visit, MaybeConst<Recipe> auto& recipe) {
  visit(recipe.target, recipe.options, recipe.entries, recipe.sources);
}

/// The spec must be resolved for the target, and must have passed `check`.
Recipe make_recipe(const Spec& spec, Target target, const SearchPath& search);

/// The first level of the cache key. The compiler's identity is the second.
Digest key_of(const Recipe& recipe);

}  // namespace kjit
