#pragma once

// The functions of kjit._native. Their signatures are in kjit/_native.pyi.

#include <vector>

#include "python/interpreter.hpp"

namespace kjit::python {

/// Adds the built-in ops and their can-use queries.
void add_ops(PyObject* module);
/// Declaring, specializing, building and loading templates.
std::vector<PyMethodDef> template_methods();
/// Launching a user's kernel, and what goes with that.
std::vector<PyMethodDef> launch_methods();
/// Looking at a build, and reloading.
std::vector<PyMethodDef> author_methods();
std::vector<PyMethodDef> tuning_methods();

/// The Spec in a capsule from `specialize`.
const Spec& to_spec(PyObject* capsule);
Ref to_capsule(const Spec& spec);
const Template& to_template(PyObject* capsule);
/// For a template that lives as long as the process.
Ref to_capsule(const Template& kept);

}  // namespace kjit::python
