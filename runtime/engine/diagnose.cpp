#include "engine/diagnose.hpp"

#include <unistd.h>

#include <random>

namespace kjit {
namespace {

/// Every NVRTC that kjit supports knows it.
constexpr Target kSafeTarget{80};

class Doctor {
 public:
  explicit Doctor(Engine& engine) : engine_(&engine) {}

  std::vector<Finding> run() {
    examine_driver();
    examine_worker();
    examine_nvrtc();
    examine_cache();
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
      note("worker", Health::kOk, path);
    }
  }

  Compiled try_compile(Target target) {
    const Template probe({.name = "probe", .source = "__global__ void probe() {}", .entries = {"probe"}});
    return engine_->builder().compile(probe(), target, false);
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
      note("nvrtc", Health::kOk, text("{} at {} compiles", compiler.name(), tools.nvrtc->path));
      compare_with_gpus(compiler);
    } catch (const Error& error) {
      note("nvrtc", Health::kError, error.what(),
           "install a whole NVRTC, with its builtins library, and name it in KJIT_NVRTC_LIBRARY");
    }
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

  void examine_cache() {
    const DiskCache& cache = engine_->builder().cache();
    try {
      if (!cache.writable()) fail(ErrorKind::kIo, "there is no cache directory, since HOME is not set");
      try_write(*cache.writable());
      note("cache", Health::kOk,
           text("{} is writable and holds {} files", cache.writable()->root(), cache.writable()->files().size()));
    } catch (const Error& error) {
      note("cache", Health::kWarning, text("{}; new kernels are kept in memory only", error.what()),
           "point KJIT_CACHE_DIR at a directory with free space that only its owner or group can write");
    }
    for (const Store& store : cache.read_only()) {
      try {
        store.check_trust();
        const std::size_t files = store.files().size();
        if (files == 0) fail(ErrorKind::kIo, "{} holds no entries", store.root());
        note("cache", Health::kOk, text("{} is read-only and holds {} files", store.root(), files));
      } catch (const Error& error) {
        note("cache", Health::kWarning, error.what(), "correct KJIT_CACHE_READ_DIRS");
      }
    }
  }

  /// Under a temporary's name, which a cleaner will remove should we die before we do.
  static void try_write(const Store& store) {
    store.prepare({});
    const Path path = text("{}{}{}", store.path_of({}), kTemporaryMark, std::random_device()());
    publish_file(path, "kjit doctor");
    unlink(path.c_str());
  }

  Engine* engine_;
  std::vector<Gpu> gpus_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(Engine& engine) { return Doctor(engine).run(); }

}  // namespace kjit
