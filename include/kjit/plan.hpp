#pragma once

// What to prewarm or preload, from a model's config or from a manifest. See docs/prewarming.md.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "kjit/export.h"
#include "kjit/template.hpp"

namespace kjit {

/// Distinct specs, each with where it came from. It owns the templates that a manifest declares, so keep it, or a copy,
/// for as long as its specs are in use.
class KJIT_API Plan {
 public:
  /// The most specs in a plan.
  static constexpr std::size_t kMaxSpecs = Template::kMaxExpansion;

  /// For `Runtime::prewarm` and `Runtime::preload`.
  const std::vector<Spec>& specs() const { return specs_; }
  /// One for each spec: the config's fields, or the manifest's line.
  const std::vector<std::string>& origins() const { return origins_; }
  /// What was left out or may be missing, and why.
  const std::vector<std::string>& notes() const { return notes_; }

  /// A spec that is there already keeps its first origin.
  void add(const Spec& spec, std::string origin = {});
  void add(const Plan& other);
  void note(std::string sentence) { notes_.push_back(std::move(sentence)); }
  /// Keeps a template alive with the plan.
  void keep(Template owned) { templates_.push_back(std::move(owned)); }

 private:
  std::vector<Spec> specs_;
  std::vector<std::string> origins_;
  std::vector<std::string> notes_;
  std::vector<Template> templates_;
  std::set<std::pair<std::uint64_t, std::vector<std::int64_t>>> seen_;
};

/// How a model is served, and what its config lacks or has wrong. Each field is the `kjit prewarm` flag of that name.
struct ModelOptions {
  std::int64_t tp = 1;                      ///< The attention's tensor-parallel size.
  std::optional<DType> dtype{};             ///< Of the activations.
  std::optional<DType> kv_dtype{};          ///< Defaults to `dtype`, and also fp8 if the checkpoint asks.
  std::optional<std::int64_t> head_dim{};   ///< Of q and k.
  std::optional<std::int64_t> kv_heads{};   ///< Over all ranks.
  std::optional<std::int64_t> rope_dim{};   ///< How much of a head is rotated.
  std::optional<std::int64_t> index_dim{};  ///< Of sparse attention's index head.
  std::optional<std::string> norm{};        ///< The QK norm: "rms", "gemma" or "none".
  std::optional<bool> neox{};               ///< False if RoPE pairs neighbouring elements.
};

/// The built-in specs that serving a model can ask for. Takes a Hugging Face config.json, or a model's folder.
KJIT_API Plan plan_model(const std::filesystem::path& config, const ModelOptions& options = {});

/// The specs that a manifest lists, whether `Config::record` wrote it or a person did.
KJIT_API Plan plan_manifest(const std::filesystem::path& manifest);

}  // namespace kjit
