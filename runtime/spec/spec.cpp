#include <algorithm>
#include <array>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "kjit/template.hpp"
#include "spec/placeholders.hpp"

namespace kjit {
namespace {

/// Empty for a template that doesn't take part in PDL.
std::optional<std::size_t> pdl_index(const Declaration& declaration) {
  const auto found = std::ranges::find(declaration.params, "pdl", &Param::name);
  if (found == declaration.params.end()) return std::nullopt;
  return found - declaration.params.begin();
}

std::string assignment(const Spec& spec, std::size_t index) {
  const Param& param = spec.declaration().params[index];
  return param.name() + "=" + param.format(spec.values()[index]);
}

/// The options with which NVRTC keeps a file of its own. It is allowed to open none, since that file isn't in the key.
bool needs_file(std::string_view option) {
  constexpr std::array<std::string_view, 5> kNames{"create-pch", "use-pch", "pch-dir", "fdevice-time-trace", "time"};
  option = trim(option);
  const std::size_t dashes = option.starts_with("--") ? 2 : 1;
  return option.starts_with('-') && std::ranges::count(kNames, option.substr(0, option.find('=')).substr(dashes)) > 0;
}

}  // namespace

std::int64_t Spec::operator[](std::string_view param) const { return values_[param_index(*declaration_, param)]; }

Spec Spec::with(std::size_t index, std::int64_t value) const {
  if (index >= values().size()) fail(ErrorKind::kInvalidArgument, "{}: has no parameter {}", declaration_->name, index);
  Spec spec = *this;
  spec.values_[index] = value;
  return spec;
}

Spec Spec::resolved(Target target, bool allow_pdl) const {
  Spec spec = *this;
  if (const auto index = pdl_index(*declaration_)) {
    std::int64_t& pdl = spec.values_[*index];
    if (pdl == Param::kByTarget) pdl = target.has_pdl() ? 1 : 0;
    if (!allow_pdl) pdl = 0;
  }
  return spec;
}

bool Spec::uses_pdl() const {
  const auto index = pdl_index(*declaration_);
  return index && values_[*index] == 1;
}

std::string Spec::text(std::optional<Target> target) const {
  std::string words = declaration_->name;
  for (std::size_t index = 0; const Param& param : declaration_->params) {
    const auto fallback = param.default_param().empty() ? param.default_value() : (*this)[param.default_param()];
    const bool implied =
        target && fallback == Param::kByTarget && index == pdl_index(*declaration_) && uses_pdl() == target->has_pdl();
    if (values_[index] != fallback && !implied) words += " " + assignment(*this, index);
    ++index;
  }
  return words;
}

Support check(const Spec& spec, std::optional<Target> target) {
  const Declaration& declaration = spec.declaration();
  const auto no = [&](const std::string& reason) { return Support::no(declaration.name + ": " + reason); };

  for (std::size_t index = 0; const Param& param : declaration.params) {
    if (const Support support = param.check(spec.values()[index++]); !support) return no(support.reason());
  }
  for (const Rule& rule : declaration.rules) {
    if (!rule.refuses(spec)) continue;
    return no(
        fill_placeholders(rule.sentence, declaration, [&](std::size_t index) { return assignment(spec, index); }));
  }
  if (const auto option = std::ranges::find_if(declaration.options, needs_file); option != declaration.options.end()) {
    return no(text("option {} needs a file, and NVRTC may open none; leave it out", printable(*option)));
  }
  if (target && *target < declaration.min_target) {
    return no(text("needs {} or later, not {}", declaration.min_target.name(), target->name()));
  }
  if (target && spec.uses_pdl() && !target->has_pdl()) {
    return no(text("pdl=true needs sm_90 or later, not {}", target->name()));
  }
  return Support::yes();
}

}  // namespace kjit
