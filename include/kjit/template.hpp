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
};

/// Everything that kjit knows about a kernel template. `{name}` in an entry or a define is that parameter's value.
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
};

/// A template with a value for each parameter. It is cheap to copy, and borrows its template.
class KJIT_API Spec {
 public:
  static constexpr std::size_t kMaxParams = 12;

  const Declaration& declaration() const { return *declaration_; }
  /// Never shared by two templates of one process, even after one is destroyed.
  std::uint64_t template_id() const { return template_id_; }

  /// In the order of the declaration's parameters, as `Param::encode` gives them.
  std::span<const std::int64_t> values() const { return {values_.data(), declaration_->params.size()}; }
  std::int64_t operator[](std::string_view param) const;
  DType dtype(std::string_view param) const { return static_cast<DType>((*this)[param]); }

  /// The same with `pdl` decided: off if not `allow_pdl`, else as given, else whatever the target can do.
  Spec resolved(Target target, bool allow_pdl = true) const;
  bool uses_pdl() const;

  /// In the command line's syntax, without the values that equal their defaults: "store_cache row_bytes=2048".
  /// Given a target, `pdl` is left out where that target would choose the same.
  std::string text(std::optional<Target> target = {}) const;

 private:
  friend class Template;
  friend class OwnedSpec;

  Spec(const Declaration& declaration, std::uint64_t id) : declaration_(&declaration), template_id_(id) {}

  const Declaration* declaration_;
  std::uint64_t template_id_;
  std::array<std::int64_t, kMaxParams> values_{};
};

/// A validated declaration. Copies share it, and it must outlive its specs: `Runtime::add` sees to that.
class KJIT_API Template {
 public:
  /// The most specs that one call of `expand` gives.
  static constexpr std::size_t kMaxExpansion = 65536;

  /// Relative paths are taken from the working directory now. The files are read at each build.
  explicit Template(Declaration declaration);

  const Declaration& declaration() const { return *declaration_; }
  const std::string& name() const { return declaration_->name; }

  /// Values in the parameters' order; those with defaults may be left off the end. Allocates nothing.
  Spec bind(std::span<const Value> values) const;

  template <class... Values>
  Spec operator()(const Values&... values) const& {
    return bind(std::array<Value, sizeof...(Values)>{Value(values)...});
  }
  template <class... Values>
  Spec operator()(const Values&...) const&& = delete;

  /// Reads "name=value name=value".
  Spec parse(std::string_view assignments) const;
  /// The same where a value may be a comma list. Gives every combination.
  std::vector<Spec> expand(std::string_view assignments) const;

 private:
  std::shared_ptr<const Declaration> declaration_;
  std::uint64_t id_;
};

/// Applies the parameters' limits, the rules and, if given, what the target allows. Touches no file and no GPU.
KJIT_API Support check(const Spec& spec, std::optional<Target> target = {});

}  // namespace kjit
