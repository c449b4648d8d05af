#include "engine/diagnose.hpp"

#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "cache/checkup.hpp"
#include "compile/header_report.hpp"
#include "remote/checkup.hpp"

namespace kjit {
namespace {

/// Every NVRTC that kjit supports knows it.
constexpr Target kSafeTarget{80};

std::optional<HeaderFolder> toolkit_headers(const SearchPath& search) {
  for (const Path& dir : search.toolkit_dirs) {
    if (access((dir / "cuda_fp16.h").c_str(), R_OK) == 0) return HeaderFolder(dir);
  }
  return std::nullopt;
}

class Doctor {
 public:
  explicit Doctor(Engine& engine) : engine_(&engine) {}

  std::vector<Finding> run() {
    examine_driver();
    examine_worker();
    examine_cuda_path();
    examine_nvrtc();
    CacheCheckup cache = check_cache(engine_->builder().cache());
    std::ranges::move(cache.findings, std::back_inserter(findings_));
    RemoteCheckup remote;
    if (RemoteCache* server = engine_->builder().remote()) remote = check_remote(*server);
    std::ranges::move(remote.findings, std::back_inserter(findings_));
    if (!remote.is_readable) examine_prewarmed(cache);  // Otherwise the disk may well start empty.
    return std::move(findings_);
  }

 private:
  void note(std::string subject, Health health, std::string detail, std::string fix = {}) {
    findings_.push_back({std::move(subject), health, std::move(detail), std::move(fix)});
  }

  /// A host that only builds caches needs no GPU, so these are warnings.
  void examine_driver() {
    const char* subject = "driver";
    try {
      const Path path = engine_->driver().api().library.path();
      const int version = engine_->driver().version().value_or(0);
      note(subject, Health::kOk, text("{}, for CUDA up to {}.{}", path, version / 1000, version % 1000 / 10));
      subject = "gpu";
      gpus_ = engine_->gpus();
    } catch (const Error& error) {
      note(subject, Health::kWarning, error.what(),
           "to dispatch, install NVIDIA's driver and give this process a GPU; prewarming with --arch needs neither");
    }
    for (const Gpu& gpu : gpus_) {
      note("gpu", Health::kOk,
           text("{}: {}, {}, {} multiprocessors", gpu.ordinal, gpu.name, gpu.target.name(), gpu.multiprocessors));
    }
  }

  void examine_worker() {
    const Path& path = engine_->builder().worker().path;
    if (engine_->config().in_process) {
      note("worker", Health::kWarning, "not used: NVRTC runs in the calling process", "unset KJIT_IN_PROCESS");
    } else if (path.empty()) {
      note("worker", Health::kWarning,
           text("kjit/kjit-worker is not in {}, so NVRTC runs in the calling process", own_directory()),
           "install it beside the library, or name it in KJIT_WORKER");
    } else if (access(path.c_str(), X_OK) != 0) {
      note("worker", Health::kError, text("{} is not a program", path), "correct or unset KJIT_WORKER");
    } else {
      note("worker", Health::kOk, text("{}", path));
    }
  }

  Compiled try_compile(Target target) {
    const Template probe({.name = "probe", .source = "__global__ void probe() {}", .entries = {"probe"}});
    return engine_->builder().compile(probe(), target, false);
  }

  /// The search goes on past a wrong root, and would then take another toolkit than the one that was meant.
  void examine_cuda_path() {
    for (const Path& root : engine_->config().cuda_path) {
      const auto has = [&](const char* folder) { return access((root / folder).c_str(), F_OK) == 0; };
      if (has("lib") || has("lib64") || has("include") || has("targets")) continue;
      note("nvrtc", Health::kWarning, text("{} is in KJIT_CUDA_PATH, but holds neither lib/ nor include/", root),
           "name the folder above those, as /usr/local/cuda is");
    }
  }

  void examine_nvrtc() {
    const Builder::Tools& tools = engine_->builder().tools();
    if (!tools.nvrtc) {
      note("nvrtc", engine_->config().no_compile ? Health::kWarning : Health::kError, tools.why_no_nvrtc,
           "install NVRTC, or serve from a prewarmed cache with KJIT_NO_COMPILE=1");
      return;
    }
    try {
      const CompilerVersion compiler = try_compile(kSafeTarget).compiler;
      const std::optional<HeaderFolder> headers = toolkit_headers(tools.search);
      note("nvrtc", Health::kOk,
           text("{} at {} compiles; {}", compiler.name(), tools.nvrtc->path,
                headers ? "toolkit headers come from " + headers->text()
                        : "there are no toolkit headers, and the built-in kernels need none"));
      if (headers && headers->is_foreign_to(tools.nvrtc->path)) {
        note("nvrtc", Health::kWarning,
             text("the toolkit headers are of another major version than {}, so a template that includes them may not "
                  "compile",
                  compiler.name()),
             std::string(kForeignHeadersFix));
      }
      compare_with_gpus(compiler);
    } catch (const Error& error) {
      note("nvrtc", Health::kError, error.what(), fix_for_failed_compile(error.what()));
    }
  }

  static const char* fix_for_failed_compile(std::string_view message) {
    if (message.find("worker") != std::string_view::npos) {
      return "use the worker that was built with this library, and check KJIT_WORKER, KJIT_COMPILE_TIMEOUT and "
             "KJIT_COMPILE_MEMORY";
    }
    return "install a whole NVRTC, with its builtins library, and name it in KJIT_NVRTC_LIBRARY";
  }

  void compare_with_gpus(CompilerVersion compiler) {
    if (gpus_.empty()) return;
    if (const int version = engine_->driver().version().value_or(0); !driver_loads(version, compiler)) {
      note("nvrtc", Health::kError,
           text("the driver supports only CUDA {}.{}, and can't load cubins from {}", version / 1000,
                version % 1000 / 10, compiler.name()),
           text("update the driver, or name an NVRTC {}.x in KJIT_NVRTC_LIBRARY", version / 1000));
    }
    for (const Destination gpu : engine_->local_gpus()) {
      try {
        try_compile(gpu.target);
      } catch (const Error& error) {
        examine_new_gpu(gpu.target, error);
      }
    }
  }

  void examine_new_gpu(Target gpu, const Error& error) {
    try {
      try_compile(first_of_family(gpu));
      note("nvrtc", Health::kWarning,
           text("it doesn't know {}, so kernels are built for {}", gpu.name(), first_of_family(gpu).name()),
           "install a newer NVRTC");
    } catch (const Error&) {
      note("nvrtc", Health::kError, error.what(), "install a newer NVRTC");
    }
  }

  /// A host that can't compile has only what is cached, which must suit its GPUs and its driver.
  void examine_prewarmed(const CacheCheckup& cache) {
    if (gpus_.empty() || (!engine_->config().no_compile && engine_->builder().tools().nvrtc)) return;
    const int version = engine_->driver().version().value_or(0);
    for (const Destination gpu : engine_->local_gpus()) {
      std::optional<CompilerVersion> oldest;
      for (const auto& [target, compiler] : cache.oldest_compiler) {
        const bool suits = target == gpu.target.name() || target == gpu.target.name() + "a" ||
                           target == first_of_family(gpu.target).name();
        if (suits) oldest = std::min(oldest.value_or(compiler), compiler);
      }
      const std::string arch = gpu.target.name();
      if (!oldest) {
        note("cache", Health::kError, text("this host doesn't compile, and nothing is cached for {}", arch),
             text("run kjit prewarm --arch {} where there is an NVRTC, and bring its cache here", arch));
      } else if (!driver_loads(version, *oldest)) {
        note("cache", Health::kError,
             text("the entries for {} are from {} or later, but the driver supports only CUDA {}.{}", arch,
                  oldest->name(), version / 1000, version % 1000 / 10),
             text("update the driver, or prewarm with an NVRTC {}.x", version / 1000));
      }
    }
  }

  Engine* engine_;
  std::vector<Gpu> gpus_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(Engine& engine) { return Doctor(engine).run(); }

}  // namespace kjit
