#pragma once

// `plan_model` and `plan_manifest`, given the file's bytes.

#include <string_view>

#include "base/files.hpp"
#include "kjit/plan.hpp"

namespace kjit {

Plan read_model(std::string_view bytes, const Path& file, const ModelOptions& options);
Plan read_manifest(std::string_view bytes, const Path& file);

}  // namespace kjit
