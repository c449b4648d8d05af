#pragma once

// `plan_model` and `plan_manifest`, given the file's bytes.

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "kjit/plan.hpp"

namespace kjit {

/// The field of an hf_quant_config.json that asks for an fp8 cache, which `read_model` takes as `fp8_request`.
std::optional<std::string> read_quantization(std::string_view bytes, const Path& file);
Plan read_model(std::string_view bytes, const Path& file, const ModelOptions& options,
                const std::optional<std::string>& fp8_request = {});
Plan read_manifest(std::string_view bytes, const Path& file);

}  // namespace kjit
