#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kjit/config.hpp"
#include "kjit/error.hpp"
#include "kjit/export.h"
#include "kjit/kernel.hpp"
#include "kjit/report.hpp"
#include "kjit/target.hpp"
#include "kjit/template.hpp"

namespace kjit {

struct PrewarmOptions {
  std::vector<Target> targets{};  ///< Empty means the local GPUs.
  std::size_t jobs = 0;           ///< Builds at a time, up to `Config::jobs`. 0 means the queue's width.
  /// Called as each build ends, one call at a time, on any of the prewarm's threads.
  std::function<void(const Prewarmed& result, std::size_t done, std::size_t total)> progress{};
};

class Engine;

/// Turns specs into kernels: from memory, else from the disk cache, else by compiling.
///
/// Every method may be called from any thread. Only `kernel`, `try_kernel` and `preload` initialize CUDA, so a
/// process may do all the rest and then fork. Destroying a runtime cancels what `try_kernel` started. It leaves its
/// modules loaded, because captured graphs may still use them.
class KJIT_API Runtime {
 public:
  explicit Runtime(Config config = Config::from_environment());
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Validates a template, and keeps it for the runtime's life.
  const Template& add(Declaration declaration);

  /// `check`, then a real build, so that no later call compiles. Without a target it answers for the current
  /// context's GPU, or else for all local GPUs. A yes is remembered, and a no for as long as its cause holds.
  Support can_use(const Spec& spec, std::optional<Target> target = {});

  /// The spec's first entry point, in the current context if that is on `device`, else in the device's primary
  /// context. After the first request this takes no lock and allocates nothing.
  Kernel kernel(const Spec& spec, int device = kCurrentDevice);

  /// `kernel`, if that would be a hit. Otherwise it gives nothing, and builds and loads the spec in the background. It
  /// never waits. A failure there is logged and tried again, and `can_use` tells the reason.
  std::optional<Kernel> try_kernel(const Spec& spec, int device = kCurrentDevice);

  /// Puts every spec for every target in the disk cache, in parallel. A failed build is a result, not an exception.
  std::vector<Prewarmed> prewarm(std::span<const Spec> specs, const PrewarmOptions& options = {});

  /// Builds in parallel, then loads. Loading waits for running kernels, so do it before serving starts.
  void preload(std::span<const Spec> specs, int device = kCurrentDevice);

  /// Builds if need be. The target defaults to that of the current or first GPU.
  Inspection inspect(const Spec& spec, std::optional<Target> target = {});
  /// Always compiles: the cache holds no PTX.
  std::string ptx(const Spec& spec, std::optional<Target> target = {});

  /// Throws if there is no driver or no GPU.
  std::vector<Gpu> gpus();
  /// Looks at the driver, GPUs, NVRTC, worker and cache, and tries a compile.
  std::vector<Finding> diagnose();

  Stats stats() const;
  const Config& config() const;

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace kjit
