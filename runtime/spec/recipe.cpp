#include "spec/recipe.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/family.hpp"
#include "spec/nvcc_options.hpp"
#include "spec/unit.hpp"

namespace kjit {
namespace {

/// Raise this if the same recipe comes to mean another cubin.
constexpr std::uint64_t kKeyVersion = 1;

bool asks_for_line_table(std::string_view option) {
  option = trim(option);
  return option == "-lineinfo" || option == "--generate-line-info" || option == "-G" || option == "--device-debug";
}

/// A profiler opens the files that the line table names. Their paths are then in the cubin, and so in the key too.
void name_real_file(Source& source) {
  std::error_code error;
  const std::string path = std::filesystem::canonical(source.path, error);
  if (error || printable(path) != path || path.find_first_of("\"\\") != std::string::npos) return;
  source.text.insert(0, text("#line 1 \"{}\"\n", path));
}

}  // namespace

Recipe make_recipe(const Spec& spec, Target target, const SearchPath& search) {
  const Declaration& declaration = spec.declaration();
  SourceSet sources(declaration, search);
  Speller speller(spec, sources);

  Recipe recipe;
  recipe.target = arch_name(declaration, target);
  std::vector<std::string> filled;
  for (const std::string& option : declaration.options) filled.push_back(speller.fill_option(option));
  const NvrtcOptions given = translate_options(filled);
  recipe.options = {given.language, "-default-device"};
  if (spec.uses_pdl()) recipe.options.emplace_back("-DKJIT_USE_PDL");
  for (const std::string& define : declaration.defines) recipe.options.push_back("-D" + speller.fill(define));
  recipe.options.insert(recipe.options.end(), given.others.begin(), given.others.end());
  for (const std::string& entry : declaration.entries) {
    // NVRTC pastes it into a #pragma, where a second line would be source of its own.
    std::ranges::replace(recipe.entries.emplace_back(speller.fill(entry)), '\n', ' ');
  }

  std::string unit = sources.preamble() + write_unit(sources, recipe.options, speller.headers(), declaration.fields);
  recipe.sources = sources.take();
  if (std::ranges::any_of(recipe.options, asks_for_line_table)) std::ranges::for_each(recipe.sources, name_real_file);
  recipe.sources.insert(recipe.sources.begin(), {std::string(kUnitName), std::move(unit)});
  return recipe;
}

Digest key_of(const Recipe& recipe) { return wire_digest(kKeyVersion, recipe); }

}  // namespace kjit
