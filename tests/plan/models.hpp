#pragma once

// Plans from configs written in a test. Each op's specs are looked at apart, so that a new op changes no answer.

#include "kjit/kjit.hpp"
#include "plan/plans.hpp"
#include "support/fixture.hpp"

namespace kjit::testing::models {

inline Plan plan_of_file(const std::string& bytes, const ModelOptions& options = {}) {
  const TempDir dir;
  return plan_model(write_file(dir / "config.json", bytes), options);
}

/// Takes an object's members, with ' for ".
inline std::string as_json(const std::string& members) { return "{" + replaced(members, "'", "\"") + "}"; }

inline Plan plan_of(const std::string& members, const ModelOptions& options = {}) {
  return plan_of_file(as_json(members), options);
}

inline Texts stores(const std::string& members, const ModelOptions& options = {}) {
  return texts_of(plan_of(members, options), "store_cache");
}

/// Those in kjit's own arithmetic. One test covers what the SGLang plugin adds to them.
inline Texts prologues_of(const Plan& plan) {
  Texts texts = texts_of(plan, "qknorm_rope_store");
  std::erase_if(texts, [](const std::string& text) { return text.ends_with("arithmetic=sglang"); });
  return texts;
}

inline Texts prologues(const std::string& members, const ModelOptions& options = {}) {
  return prologues_of(plan_of(members, options));
}

inline std::string refusal(const std::string& members, const ModelOptions& options = {}) {
  return rejection([&] { plan_of(members, options); });
}

inline Texts row(int bytes) { return {"store_cache row_bytes=" + std::to_string(bytes)}; }
inline Texts prologue(const std::string& values) { return {"qknorm_rope_store " + values}; }

/// Two KV heads of 64 in bf16.
inline std::string small(const std::string& architecture, const std::string& more = "") {
  return "'architectures': ['" + architecture + "'], 'head_dim': 64, 'num_key_value_heads': 2, 'dtype': 'bfloat16'" +
         (more.empty() ? "" : ", " + more);
}

inline std::string llama(const std::string& more = "") { return small("LlamaForCausalLM", more); }

/// That of a kernel's first spec.
inline std::string origin_of(const Plan& plan, const std::string& kernel) {
  for (std::size_t index = 0; index < plan.specs().size(); ++index) {
    if (plan.specs()[index].declaration().name == kernel) return plan.origins()[index];
  }
  return "";
}

inline std::string notes_of(const Plan& plan) {
  std::string lines;
  for (const std::string& note : plan.notes()) lines += note + "\n";
  return lines;
}

}  // namespace kjit::testing::models
