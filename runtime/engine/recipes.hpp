#pragma once

// Makes recipes, without reading a heavy template's headers each time. Its survey is remembered, in the process and on
// the cache's shelf, with the evidence that it rests on. A remembered survey only ever finds an entry or a precompiled
// header: what goes to the compiler is read afresh, and filed under the digests of what was read.
//
// A survey's file, format 1, in the encoding of base/wire.hpp: "kjitsurv", the format, the kernel's boot id, the
// Evidence, the Survey, and the XXH3-128 of all that. Its name is a digest of the template, the search path and kjit's
// own build, so no release reads another's.

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.hpp"
#include "cache/disk_cache.hpp"
#include "spec/recipe.hpp"

namespace kjit {

class RemoteBuild;

class Recipes {
 public:
  Recipes(const Config& config, const DiskCache& cache, const Log& log);

  /// It may be only an outline. The server is asked only for a heavy template's survey, and only if this host has none.
  Recipe make(const Spec& spec, Target target, const SearchPath& search, RemoteBuild* remote = nullptr) const;
  /// It has its texts.
  Recipe make_whole(const Spec& spec, Target target, const SearchPath& search) const;

  SourceSet sources_of(const Spec& spec, const SearchPath& search, RemoteBuild* remote = nullptr) const;
  /// Gives the server this host's survey, if it has one.
  void share(const Spec& spec, const SearchPath& search, RemoteBuild& remote) const;
  const LineTables& line_tables() const { return lines_; }

 private:
  SourceSet read(const Declaration& declaration, const SearchPath& search, RemoteBuild* remote = nullptr) const;
  std::optional<Survey> recall(const Digest& name) const;
  std::optional<Survey> fetch(const Digest& name, RemoteBuild& remote) const;
  bool any_copy(const Digest& name, const std::function<bool(std::string_view)>& suits) const;
  void save(const Digest& name, const std::string& bytes) const;
  Recipe finish(const Spec& spec, Target target, SourceSet sources) const;

  const DiskCache* cache_;
  const Log* log_;
  LineTables lines_;
  mutable std::atomic_flag warned_of_copies_;
};

}  // namespace kjit
