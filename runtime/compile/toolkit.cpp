#include "compile/toolkit.hpp"

#include <glob.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"
#include "compile/build_id.hpp"

namespace kjit {
namespace {

#ifdef __aarch64__
constexpr std::string_view kSystemLibraries = "/usr/lib/aarch64-linux-gnu";
constexpr std::string_view kTargetFolder = "targets/sbsa-linux";
#else
constexpr std::string_view kSystemLibraries = "/usr/lib/x86_64-linux-gnu";
constexpr std::string_view kTargetFolder = "targets/x86_64-linux";
#endif

constexpr std::string_view kLibraryStem = "libnvrtc.so.";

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

using FolderId = std::pair<dev_t, ino_t>;

/// Drops what is no folder, and each further route to one.
void keep_distinct_folders(std::vector<Path>& paths, std::set<FolderId>& seen) {
  std::erase_if(paths, [&](const Path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
           !seen.emplace(status.st_dev, status.st_ino).second;
  });
}

void keep_distinct_folders(std::vector<Path>& paths) {
  std::set<FolderId> seen;
  keep_distinct_folders(paths, seen);
}

/// Conda keeps the toolkit under targets/, and links only its libraries into the prefix.
std::array<Path, 3> library_dirs_of(const Path& root) {
  return {root / "lib64", root / "lib", root / kTargetFolder / "lib"};
}

struct Installed {
  Path path;
  int major = 0;
};

/// Those that are older than all which are listed already: no other can be the first that a driver loads.
void add_libraries_in(const Path& dir, std::vector<Installed>& libraries) {
  for (int major = libraries.empty() ? kNewestMajor : libraries.back().major - 1; major >= kOldestMajor; --major) {
    std::string path = dir.native() + '/' + std::string(kLibraryStem) + std::to_string(major);
    if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      libraries.push_back({std::move(path), major});
    }
  }
}

bool has_only_another_nvrtc(const Path& root, int major) {
  bool has_another = false;
  for (const Path& dir : library_dirs_of(root)) {
    std::vector<Installed> libraries;
    if (is_folder(dir)) add_libraries_in(dir, libraries);
    if (std::ranges::count(libraries, major, &Installed::major) > 0) return false;
    has_another = has_another || !libraries.empty();
  }
  return has_another;
}

/// /usr/local/cuda is a link to one of these. Newest first.
std::vector<Path> versioned_roots() {
  std::set<std::pair<std::vector<std::int64_t>, Path>, std::greater<>> found;
  glob_t matches{};
  glob("/usr/local/cuda-*", GLOB_NOSORT, nullptr, &matches);  // NOLINT(concurrency-mt-unsafe): only with GLOB_TILDE.
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&matches, &globfree);
  for (const std::string_view root : std::span(matches.gl_pathv, matches.gl_pathc)) {
    std::vector<std::int64_t> version;
    for (const std::string_view part : split(root, "-.")) version.push_back(parse_integer(part).value_or(0));
    found.emplace(std::move(version), root);
  }
  std::vector<Path> roots;
  roots.reserve(found.size());
  for (const auto& [version, root] : found) roots.push_back(root);
  return roots;
}

void add_roots_beside(const Path& nvrtc, std::vector<Path>& roots) {
  const Path root = nvrtc.parent_path() == kSystemLibraries ? "/usr" : nvrtc.parent_path().parent_path();
  // CUDA 12's wheels each have a folder of their own.
  if (root.filename() == "cuda_nvrtc") {
    for (const char* wheel : {"cuda_runtime", "cuda_nvcc", "cuda_cccl"}) roots.push_back(root.parent_path() / wheel);
  }
  roots.push_back(root);
}

/// Without a last slash, or the folder above would seem to be the folder itself.
Path pinned_folder(const Path& path) {
  const Path folder = absolute_path(path);
  return folder.has_filename() ? folder : folder.parent_path();
}

}  // namespace

std::optional<int> major_of_nvrtc(const Path& library) {
  std::string name = library.filename();
  std::error_code ignored;
  if (!name.starts_with(kLibraryStem)) name = std::filesystem::canonical(library, ignored).filename();
  const std::vector<std::string_view> parts = split(name, ".");
  const auto major = name.starts_with(kLibraryStem) && parts.size() > 2 ? parse_integer(parts[2]) : std::nullopt;
  return major ? std::optional(static_cast<int>(*major)) : std::nullopt;
}

Toolkit::Toolkit(const Config& config) : exact_library_(absolute_path(config.nvrtc_library)) {
  for (const Path& root : config.cuda_path) preferred_roots_.push_back(pinned_folder(root));
  for (const Path& dir : environment_paths("LD_LIBRARY_PATH")) loader_dirs_.push_back(pinned_folder(dir));
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const Path root = environment(variable); !root.empty()) system_roots_.push_back(pinned_folder(root));
  }
  // A build with no toolkit links NVIDIA's wheels in here.
  system_roots_.push_back(own_directory().parent_path() / "lib/kjit/cuda");
  system_roots_.emplace_back("/usr/local/cuda");
  system_roots_.emplace_back("/opt/cuda");
  if (const Path root = environment("CONDA_PREFIX"); !root.empty()) system_roots_.push_back(pinned_folder(root));
}

std::vector<Path> Toolkit::library_dirs() const {
  std::vector<Path> dirs;
  std::set<FolderId> roots_seen;
  const auto add_roots = [&](std::vector<Path> roots) {
    keep_distinct_folders(roots, roots_seen);
    for (const Path& root : roots) std::ranges::move(library_dirs_of(root), std::back_inserter(dirs));
  };
  add_roots(preferred_roots_);
  dirs.insert(dirs.end(), loader_dirs_.begin(), loader_dirs_.end());
  add_roots(system_roots_);
  dirs.insert(dirs.end(), {kSystemLibraries, "/usr/lib64", "/usr/local/lib"});
  add_roots(versioned_roots());
  keep_distinct_folders(dirs);
  return dirs;
}

NvrtcFile Toolkit::find_nvrtc(const DriverVersion& driver_version) const {
  if (!exact_library_.empty()) {
    if (std::optional<NvrtcFile> found = identify(exact_library_)) return std::move(*found);
    fail(ErrorKind::kToolchain, "NVRTC was not found: KJIT_NVRTC_LIBRARY names {}, which is not a file",
         exact_library_);
  }

  const std::vector<Path> dirs = library_dirs();
  std::vector<Installed> libraries;
  for (const Path& dir : dirs) add_libraries_in(dir, libraries);
  if (const auto driver = driver_version && libraries.size() > 1 ? driver_version() : std::nullopt) {
    std::ranges::stable_partition(libraries, [&](const Installed& library) { return library.major <= *driver / 1000; });
  }
  for (const Installed& library : libraries) {
    if (std::optional<NvrtcFile> found = identify(library.path)) return std::move(*found);
  }
  fail(ErrorKind::kToolchain,
       "NVRTC was not found: no libnvrtc.so.{} or later in {}; install a CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc "
       "wheel, and name the library in KJIT_NVRTC_LIBRARY",
       kOldestMajor, join(dirs, [](const Path& dir) { return dir.string(); }, " or "));
}

std::vector<Path> Toolkit::include_dirs(const Path& nvrtc) const {
  std::vector<Path> roots = preferred_roots_;
  if (!nvrtc.empty()) add_roots_beside(nvrtc, roots);
  if (std::error_code error; std::filesystem::is_symlink(nvrtc, error)) {
    const Path real = std::filesystem::canonical(nvrtc, error);
    if (!error) add_roots_beside(real, roots);
  }
  roots.insert(roots.end(), system_roots_.begin(), system_roots_.end());
  keep_distinct_folders(roots);
  if (const std::optional<int> major = roots.size() > 1 ? major_of_nvrtc(nvrtc) : std::nullopt) {
    std::ranges::stable_partition(roots, [&](const Path& root) { return !has_only_another_nvrtc(root, *major); });
  }

  std::vector<Path> dirs;
  for (const Path& root : roots) {
    for (const Path& dir : {root / kTargetFolder / "include", root / "include"})
      dirs.insert(dirs.end(), {dir, dir / "cccl"});
  }
  keep_distinct_folders(dirs);
  return dirs;
}

}  // namespace kjit
