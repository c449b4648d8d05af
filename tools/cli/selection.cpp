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

void add_all(Plan& plan, const Template& kernel, const std::string& assignments) {
  for (const Spec& spec : kernel.expand(assignments)) plan.add(spec);
}

Declaration declaration_of(const std::string& name, const TemplateFlags& flags) {
  if (name.empty()) throw Error(ErrorKind::kInvalidArgument, "a template's flags need its name: KERNEL --file F ...");
  Declaration declaration{.name = name,
                          .file = flags.file,
                          .source = flags.source,
                          .entries = flags.entries,
                          .defines = flags.defines,
                          .include_dirs = {flags.include_dirs.begin(), flags.include_dirs.end()},
                          .options = flags.options,
                          .min_target = flags.min_arch.empty() ? Target() : Target::parse(flags.min_arch),
                          .arch_specific = flags.arch_specific,
                          .family_specific = flags.family_specific,
                          .dtypes = parse_dtype_spelling(flags.dtypes),
                          .tuned_by = flags.tuned_by,
                          .fields = flags.fields};
  for (const std::string& rule : flags.rules) declaration.rules.push_back(Rule::declared(rule));
  for (const std::string& param : flags.params) declaration.params.push_back(Param::declared(param));
  return declaration;
}

}  // namespace

std::vector<const Template*> templates_named(const std::string& kernel) {
  if (!kernel.empty()) return {&ops::builtin(kernel)};
  return {ops::builtins().begin(), ops::builtins().end()};
}

Template template_of(const Selection& selection) {
  if (selection.declared == TemplateFlags()) return ops::builtin(selection.kernel);
  return Template(declaration_of(selection.kernel, selection.declared));
}

Spec one_spec(const Template& kernel, const Selection& selection) {
  return kernel.parse(joined(selection.assignments));
}

Plan plan_of(const Selection& selection) {
  Plan plan;
  if (selection.declared != TemplateFlags()) {
    const Template kernel = template_of(selection);
    plan.keep(kernel);
    add_all(plan, kernel, joined(selection.assignments));
  } else if (!selection.assignments.empty()) {
    add_all(plan, ops::builtin(selection.kernel), joined(selection.assignments));
  } else if (!selection.kernel.empty() || selection.empty()) {
    for (const Template* kernel : templates_named(selection.kernel)) {
      const std::vector<std::string>& common = kernel->declaration().common;
      if (common.empty() && !selection.kernel.empty()) add_all(plan, *kernel, "");
      for (const std::string& assignments : common) add_all(plan, *kernel, assignments);
    }
  }
  for (const std::string& manifest : selection.manifests) plan.add(plan_manifest(manifest));
  for (const std::string& model : selection.models) plan.add(plan_model(model, selection.serving));
  return plan;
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
