#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kjit/error.hpp"
#include "kjit/export.h"
#include "kjit/param.hpp"
#include "kjit/target.hpp"

namespace kjit {

class KJIT_API Spec;
class KJIT_API Template;

/// A rule across parameters. In the sentence, `{name}` becomes `name=value`.
struct Rule {
  std::string sentence;  ///< Such as "{rope_dim} exceeds {head_dim}".
  std::function<bool(const Spec&)> refuses;
  std::string condition{};  ///< In place of `refuses`, an expression that must hold: "{rope_dim} <= {head_dim}".

  /// Reads "CONDITION" or "CONDITION: SENTENCE".
  KJIT_API static Rule declared(std::string_view text);
};

/// Whose type a dtype that C++ lacks stands for: kjit::Bf16 is the prelude's, and __nv_bfloat16 the toolkit's.
enum class DTypeSpelling : std::uint8_t {
  kByIncludes,  ///< The toolkit's if the template includes the header for it, however indirectly.
  kPrelude,
  kToolkit,
};

/// Reads "auto", "prelude" or "toolkit".
KJIT_API DTypeSpelling parse_dtype_spelling(std::string_view word);

/// Everything that kjit knows about a kernel template. `{name}` in an entry, define or option is a parameter's value.
struct Declaration {
  std::string name{};
  std::filesystem::path file{};        ///< The template's file, or
  std::string source{};                ///< its text.
  std::vector<std::string> entries{};  ///< The __global__ functions, as C++: "scale_rows<{width}, {dtype}>".
  std::vector<Param> params{};
  std::vector<Rule> rules{};
  std::vector<std::string> defines{};  ///< "NAME" or "NAME=value".
  std::vector<std::filesystem::path> include_dirs{};
  std::vector<std::string> options{};  ///< For NVRTC, such as "--use_fast_math".
  Target min_target{};
  bool arch_specific = false;         ///< Compile for sm_90a rather than sm_90, and likewise for later chips.
  std::string summary{};              ///< One line for `kjit list`.
  std::vector<std::string> common{};  ///< What a bare `kjit prewarm` builds, each like "width=64,128 dtype=bf16".
  /// Compile for sm_100f rather than sm_100, and likewise for later families. Older chips follow `arch_specific`.
  bool family_specific = false;
  DTypeSpelling dtypes = DTypeSpelling::kByIncludes;
  std::vector<std::string> tuned_by{};  ///< The sizes of a call that choose among the tunable parameters' candidates.
  /// The parts of struct arguments whose layout the compiler must report, each after the one that holds it: "0",
  /// "0.shape", "0.shape[1]". A typed op sets this in its own copy of a template.
  std::vector<std::string> fields{};
};

/// A template with a value for each parameter. It is cheap to copy, and borrows its template.
class KJIT_API Spec {
 public:
  static constexpr std::size_t kMaxParams = 32;

  const Declaration& declaration() const { return *declaration_; }
  /// Never shared by two templates of one process, even after one is destroyed.
  std::uint64_t template_id() const { return template_id_; }

  /// In the order of the declaration's parameters, as `Param::encode` gives them.
  std::span<const std::int64_t> values() const { return {values_.data(), declaration_->params.size()}; }
  std::int64_t operator[](std::string_view param) const;
  DType dtype(std::string_view param) const { return static_cast<DType>((*this)[param]); }

  /// The same with one of `values` changed.
  Spec with(std::size_t index, std::int64_t value) const;

  /// The same with `pdl` decided: off if not `allow_pdl`, else as given, else whatever the target can do.
  Spec resolved(Target target, bool allow_pdl = true) const;
  bool uses_pdl() const;

  /// In the command line's syntax, without the values that equal their defaults: "store_cache row_bytes=2048".
  /// Given a target, `pdl` is left out where that target would choose the same.
  std::string text(std::optional<Target> target = {}) const;

 private:
  friend class Template;
  friend class OwnedSpec;

  // NOLINTNEXTLINE(*-member-init): a hit writes, and reads, only as many values as there are parameters.
  Spec(const Declaration& declaration, std::uint64_t id) : declaration_(&declaration), template_id_(id) {}

  const Declaration* declaration_;
  std::uint64_t template_id_;
  std::array<std::int64_t, kMaxParams> values_;
};

/// A validated declaration. Copies share it, and it must outlive its specs: `Runtime::add` sees to that.
class KJIT_API Template {
 public:
  /// The most specs that one call of `expand` gives.
  static constexpr std::size_t kMaxExpansion = 65536;
  /// The most sizes in `tuned_by`.
  static constexpr std::size_t kMaxTunedBy = 4;

  /// Relative paths are taken from the working directory now. The files are read at each build.
  explicit Template(Declaration declaration);

  const Declaration& declaration() const { return *declaration_; }
  const std::string& name() const { return declaration_->name; }
  /// That of its specs.
  std::uint64_t id() const { return id_; }

  /// Values in the parameters' order; those with defaults may be left off the end. Allocates nothing.
  Spec bind(std::span<const Value> values) const;

  template <class... Values>
  Spec operator()(const Values&... values) const& {
    return bind(std::array<Value, sizeof...(Values)>{Value(values)...});
  }
  template <class... Values>
  Spec operator()(const Values&...) const&& = delete;

  /// The inverse of `Spec::values`.
  Spec bind_encoded(std::span<const std::int64_t> values) const;

  /// Reads "name=value name=value".
  Spec parse(std::string_view assignments) const;
  /// The same where a value may be a comma list. Gives every combination.
  std::vector<Spec> expand(std::string_view assignments) const;

 private:
  friend Template builtin_template(Declaration declaration);

  std::shared_ptr<const Declaration> declaration_;
  std::uint64_t id_;
};

/// Applies the parameters' limits, the rules and, if given, what the target allows. Touches no file and no GPU.
KJIT_API Support check(const Spec& spec, std::optional<Target> target = {});

}  // namespace kjit
