#include "compile/nvrtc.hpp"

#include <nvrtc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/refusal.hpp"
#include "base/shared_library.hpp"
#include "base/strings.hpp"
#include "compile/build_id.hpp"
#include "compile/cubin.hpp"
#include "compile/ptxas_report.hpp"
#include "spec/grid_sync.hpp"
#include "spec/signature.hpp"

namespace kjit {
namespace {

constexpr CompilerVersion kOldest{12, 0};
constexpr CompilerVersion kFirstWithPch{12, 8};
constexpr CompilerVersion kFirstWithOwnCache{12, 9};

// NOLINTBEGIN(readability-identifier-naming): the members carry NVRTC's names.
struct Api {
  explicit Api(const Path& path) : library("NVRTC", path) {}

  SharedLibrary library;
#define KJIT_NVRTC(name) decltype(&::name) name = library.find<decltype(::name)>(#name)
  KJIT_NVRTC(nvrtcVersion);
  KJIT_NVRTC(nvrtcGetErrorString);
  KJIT_NVRTC(nvrtcGetNumSupportedArchs);
  KJIT_NVRTC(nvrtcGetSupportedArchs);
  KJIT_NVRTC(nvrtcCreateProgram);
  KJIT_NVRTC(nvrtcDestroyProgram);
  KJIT_NVRTC(nvrtcAddNameExpression);
  KJIT_NVRTC(nvrtcCompileProgram);
  KJIT_NVRTC(nvrtcGetLoweredName);
  KJIT_NVRTC(nvrtcGetProgramLogSize);
  KJIT_NVRTC(nvrtcGetProgramLog);
  KJIT_NVRTC(nvrtcGetCUBINSize);
  KJIT_NVRTC(nvrtcGetCUBIN);
  KJIT_NVRTC(nvrtcGetPTXSize);
  KJIT_NVRTC(nvrtcGetPTX);
#undef KJIT_NVRTC

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) fail(ErrorKind::kCompile, "{}", nvrtcGetErrorString(result));
  }
};
// NOLINTEND(readability-identifier-naming)

/// NVRTC opens its builtins by bare name, which in a wheel finds nothing, or another release's copy. One that is
/// already loaded wins.
void load_builtins(const Path& library, CompilerVersion version) {
  const std::string name = text("libnvrtc-builtins.so.{}.{}", version.major, version.minor);
  std::error_code error;
  for (const Path& path : {library, std::filesystem::canonical(library, error)}) {
    if (!std::filesystem::exists(path.parent_path() / name, error)) continue;
    const SharedLibrary builtins("NVRTC's builtins", path.parent_path() / name);
    return;
  }
  fail(ErrorKind::kToolchain, "{} is missing from {}; NVRTC needs it beside {}", name, library.parent_path(),
       library.filename());
}

void check_target(const Api& api, CompilerVersion version, const std::string& target) {
  int count = 0;
  api.check(api.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(static_cast<std::size_t>(count));
  api.check(api.nvrtcGetSupportedArchs(known.data()));
  if (std::ranges::find(known, Target::parse(target).sm) != known.end()) return;
  const std::string names = join(known, [](int sm) { return Target{sm}.name(); }, " and ");
  throw Verdict(ErrorKind::kUnsupported,
                text("{} doesn't know the arch {}; it knows {}", version.name(), target, names));
}

/// As `Toolkit` identifies a file, but from memory. Early releases of CUDA 12 have no build-id, and go by their bytes.
Digest identify_loaded(const Api& api, const Path& library) {
  const std::string id = loaded_build_id(reinterpret_cast<const void*>(api.nvrtcVersion));
  if (!id.empty()) return Digest::of(id);
  const std::optional<InputFile> file = InputFile::open(library);
  if (!file) fail(ErrorKind::kToolchain, "{} vanished as it was being loaded", library);
  return Digest::of(file->read(0, file->size()));
}

/// As against NVRTC's own troubles, such as a want of memory.
bool blames_the_input(nvrtcResult status) {
  return status == NVRTC_ERROR_COMPILATION || status == NVRTC_ERROR_INVALID_OPTION ||
         status == NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}

/// The recipe's options, and some that don't change the cubin and so aren't in the key.
std::vector<std::string> options_for(const Recipe& recipe, CompilerVersion version) {
  std::vector<std::string> options{
      "-arch=" + recipe.target,
      "-no-source-include",         // Or quoted includes would be looked for in the working directory.
      "-modify-stack-limit=false",  // The limit is the whole process's.
      "--ptxas-options=-v",
  };
  if (version >= kFirstWithOwnCache) options.emplace_back("-no-cache");  // That cache calls cuInit.
  // Or the names of what has internal linkage would hold the process id, and no two builds would be the same bytes.
  if (version >= kFirstWithSeed) options.emplace_back("-frandom-seed=1");
  options.insert(options.end(), recipe.options.begin(), recipe.options.end());
  return options;
}

template <class Range, class Project = std::identity>
std::vector<const char*> c_strings(const Range& range, Project project = {}) {
  std::vector<const char*> pointers;
  pointers.reserve(range.size());
  for (const auto& item : range) pointers.push_back(std::invoke(project, item).c_str());
  return pointers;
}

/// Keeps the process from opening files. No option stops NVRTC from reading `#include MACRO` from disk when the macro
/// is an absolute path, and that header would be outside the key.
class FileBan {
 public:
  FileBan() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit none{.rlim_cur = 0, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
  }
  FileBan(const FileBan&) = delete;
  FileBan& operator=(const FileBan&) = delete;
  ~FileBan() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

class Program {
 public:
  Program(const Api& api, std::span<const Source> sources) : api_(&api) {
    const std::span<const Source> headers = sources.subspan(1);
    api.check(api.nvrtcCreateProgram(&program_, sources[0].text.c_str(), sources[0].name.c_str(),
                                     static_cast<int>(headers.size()), c_strings(headers, &Source::text).data(),
                                     c_strings(headers, &Source::name).data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { api_->nvrtcDestroyProgram(&program_); }

  void instantiate(const std::string& expression) const {
    api_->check(api_->nvrtcAddNameExpression(program_, expression.c_str()));
  }

  nvrtcResult compile(const std::vector<std::string>& options) const {
    return api_->nvrtcCompileProgram(program_, static_cast<int>(options.size()), c_strings(options).data());
  }

  std::string lowered_name(const std::string& expression) const {
    const char* name = nullptr;
    api_->check(api_->nvrtcGetLoweredName(program_, expression.c_str(), &name));
    return name;
  }

  std::string log() const { return until_nul(fetch(api_->nvrtcGetProgramLogSize, api_->nvrtcGetProgramLog)); }
  std::string ptx() const { return until_nul(fetch(api_->nvrtcGetPTXSize, api_->nvrtcGetPTX)); }
  std::string cubin() const { return fetch(api_->nvrtcGetCUBINSize, api_->nvrtcGetCUBIN); }

 private:
  static std::string until_nul(const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); }

  std::string fetch(nvrtcResult (*get_size)(nvrtcProgram, std::size_t*),
                    nvrtcResult (*get)(nvrtcProgram, char*)) const {
    std::size_t size = 0;
    api_->check(get_size(program_, &size));
    std::string bytes(size, '\0');
    if (size > 0) api_->check(get(program_, bytes.data()));
    return bytes;
  }

  const Api* api_;
  nvrtcProgram program_ = nullptr;
};

}  // namespace

Compiled run_nvrtc(const Path& library, const Recipe& recipe, bool with_ptx, Venue venue,
                   std::span<const std::string> more_options) {
  const Api api(library);
  Compiled result;
  api.check(api.nvrtcVersion(&result.compiler.major, &result.compiler.minor));
  if (result.compiler < kOldest) {
    fail(ErrorKind::kToolchain, "{} is {}; kjit needs {} or later", library, result.compiler.name(), kOldest.name());
  }
  result.identity = identify_loaded(api, library);
  load_builtins(library, result.compiler);
  check_target(api, result.compiler, recipe.target);

  const Program program(api, recipe.sources);
  for (const std::string& entry : recipe.entries) {
    program.instantiate(entry);
    program.instantiate(signature_expression(entry));
  }
  // NVRTC writes the working directory into a line table, and one key must give one cubin.
  if (venue == Venue::kWorker && chdir("/") != 0) fail_errno("enter", "/");
  std::vector<std::string> options = options_for(recipe, result.compiler);
  options.insert(options.end(), more_options.begin(), more_options.end());
  std::optional<FileBan> ban;
  if (venue == Venue::kWorker) ban.emplace();
  const nvrtcResult status = program.compile(options);
  ban.reset();
  const PtxasReport report(program.log());
  if (status != NVRTC_SUCCESS) {
    const bool banned = venue == Venue::kWorker && report.rest().find("Too many open files") != std::string::npos;
    const std::string message =
        text("{} gave {}:\n{}{}", result.compiler.name(), api.nvrtcGetErrorString(status), report.rest(),
             banned ? "\nthat header is outside the cache key; name it directly after #include" : "");
    if (blames_the_input(status)) throw Verdict(ErrorKind::kCompile, message);
    throw Error(ErrorKind::kCompile, message);
  }

  for (const std::string& entry : recipe.entries) {
    const std::string symbol = program.lowered_name(entry);
    result.binary.entries.push_back({.symbol = symbol,
                                     .signature = signature_codes(program.lowered_name(signature_expression(entry))),
                                     .resources = report.resources(symbol)});
  }
  mark_grid_syncs(program.ptx(), result.binary);
  result.binary.cubin = program.cubin();
  if (result.binary.cubin.empty()) {
    throw Verdict(ErrorKind::kCompile, text("{} gave no cubin with these options", result.compiler.name()));
  }
  try {
    check_loadable(result.binary, recipe.entries, Target::parse(recipe.target));
  } catch (const Error& error) {
    throw Verdict(error.kind(), error.what());
  }
  if (with_ptx) result.ptx = program.ptx();
  result.warnings = report.rest();
  return result;
}

bool reserve_pch_heap(const Path& library, std::uint64_t bytes) {
  const Api api(library);
  CompilerVersion version;
  api.check(api.nvrtcVersion(&version.major, &version.minor));
  if (version < kFirstWithPch) return false;
  load_builtins(library, version);
  // The headers of earlier releases don't declare it.
  return api.library.find<nvrtcResult(std::size_t)>("nvrtcSetPCHHeapSize")(bytes) == NVRTC_SUCCESS;
}

}  // namespace kjit
