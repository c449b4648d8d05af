#include "spec/recipe.hpp"

#include "base/format.hpp"
#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"
#include "spec/signature.hpp"

namespace kjit {
namespace {

/// Raise this if the same recipe comes to mean another cubin.
constexpr std::uint64_t kKeyVersion = 1;

constexpr std::string_view kFloatsHeader = "kjit/common/floats.cuh";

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
  for (const std::string& entry : declaration.entries) recipe.entries.push_back(speller.fill(entry));

  std::string unit;
  if (speller.used_prelude()) {
    sources.include(kFloatsHeader);
    unit = text("#include <{}>\n", kFloatsHeader);
  }
  recipe.sources = sources.take();
  unit += text("#include <{}>\n{}", recipe.sources.front().name, signature_source());
  recipe.sources.insert(recipe.sources.begin(), {"kjit-unit.cu", std::move(unit)});
  return recipe;
}

Digest key_of(const Recipe& recipe) { return wire_digest(kKeyVersion, recipe); }

}  // namespace kjit
