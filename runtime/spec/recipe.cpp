#include "spec/recipe.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/family.hpp"
#include "spec/nvcc_options.hpp"
#include "spec/signature.hpp"
#include "spec/unit.hpp"

namespace kjit {
namespace {

/// Raise this if the same recipe comes to mean another cubin.
constexpr std::uint64_t kKeyVersion = 1;

bool asks_for_line_table(std::string_view option) {
  option = trim(option);
  return option == "-lineinfo" || option == "--generate-line-info" || option == "-G" || option == "--device-debug";
}

bool asks_for_pch(std::string_view option) { return trim(option) == "-pch" || trim(option) == "--pch"; }

/// A profiler opens the files that the line table names. Their paths are then in the cubin, and so in the key too.
void name_real_file(Source& source, const Path& copies) {
  const std::string path =
      source.path.empty() && !copies.empty() ? (copies / name_of_copy(source)).native() : source.path;
  if (path.empty() || printable(path) != path || path.find_first_of("\"\\") != std::string::npos) return;
  source.text.insert(0, text("#line 1 \"{}\"\n", path));
  source.digest = wire_digest(source.digest, path);
}

/// All but the sources.
Recipe spell_recipe(const Spec& spec, Target target, Speller& speller, const LineTables& lines) {
  const Declaration& declaration = spec.declaration();
  Recipe recipe;
  recipe.target = arch_name(declaration, target);
  std::vector<std::string> filled;
  filled.reserve(declaration.options.size());
  for (const std::string& option : declaration.options) filled.push_back(speller.fill_option(option));
  recipe.wants_pch = std::erase_if(filled, asks_for_pch) > 0;
  const NvrtcOptions given = translate_options(filled);
  recipe.options = {given.language, "-default-device"};
  if (spec.uses_pdl()) recipe.options.emplace_back("-DKJIT_USE_PDL");
  for (const std::string& define : declaration.defines) recipe.options.push_back("-D" + speller.fill(define));
  recipe.options.insert(recipe.options.end(), given.others.begin(), given.others.end());
  if (lines.are_forced && !has_line_table(recipe)) recipe.options.emplace_back("-lineinfo");
  for (const std::string& entry : declaration.entries) {
    // NVRTC pastes it into a #pragma, where a second line would be source of its own.
    std::ranges::replace(recipe.entries.emplace_back(speller.fill(entry)), '\n', ' ');
  }
  return recipe;
}

}  // namespace

Recipe make_recipe(const Spec& spec, Target target, SourceSet& sources, const LineTables& lines) {
  const Declaration& declaration = spec.declaration();
  Speller speller(spec, sources);
  Recipe recipe = spell_recipe(spec, target, speller, lines);
  std::string unit = sources.preamble() + write_unit(sources, recipe.options, speller.headers(), declaration.fields);
  recipe.is_heavy = sources.survey().is_heavy();
  recipe.is_outline = sources.is_remembered();
  // A precompiled header serves only builds that differ in nothing but their entries.
  recipe.wants_pch = (recipe.wants_pch || recipe.is_heavy) && recipe.entries != declaration.entries;
  recipe.sources = sources.take();

  const bool is_lined = has_line_table(recipe);
  if (is_lined) {
    for (Source& source : recipe.sources) name_real_file(source, lines.copies);
  }
  if (is_lined || !std::ranges::all_of(std::span(recipe.sources).subspan(1), &Source::is_kernel)) {
    recipe.family = family_of(spec, target, lines);
  }
  const Digest digest = Digest::of(unit);
  recipe.sources.insert(recipe.sources.begin(), {std::string(kUnitName), std::move(unit), digest, digest});
  return recipe;
}

Recipe make_recipe(const Spec& spec, Target target, const SearchPath& search) {
  SourceSet sources(spec.declaration(), search);
  return make_recipe(spec, target, sources);
}

bool has_line_table(const Recipe& recipe) { return std::ranges::any_of(recipe.options, asks_for_line_table); }

std::string name_of_copy(const Source& source) {
  return text("{}-{}", wire_digest(source.name, source.file_digest).hex(), Path(source.name).filename());
}

std::uint64_t family_of(const Spec& spec, Target target, const LineTables& lines) {
  // How a dtype is spelled may depend on the headers, so here it is spelled as if there were none.
  const Declaration& declaration = spec.declaration();
  const SearchPath nowhere;
  const SourceSet nothing(declaration, nowhere, Survey());
  Speller speller(spec, nothing);
  const std::string name = declaration.file.empty() ? declaration.name + ".cuh" : declaration.file.filename().string();
  return wire_digest(kKeyVersion, spell_recipe(spec, target, speller, lines), name,
                     signature_source(declaration.fields))
      .high;
}

Digest digest_of(const std::vector<Source>& sources) {
  Hasher hasher;
  for (const Source& source : sources) WireWriter{hasher}(source.name, source.digest);
  return hasher.digest();
}

Digest key_of(const Recipe& recipe) {
  if (!recipe.family) return plain_key_of(recipe);
  return {*recipe.family, wire_digest(recipe.options, recipe.entries, digest_of(recipe.sources)).low};
}

Digest plain_key_of(const Recipe& recipe) { return wire_digest(kKeyVersion, recipe); }

}  // namespace kjit
