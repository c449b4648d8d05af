#include "cli/selection.hpp"

#include <algorithm>
#include <sstream>

#include "kjit/ops/registry.hpp"

namespace kjit::cli {
namespace {

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += word + " ";
  return text;
}

void add_once(std::vector<Target>& targets, Target target) {
  if (std::ranges::find(targets, target) == targets.end()) targets.push_back(target);
}

}  // namespace

std::vector<const Template*> templates_named(const std::string& kernel) {
  if (!kernel.empty()) return {&ops::builtin(kernel)};
  return {ops::builtins().begin(), ops::builtins().end()};
}

Spec one_spec(const Selection& selection) {
  return ops::builtin(selection.kernel).parse(joined(selection.assignments));
}

std::vector<Spec> all_specs(const Selection& selection) {
  if (!selection.assignments.empty()) return ops::builtin(selection.kernel).expand(joined(selection.assignments));
  std::vector<Spec> specs;
  for (const Template* kernel : templates_named(selection.kernel)) {
    const std::vector<std::string>& common = kernel->declaration().common;
    if (common.empty() && !selection.kernel.empty()) return kernel->expand("");
    for (const std::string& assignments : common) {
      const std::vector<Spec> expanded = kernel->expand(assignments);
      specs.insert(specs.end(), expanded.begin(), expanded.end());
    }
  }
  return specs;
}

std::optional<Target> one_target(const Selection& selection) {
  const std::vector<Target> targets = all_targets(selection);
  if (targets.size() > 1) throw Error(ErrorKind::kInvalidArgument, "--arch takes one architecture here, not a list");
  return targets.empty() ? std::nullopt : std::optional(targets.front());
}

std::vector<Target> all_targets(const Selection& selection) {
  std::vector<Target> targets;
  for (const std::string& list : selection.archs) {
    std::istringstream words(list + ",");  // So that an empty word, wherever it is, reaches the parser and is refused.
    for (std::string word; std::getline(words, word, ',');) add_once(targets, Target::parse(word));
  }
  return targets;
}

std::vector<Target> local_targets(Runtime& runtime) {
  std::vector<Target> targets;
  try {
    for (const Gpu& gpu : runtime.gpus()) add_once(targets, gpu.target);
  } catch (const Error& error) {
    throw Error(error.kind(), std::string("there is no GPU to take the architecture from, so name one, such as "
                                          "--arch sm_90: ") +
                                  error.what());
  }
  return targets;
}

}  // namespace kjit::cli
