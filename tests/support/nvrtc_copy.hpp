#pragma once

#include <fstream>

#include "compile/build_id.hpp"
#include "compile/toolkit.hpp"
#include "support/scratch.hpp"

namespace kjit::testing {

/// Copies this host's libnvrtc into the folder, without its builtins.
inline Path copy_nvrtc_alone(const Config& config, const Path& folder) {
  const Path original = Toolkit(config).find_nvrtc().path;
  std::filesystem::create_directories(folder);
  Path copy = folder / original.filename();
  std::filesystem::copy_file(original, copy);
  std::filesystem::permissions(copy, std::filesystem::perms::owner_all);
  return copy;
}

inline Path copy_nvrtc(const Config& config, const Path& folder) {
  const Path original = std::filesystem::canonical(Toolkit(config).find_nvrtc().path);
  Path copy = copy_nvrtc_alone(config, folder);
  for (const Path& file : std::filesystem::directory_iterator(original.parent_path())) {
    if (file.filename().string().starts_with("libnvrtc-builtins.so")) {
      std::filesystem::create_symlink(file, folder / file.filename());
    }
  }
  return copy;
}

/// Makes a copy pass for another patch release: the same version, with another build-id. Early releases of CUDA 12 have
/// none, and go by their bytes.
inline void make_another_build(const Path& library) {
  const InputFile input = InputFile::open(library).value();
  const std::string id = read_build_id(input);
  const std::size_t position = id.empty() ? input.size() : input.read(0, input.size()).find(id);
  std::fstream file;
  file.exceptions(std::ios::failbit);
  file.open(library, std::ios::in | std::ios::out | std::ios::binary);
  file.seekp(static_cast<std::streamoff>(position));
  file.put(id.empty() ? '\0' : static_cast<char>(~id[0]));
}

}  // namespace kjit::testing
