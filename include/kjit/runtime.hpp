#pragma once

#include <cstddef>
#include <cstdint>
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
// These are in kjit/tensor_map.hpp and kjit/tuning.hpp.
struct TensorMap;
struct TensorMapOptions;
struct Example;
struct Tuned;
struct TuneOptions;
struct Tuning;

/// Turns specs into kernels: from memory, else from the disk cache, else by compiling.
///
/// Every method may be called from any thread. Only those that load a kernel, and `tensor_map`, initialize CUDA, so a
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

  /// After an edit: the template's specs read its files again at their next use. A Kernel that is already in hand, or
  /// in a captured graph, keeps the old code.
  void reload(const Template& edited);

  /// `check`, then a real build, so that no later call compiles. Without a target it answers for the current
  /// context's GPU, or else for all local GPUs. A yes is remembered, and a no for as long as its cause holds.
  Support can_use(const Spec& spec, std::optional<Target> target = {});

  /// The spec's first entry point, in the current context if that is on `device`, else in the device's primary
  /// context. After the first request this takes no lock and allocates nothing.
  Kernel kernel(const Spec& spec, int device = kCurrentDevice);

  /// `kernel`, if that would be a hit. Otherwise it gives nothing, and builds and loads the spec in the background. It
  /// never waits. A failure there is logged and tried again, and `can_use` tells the reason.
  std::optional<Kernel> try_kernel(const Spec& spec, int device = kCurrentDevice);

  /// The winner of the bucket nearest to these sizes, or else the spec itself. It never tunes. After the first request
  /// for a bucket it costs what `kernel` does, and the result lives as long as the runtime.
  const Tuned& tuned(const Spec& spec, std::span<const std::int64_t> sizes, std::size_t entry = 0,
                     int device = kCurrentDevice);

  /// Builds every candidate in parallel. For each example it checks their outputs against the default's, times them
  /// and records the winner. It leaves the outputs as they were; nothing else may use them meanwhile.
  std::vector<Tuning> tune(std::span<const Example> examples, const TuneOptions& options);

  /// A TMA descriptor for tiles of the tensor. Takes no lock and allocates nothing.
  TensorMap tensor_map(const Tensor& tensor, const TensorMapOptions& options);

  /// Puts every spec for every target in the disk cache, in parallel. A failed build is a result, not an exception.
  std::vector<Prewarmed> prewarm(std::span<const Spec> specs, const PrewarmOptions& options = {});

  /// Builds in parallel, then loads. Loading waits for running kernels, so do it before serving starts.
  void preload(std::span<const Spec> specs, int device = kCurrentDevice);

  /// Builds if need be. The target defaults to that of the current or first GPU.
  Inspection inspect(const Spec& spec, std::optional<Target> target = {});
  /// Always compiles: the cache holds no PTX.
  std::string ptx(const Spec& spec, std::optional<Target> target = {});
  /// The translation unit that kjit generates around the template, under its options and entry points as comments.
  /// Compiles nothing, so it serves for a spec that fails to.
  std::string source(const Spec& spec, std::optional<Target> target = {});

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
