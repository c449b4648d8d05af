#pragma once

#include <memory>
#include <vector>

#include "kjit/typed_op.hpp"
#include "python/interpreter.hpp"

namespace kjit::python {

std::vector<PyMethodDef> typed_op_methods();

/// A call of the op in a capsule from `add_op`, with a tuple of its arguments. The result keeps alive the outputs that
/// it had to allocate, so drop it with the GIL held.
std::shared_ptr<const Example> to_example(PyObject* op, PyObject* args);

}  // namespace kjit::python
