#pragma once

// Gathers every file that a compile can read, so that the key covers them all and NVRTC needs no file system.
//
// Includes are found without preprocessing, in most dead #if branches too: a spare file costs only a needless rebuild,
// and a missing one is NVRTC's to report. Each file gets one name, relative to the folder that it was found through,
// and each directive is rewritten to that name. So no absolute path enters the key, two headers called "detail.h" stay
// apart, and `#pragma once` holds for a file that is reached by two routes.

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.hpp"
#include "kjit/template.hpp"
#include "spec/directives.hpp"
#include "spec/file_view.hpp"
#include "spec/header_macros.hpp"

namespace kjit {

/// The name of the translation unit that kjit writes, which no other file gets.
inline constexpr std::string_view kUnitName = "kjit-unit.cu";

struct Source {
  std::string name;
  std::string text;  ///< With its includes rewritten. A remembered survey has none for a file on disk.
  Digest digest{};   ///< Of that text.
  // These tell where it came from, and are no part of the key.
  Digest file_digest{};    ///< Of the file as it is. Zero for a name that only leads to another source.
  std::string path{};      ///< With no link in it. Empty for text held in memory.
  bool is_kernel = false;  ///< One of kjit's own, embedded or overridden.
  Path include_dir{};      ///< The folder of the search path that led to it, if any did. It is not remembered.
};

/// What following a template's includes found.
struct Survey {
  std::vector<Source> sources;
  std::uint64_t bytes = 0;   ///< Of their texts.
  std::size_t included = 0;  ///< The sources after these came from standard headers, comments, or `include`.
  std::vector<std::string> macros;
  std::string preamble;
  bool includes_standard_header = false;

  /// Whether its headers are worth remembering and precompiling. cuda_fp16.h and cuda_bf16.h together are not.
  bool is_heavy() const { return bytes >= std::uint64_t{1} << 20U; }
};

struct SearchPath {
  std::vector<Path> kernel_dirs;   ///< Stand in front of the embedded kernels, file by file.
  std::vector<Path> toolkit_dirs;  ///< Searched after a template's own.
};

class SourceSet {
 public:
  /// Reads the template and all that it includes. The first two arguments must outlive the set. `when_heavy` is
  /// called as soon as the sources prove heavy, and may throw to spare reading the rest.
  SourceSet(const Declaration& declaration, const SearchPath& search, std::function<void()> when_heavy = nullptr);
  /// Reads nothing, but takes up what such a set found earlier.
  SourceSet(const Declaration& declaration, const SearchPath& search, Survey remembered);

  const Survey& survey() const { return survey_; }
  bool is_remembered() const { return is_remembered_; }
  /// On which the survey rests.
  std::optional<Evidence> evidence() const { return view_.evidence(); }

  /// The digest of the file that this host has under a source's name, whether or not an include leads to it.
  std::optional<Digest> find_digest(std::string_view name);

  /// Adds what `#include <name>` finds, if it isn't there yet.
  void include(std::string_view name);

  /// Whether an #include leads from the template to the file of this name, other than through a standard header.
  bool contains(std::string_view name) const;

  /// Whether the template's own files include a standard header, and so know int64_t as `long long`.
  bool includes_standard_header() const { return survey_.includes_standard_header; }

  /// The lines that must come before the template, for what nvcc would have declared unasked.
  const std::string& preamble() const { return survey_.preamble; }

  /// What the files define, in any branch.
  const std::vector<std::string>& macros() const { return survey_.macros; }

  /// The template comes first.
  std::span<const Source> files() const { return survey_.sources; }
  std::vector<Source> take();

 private:
  /// A file that an include leads to.
  struct Found {
    std::string name;
    Path path;  ///< Empty for text held in memory.
    std::string_view text{};
    bool is_kernel = false;  ///< One of kjit's own, embedded or overridden.
    Path include_dir{};
    bool is_standard = false;  ///< Stands for a header of the standard library.
    bool is_alias = false;     ///< Only includes another file of the set.
    std::string real_path{};
  };

  Found find_template() const;
  std::optional<Found> find_kernel(const Path& name) const;
  std::optional<Found> find_standard(const StandardHeader& header) const;
  std::optional<Found> find(const Mention& mention, const Found* includer) const;
  std::optional<Found> find_along(const std::vector<Path>& dirs, const Path& name) const;
  std::optional<Found> find_in_libraries(const Mention& mention, const Found* includer) const;
  bool is_toolkits(const Found& file) const;
  std::string add(Found found);
  void recall_names();
  void read_pending();
  std::string rewrite_includes(std::string_view text, const Found& file);
  void read_definitions();
  bool add_computed();
  bool add_expansion(const Mention& mention, const Found& includer);
  void add_standard_headers();
  void add_named_in_comments();

  const Declaration* declaration_;
  const SearchPath* search_;
  std::function<void()> when_heavy_;
  std::deque<Found> files_;
  std::vector<Found> postponed_;  ///< Standard headers, which join `files_` once the template's own are all there.
  Survey survey_;                 ///< Its sources are those of `files_` that have been read.
  bool is_remembered_ = false;
  mutable FileView view_;
  std::map<std::string, std::string> name_by_identity_;
  std::set<std::string, std::less<>> names_{std::string(kUnitName)};
  std::vector<std::pair<ComputedInclude, const Found*>> computed_;  ///< Each with the file that it is in.
  HeaderMacros header_macros_;
  std::deque<std::string> alias_texts_;
  ImplicitHeaders implicit_used_;
  ImplicitHeaders implicit_declared_;
};

}  // namespace kjit
