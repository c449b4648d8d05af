#pragma once

// Makes recipes, without reading a heavy template's headers each time. Its survey is remembered, in the process and on
// the cache's shelf, with the evidence that it rests on. A remembered survey only ever finds an entry or a precompiled
// header: what goes to the compiler is read afresh, and filed under the digests of what was read.
//
// A survey's file, format 1, in the encoding of base/wire.hpp: "kjitsurv", the format, the kernel's boot id, the
// Evidence, the Survey, and the XXH3-128 of all that. Its name is a digest of the template, the search path and kjit's
// own build, so no release reads another's.

#include <atomic>
#include <optional>
#include <string>

#include "base/log.hpp"
#include "cache/disk_cache.hpp"
#include "spec/recipe.hpp"

namespace kjit {

class Recipes {
 public:
  Recipes(const Config& config, const DiskCache& cache, const Log& log);

  /// It may be only an outline.
  Recipe make(const Spec& spec, Target target, const SearchPath& search) const;
  /// It has its texts.
  Recipe make_whole(const Spec& spec, Target target, const SearchPath& search) const;

  SourceSet sources_of(const Spec& spec, const SearchPath& search) const;
  const LineTables& line_tables() const { return lines_; }

 private:
  SourceSet read(const Declaration& declaration, const SearchPath& search) const;
  std::optional<Survey> recall(const Digest& name) const;
  void save(const Digest& name, const std::string& bytes) const;
  Recipe finish(const Spec& spec, Target target, SourceSet sources) const;

  const DiskCache* cache_;
  const Log* log_;
  LineTables lines_;
  mutable std::atomic_flag warned_of_copies_;
};

}  // namespace kjit
