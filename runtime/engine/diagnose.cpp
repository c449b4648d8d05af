#include "engine/diagnose.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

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
    examine_layers();
    examine_prewarmed();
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
      const bool has_headers = std::ranges::any_of(
          tools.search.toolkit_dirs, [](const Path& dir) { return access((dir / "cuda_fp16.h").c_str(), R_OK) == 0; });
      note("nvrtc", Health::kOk,
           text("{} at {} compiles{}", compiler.name(), tools.nvrtc->path,
                has_headers ? "" : "; there are no toolkit headers, and the built-in kernels need none"));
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

  void examine_cache() {
    const std::optional<Store>& store = engine_->builder().cache().writable();
    try {
      if (!store) fail(ErrorKind::kIo, "there is no cache directory, since HOME is not set");
      // Read first: a cache that can't be written may still serve.
      const Contents contents = read_all(*store);
      try_write(*store);
      const std::uint64_t cap = engine_->config().cache_max_size;
      note("cache", Health::kOk, text("{} is writable and holds {}", store->root(), contents.summary()));
      note_damage(contents, "each is rebuilt at its next use; on a host that can't compile, import them again");
      if (cap != 0 && contents.bytes > cap) {
        note("cache", Health::kWarning, text("it is past its cap of {} bytes (KJIT_CACHE_MAX_SIZE)", cap),
             "run: kjit cache gc");
      }
      if (KeyLock(store->lock_path(), Digest::of("doctor")).acquire({}) == KeyLock::State::kUnavailable) {
        note("cache", Health::kWarning,
             text("{} can't be locked, so ranks that start together each compile", store->lock_path()),
             "prewarm before the ranks start, or keep the cache on a file system with locks");
      }
    } catch (const Error& error) {
      note("cache", Health::kWarning, text("{}; new kernels are kept in memory only", error.what()),
           "point KJIT_CACHE_DIR at a directory with free space that only its owner or group can write");
    }
  }

  void examine_layers() {
    for (const Store& store : engine_->builder().cache().read_only()) {
      try {
        const Contents contents = read_all(store);
        if (contents.entries + contents.faults.size() == 0) fail(ErrorKind::kIo, "{} holds no entries", store.root());
        note("cache", Health::kOk, text("{} is read-only and holds {}", store.root(), contents.summary()));
        note_damage(contents, "export and copy it again");
      } catch (const Error& error) {
        note("cache", Health::kWarning, error.what(), "correct KJIT_CACHE_READ_DIRS");
      }
    }
  }

  /// A host that can't compile has only what is cached, which must suit its GPUs and its driver.
  void examine_prewarmed() {
    if (gpus_.empty() || (!engine_->config().no_compile && engine_->builder().tools().nvrtc)) return;
    const int version = engine_->driver().version().value_or(0);
    for (const Destination gpu : engine_->local_gpus()) {
      std::optional<CompilerVersion> oldest;
      for (const auto& [target, compiler] : cached_) {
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

  struct Contents {
    std::size_t entries = 0;
    std::uint64_t bytes = 0;
    std::vector<std::string> faults;

    std::string summary() const { return text("{} {}, {} bytes", entries, entries == 1 ? "entry" : "entries", bytes); }
  };

  /// As a dispatch would, but without counting as a use.
  Contents read_all(const Store& store) {
    store.check_trust();
    Contents contents;
    for (const Store::File& file : store.files()) {
      try {
        const std::optional<Entry> entry = file.is_temporary ? std::nullopt : store.load(file.id);
        if (!entry) continue;
        ++contents.entries;
        contents.bytes += encode_entry(*entry).size();
        cached_.emplace(entry->description.target, entry->description.compiler);
      } catch (const Error& error) {
        contents.faults.emplace_back(error.what());
      }
    }
    return contents;
  }

  void note_damage(const Contents& contents, const char* fix) {
    if (contents.faults.empty()) return;
    note("cache", Health::kWarning,
         text("{} of its entries can't be used; the first: {}", contents.faults.size(), contents.faults.front()), fix);
  }

  /// Under a temporary's name, which a cleaner will remove should we die before we do.
  static void try_write(const Store& store) {
    store.prepare({});
    const Path path = temporary_for(store.path_of({}));
    publish_file(path, "kjit doctor");
    unlink(path.c_str());
  }

  Engine* engine_;
  std::vector<Gpu> gpus_;
  std::set<std::pair<std::string, CompilerVersion>> cached_;  ///< Targets, and who built for them.
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(Engine& engine) { return Doctor(engine).run(); }

}  // namespace kjit
