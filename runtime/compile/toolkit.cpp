#include "compile/toolkit.hpp"

#include <algorithm>
#include <optional>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"
#include "compile/build_id.hpp"

namespace kjit {
namespace {

#ifdef __aarch64__
constexpr std::string_view kSystemLibraries = "/usr/lib/aarch64-linux-gnu";
#else
constexpr std::string_view kSystemLibraries = "/usr/lib/x86_64-linux-gnu";
#endif

/// Newest first. Probing these names is much cheaper than listing a system's library folder.
constexpr int kNewestMajor = 15;
constexpr int kOldestMajor = 12;

std::optional<NvrtcFile> identify(const Path& path) {
  const std::optional<InputFile> file = InputFile::open(path);
  if (!file) return std::nullopt;
  const std::string build_id = read_build_id(*file);
  return NvrtcFile{path, Digest::of(build_id.empty() ? file->read(0, file->size()) : build_id)};
}

bool is_folder(const Path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

Toolkit::Toolkit(const Config& config)
    : exact_library_(absolute_path(config.nvrtc_library)), loader_dirs_(environment_paths("LD_LIBRARY_PATH")) {
  for (const Path& root : config.cuda_path) preferred_roots_.push_back(absolute_path(root));
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const Path root = environment(variable); !root.empty()) system_roots_.push_back(root);
  }
  // A build with no toolkit links NVIDIA's wheels in here.
  system_roots_.push_back(own_directory().parent_path() / "lib/kjit/cuda");
  system_roots_.emplace_back("/usr/local/cuda");
  system_roots_.emplace_back("/opt/cuda");
  if (const Path root = environment("CONDA_PREFIX"); !root.empty()) system_roots_.push_back(root);
}

NvrtcFile Toolkit::find_nvrtc() const {
  if (!exact_library_.empty()) {
    if (std::optional<NvrtcFile> found = identify(exact_library_)) return std::move(*found);
    fail(ErrorKind::kToolchain, "NVRTC was not found: KJIT_NVRTC_LIBRARY names {}, which is not a file",
         exact_library_);
  }

  std::vector<Path> dirs;
  const auto add_roots = [&](const std::vector<Path>& roots) {
    for (const Path& root : roots) dirs.insert(dirs.end(), {root / "lib64", root / "lib"});
  };
  add_roots(preferred_roots_);
  dirs.insert(dirs.end(), loader_dirs_.begin(), loader_dirs_.end());
  add_roots(system_roots_);
  dirs.insert(dirs.end(), {kSystemLibraries, "/usr/lib64", "/usr/local/lib"});
  std::erase_if(dirs, [](const Path& dir) { return !is_folder(dir); });

  for (const Path& dir : dirs) {
    for (int major = kNewestMajor; major >= kOldestMajor; --major) {
      if (std::optional<NvrtcFile> found = identify(dir / text("libnvrtc.so.{}", major))) return std::move(*found);
    }
  }
  fail(ErrorKind::kToolchain,
       "NVRTC was not found: no libnvrtc.so.{} or later in {}; install a CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc "
       "wheel, "
       "and name the library in KJIT_NVRTC_LIBRARY",
       kOldestMajor, join(dirs, [](const Path& dir) { return dir.string(); }, " or "));
}

std::vector<Path> Toolkit::include_dirs(const Path& nvrtc) const {
  std::vector<Path> roots = preferred_roots_;
  if (!nvrtc.empty()) {
    const Path root = nvrtc.parent_path() == kSystemLibraries ? "/usr" : nvrtc.parent_path().parent_path();
    // CUDA 12's wheels each have a folder of their own.
    if (root.filename() == "cuda_nvrtc") {
      for (const char* wheel : {"cuda_runtime", "cuda_nvcc", "cuda_cccl"}) roots.push_back(root.parent_path() / wheel);
    }
    roots.push_back(root);
  }
  roots.insert(roots.end(), system_roots_.begin(), system_roots_.end());

  std::vector<Path> dirs;
  for (const Path& root : roots) {
    for (const Path& dir : {root / "include", root / "include/cccl"}) {
      if (is_folder(dir) && std::ranges::find(dirs, dir) == dirs.end()) dirs.push_back(dir);
    }
  }
  return dirs;
}

}  // namespace kjit
