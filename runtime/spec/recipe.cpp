#include "spec/recipe.hpp"

#include <algorithm>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"
#include "spec/unit.hpp"

namespace kjit {
namespace {

/// Raise this if the same recipe comes to mean another cubin.
constexpr std::uint64_t kKeyVersion = 1;

/// Spells a spec's values as C++. A small float is the toolkit's type in a template that includes the toolkit's header
/// for it, and otherwise the prelude's.
class Speller {
 public:
  Speller(const Spec& spec, const SourceSet& sources) : spec_(&spec), sources_(&sources) {}

  std::string fill(std::string_view pattern) {
    return fill_placeholders(pattern, spec_->declaration(), [this](std::size_t index) { return spell(index); });
  }

  bool used_prelude() const { return used_prelude_; }

 private:
  std::string spell(std::size_t index) {
    const Param& param = spec_->declaration().params[index];
    const std::int64_t value = spec_->values()[index];
    if (param.kind() != ParamKind::kDType) return param.format(value);
    const DTypeNames& names = *find_dtype(static_cast<DType>(value));
    if (names.toolkit_header.empty()) return std::string(names.type);
    if (sources_->contains(names.toolkit_header)) return std::string(names.toolkit_type);
    used_prelude_ = true;
    return std::string(names.type);
  }

  const Spec* spec_;
  const SourceSet* sources_;
  bool used_prelude_ = false;
};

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
  recipe.target = target.name() + (declaration.arch_specific && target.sm >= 90 ? "a" : "");
  recipe.options = {"-std=c++20", "-default-device"};
  if (spec.uses_pdl()) recipe.options.emplace_back("-DKJIT_USE_PDL");
  for (const std::string& define : declaration.defines) recipe.options.push_back("-D" + speller.fill(define));
  recipe.options.insert(recipe.options.end(), declaration.options.begin(), declaration.options.end());
  for (const std::string& entry : declaration.entries) {
    // NVRTC pastes it into a #pragma, where a second line would be source of its own.
    std::ranges::replace(recipe.entries.emplace_back(speller.fill(entry)), '\n', ' ');
  }

  std::string unit = write_unit(sources, recipe.options, speller.used_prelude());
  recipe.sources = sources.take();
  if (std::ranges::any_of(recipe.options, asks_for_line_table)) std::ranges::for_each(recipe.sources, name_real_file);
  recipe.sources.insert(recipe.sources.begin(), {std::string(kUnitName), std::move(unit)});
  return recipe;
}

Digest key_of(const Recipe& recipe) { return wire_digest(kKeyVersion, recipe); }

}  // namespace kjit
