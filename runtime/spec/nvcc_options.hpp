#pragma once

#include <span>
#include <string>
#include <vector>

namespace kjit {

/// A template's options as NVRTC takes them. Those of nvcc that can't change device code are dropped, and so stay out
/// of the key. What is unknown is left for NVRTC to judge.
struct NvrtcOptions {
  std::string language = "-std=c++20";
  std::vector<std::string> others;
};

NvrtcOptions translate_options(std::span<const std::string> options);

}  // namespace kjit
