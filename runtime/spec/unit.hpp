#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spec/sources.hpp"

namespace kjit {

/// Spells a spec's values as C++.
class Speller {
 public:
  Speller(const Spec& spec, const SourceSet& sources) : spec_(&spec), sources_(&sources) {}

  std::string fill(std::string_view pattern);
  std::string fill_option(std::string_view pattern);

  /// Those that define the types spelled so far, and that the template may not include itself.
  std::span<const std::string_view> headers() const { return headers_; }

 private:
  std::string spell(std::size_t index);
  std::string_view spell(DType dtype);

  const Spec* spec_;
  const SourceSet* sources_;
  std::vector<std::string_view> headers_;
};

/// The translation unit: the template, with kjit's own code around it, out of reach of the template's macros. The
/// headers come first, and are added to the sources. The options gain a -U for each of their macros that the unit must
/// define later instead. `fields` is the declaration's.
std::string write_unit(SourceSet& sources, std::vector<std::string>& options, std::span<const std::string_view> headers,
                       std::span<const std::string> fields);

}  // namespace kjit
