#include "spec/nvcc_options.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/strings.hpp"

namespace kjit {
namespace {

// These steer the host's compiler, warnings and nvcc's own steps, or allow what NVRTC allows anyway. nvcc's -O and -g
// are for host code alone.
constexpr auto kIgnoredSwitches = std::to_array<std::string_view>({"O0",
                                                                   "O1",
                                                                   "O2",
                                                                   "O3",
                                                                   "g",
                                                                   "debug",
                                                                   "c",
                                                                   "compile",
                                                                   "cubin",
                                                                   "shared",
                                                                   "m64",
                                                                   "v",
                                                                   "verbose",
                                                                   "keep",
                                                                   "save-temps",
                                                                   "src-in-ptx",
                                                                   "source-in-ptx",
                                                                   "expt-relaxed-constexpr",
                                                                   "expt-extended-lambda",
                                                                   "extended-lambda",
                                                                   "res-usage",
                                                                   "resource-usage",
                                                                   "allow-unsupported-compiler",
                                                                   "forward-unknown-to-host-compiler",
                                                                   "use-local-env",
                                                                   "Wall",
                                                                   "Wextra",
                                                                   "Wreorder",
                                                                   "Wno-deprecated-gpu-targets",
                                                                   "Wno-deprecated-declarations",
                                                                   "lcuda",
                                                                   "lcudart"});
constexpr auto kIgnoredWithValue = std::to_array<std::string_view>({"O",
                                                                    "optimize",
                                                                    "Xcompiler",
                                                                    "compiler-options",
                                                                    "Xlinker",
                                                                    "linker-options",
                                                                    "Xnvlink",
                                                                    "Xfatbin",
                                                                    "Xcudafe",
                                                                    "ccbin",
                                                                    "compiler-bindir",
                                                                    "cudart",
                                                                    "default-stream",
                                                                    "keep-dir",
                                                                    "t",
                                                                    "threads",
                                                                    "x",
                                                                    "compress-mode",
                                                                    "ftemplate-backtrace-limit",
                                                                    "static-global-template-stub"});

constexpr std::string_view kBeforeValue = "= \t";

}  // namespace

NvrtcOptions translate_options(std::span<const std::string> options) {
  NvrtcOptions translated;
  for (std::size_t index = 0; index < options.size(); ++index) {
    const std::string_view option = trim(options[index]);
    const std::size_t dashes = std::min(option.find_first_not_of('-'), option.size());
    const std::size_t end = std::min(option.find_first_of(kBeforeValue), option.size());
    const std::string_view name = dashes > 0 ? option.substr(dashes, end - dashes) : "";
    // A value follows an equals sign or a space, or is the next option.
    const auto take_value = [&] {
      if (end < option.size()) return trim(option.substr(end + 1));
      return index + 1 < options.size() ? trim(options[++index]) : "";
    };

    // In "-O3 --use_fast_math" the second must not be dropped with the first. NVRTC names such a string as unknown.
    const bool is_alone = end == option.size();
    const bool has_one_value =
        is_alone || trim(option.substr(end + 1)).find_first_of(kSpaces) == std::string_view::npos;

    if (name == "std") {
      translated.language = std::string("-std=").append(take_value());
    } else if (name == "Xptxas" || name == "ptxas-options") {
      for (const std::string_view one : split(take_value(), ", \t")) {
        translated.others.push_back(std::string(option.substr(0, end)).append("=").append(one));
      }
    } else if (has_one_value && std::ranges::count(kIgnoredWithValue, name) > 0) {
      take_value();
    } else if (!is_alone || std::ranges::count(kIgnoredSwitches, name) == 0) {
      translated.others.push_back(options[index]);
    }
  }
  return translated;
}

}  // namespace kjit
