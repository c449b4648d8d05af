#include "compile/header_report.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "compile/toolkit.hpp"

namespace kjit {
namespace {

/// The version follows the licence and a few includes.
constexpr std::uint64_t kHeadBytes = 65536;

int version_in(const Path& header, std::string_view macro) try {
  const std::optional<InputFile> file = InputFile::open(header);
  const std::string head = file ? file->read(0, kHeadBytes) : "";
  for (const std::string_view line : split(head, "\n")) {
    const std::vector<std::string_view> words = split(line, kSpaces);
    if (words.size() < 3 || words[0] != "#define" || words[1] != macro) continue;
    return static_cast<int>(parse_integer(words[2]).value_or(0));
  }
  return 0;
} catch (const Error&) {
  return 0;
}

/// What to do about the errors that code written for nvcc meets, which NVRTC doesn't say.
std::string_view explain_port(std::string_view log) {
  const auto says = [&](std::string_view words) { return log.find(words) != std::string_view::npos; };
  if (says("unrecognized option")) {
    return "\ngive each option as a string of its own, and leave out those that only nvcc has";
  }
  if (says(R"(namespace "std" has no member)")) {
    return "\na name of std needs its own #include, and host-only headers such as <iostream> and <vector> declare "
           "nothing here; put host code inside #ifndef __CUDACC_RTC__";
  }
  constexpr std::array kOfHostCode{"__host__ function",      "device-side kernel launch",
                                   "exception handling",     R"(identifier "cuda)",
                                   R"(identifier "stderr")", R"(identifier "exit")",
                                   R"(identifier "abort")",  R"(namespace "cub" has no member "Device)"};
  if (std::ranges::any_of(kOfHostCode, says)) {
    return "\nNVRTC compiles device code only; put host code inside #ifndef __CUDACC_RTC__";
  }
  if (says("more than one instance of overloaded function") && says(R"x(double)" (declared implicitly))x")) {
    return "\na math function takes an integer, or a mix of types, only after #include <cmath>";
  }
  return "";
}

}  // namespace

HeaderFolder::HeaderFolder(Path path) : path_(std::move(path)) {
  const Path include = path_.filename() == "cccl" ? path_.parent_path() : path_;
  version_ = version_in(include / "cuda_runtime_api.h", "CUDART_VERSION");
  if (version_ == 0) version_ = version_in(include / "cuda.h", "CUDA_VERSION");
}

bool HeaderFolder::is_foreign_to(const Path& nvrtc) const {
  const std::optional<int> major = major_of_nvrtc(nvrtc);
  return version_ != 0 && major && *major != version_ / 1000;
}

std::string HeaderFolder::text() const {
  if (version_ == 0) return kjit::text("{}", path_);
  return kjit::text("{} (CUDA {}.{})", path_, version_ / 1000, version_ % 1000 / 10);
}

std::string explain_headers(const Recipe& recipe, const SearchPath& search, const Path& nvrtc, std::string_view log) {
  std::vector<Path> used;
  for (const Source& source : recipe.sources) {
    if (!source.include_dir.empty() && std::ranges::count(used, source.include_dir) == 0)
      used.push_back(source.include_dir);
  }
  const std::vector<HeaderFolder> folders(used.begin(), used.end());
  std::string lines(explain_port(log));
  if (!folders.empty()) lines += "\nheaders came from " + join(folders, std::mem_fn(&HeaderFolder::text), " and ");
  if (std::ranges::any_of(folders, [&](const HeaderFolder& folder) { return folder.is_foreign_to(nvrtc); })) {
    lines += text("\nthat is another major version of CUDA than {}; {}", nvrtc, kForeignHeadersFix);
  }
  if (log.find("open source file") != std::string_view::npos) {
    const std::string dirs = join(search.toolkit_dirs, [](const Path& dir) { return text("{}", dir); }, " and ");
    lines += dirs.empty() ? "\nno toolkit headers were found; KJIT_CUDA_PATH names where to look"
                          : "\ntoolkit headers were looked for in " + dirs;
    lines += "\nif only host code needs that header, include it inside #ifndef __CUDACC_RTC__";
  }
  return lines;
}

}  // namespace kjit
