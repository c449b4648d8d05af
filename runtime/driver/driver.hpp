#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/insert_only_table.hpp"
#include "base/once.hpp"
#include "base/refusal.hpp"
#include "base/worker_process.hpp"
#include "driver/more_api.hpp"
#include "kjit/kernel.hpp"

namespace kjit {

struct Context {
  CUcontext handle = nullptr;
  /// The driver's id plus one, so that 0 is no context. Unlike a handle, it is never reused.
  std::uint64_t id = 0;
  const Gpu* gpu = nullptr;
};

/// The CUDA driver, loaded on first need. Only `context` and `gpus` can initialize it.
class Driver {
 public:
  explicit Driver(Path library) : library_(std::move(library)) {}

  /// Throws kToolchain if it is missing, or is the toolkit's stub.
  const DriverApi& api() {
    const DriverApi* loaded = api_.peek();
    return loaded != nullptr ? *loaded : load();
  }

  const MoreApi& more() {
    return more_.get([this] { return MoreApi(api()); });
  }

  /// The newest CUDA that the driver supports, as 13000 for 13.0. Empty where there is no driver.
  std::optional<int> version();

  /// 0 if the thread has no context, or if nothing has loaded the driver through this object yet.
  std::uint64_t current_context_id() const {
    const DriverApi* api = api_.peek();
    unsigned long long id = 0;
    return api != nullptr && api->context_id(nullptr, &id) == CUDA_SUCCESS ? id + 1 : 0;
  }

  /// The current context if it is on `device`, else the device's primary context.
  Context context(int device);
  /// The same, but with an id of 0 where CUDA or a primary context would have to be started, which can take seconds.
  Context started_context(int device);

  /// Null if the thread has no context.
  const Gpu* current_gpu();

  /// If CUDA is not yet initialized here, a worker looks instead: a process that has called cuInit can't fork and use
  /// CUDA in the child. With an empty worker path there is no such choice. To `insist` is to look again now after a
  /// failure.
  const std::vector<Gpu>& gpus(const WorkerProgram& worker, bool insist = false);

 private:
  struct Probe {
    Once<std::vector<Gpu>> gpus;
    Refusal refusal;
  };

  const DriverApi& load();
  const std::vector<Gpu>& own_gpus();
  Context find_context(int device, bool may_start);
  Context primary_context(int device, bool may_start);

  Path library_;
  Once<DriverApi> api_;
  Once<MoreApi> more_;
  Refusal no_api_;
  Once<std::vector<Gpu>> own_gpus_;
  InsertOnlyTable<Probe, 2> probes_;  ///< By the variables that choose the GPUs.
  InsertOnlyTable<std::atomic<CUcontext>, 16> primary_contexts_;
};

inline constexpr std::string_view kListGpusVerb = "list-gpus";

/// The worker's side of `Driver::gpus`.
std::string serve_list_gpus(std::string_view request);

}  // namespace kjit
