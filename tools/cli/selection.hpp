#pragma once

// From the words on the command line to templates, specs and targets.

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "kjit/runtime.hpp"

namespace kjit::cli {

/// The built-in of that name, or all of them for no name.
std::vector<const Template*> templates_named(const std::string& kernel);

/// The template that the flags declare, or else the built-in of that name.
Template template_of(const Selection& selection);
Spec one_spec(const Template& kernel, const Selection& selection);

/// The kernel's, the manifests' and the models' specs together. A kernel gives every combination of its comma lists, or
/// with no assignments its common set. An empty selection gives the common set of all kernels.
Plan plan_of(const Selection& selection);

std::optional<Target> one_target(const Selection& selection);
std::vector<Target> all_targets(const Selection& selection);

/// What --arch defaults to. Throws, naming that option, if there is no GPU.
std::vector<Target> local_targets(Runtime& runtime);

}  // namespace kjit::cli
