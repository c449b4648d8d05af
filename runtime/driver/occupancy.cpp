// How many blocks and clusters of a kernel run at once.

#include <array>
#include <bit>
#include <utility>

#include "driver/driver_launch.hpp"
#include "driver/module.hpp"

namespace kjit {
namespace {

constexpr std::int64_t kMaxThreads = 1024;

/// Clusters were measured only on data-center chips. Thor is sm_101 before CUDA 13, and sm_110 from then on.
bool clusters_pay(Target gpu) { return gpu.has_clusters() && gpu.sm != 101 && gpu.sm < 110; }

/// 0 for a size that is not from 1 to kMaxThreads, so that the product can't overflow.
std::int64_t volume(const Dim3& dim) {
  const auto fits = [](std::int64_t size) { return size > 0 && size <= kMaxThreads; };
  return fits(dim.x) && fits(dim.y) && fits(dim.z) ? dim.x * dim.y * dim.z : 0;
}

}  // namespace

/// `query(context)` gives nothing for a failure that may pass, which counts as 0.
template <class Query>
int Module::remember(Answers& answers, std::size_t entry, const Launch& config, Query query) const {
  const std::optional<Context> context = context_of(config.stream);
  if (!context) return query(context).value_or(0);

  const auto pair = [](std::int64_t high, std::int64_t low) { return high * (std::int64_t{1} << 32U) + low; };
  const std::array shape{pair(config.block.x, config.cluster.x), pair(config.block.y, config.cluster.y),
                         pair(config.block.z, config.cluster.z), static_cast<std::int64_t>(config.shared_bytes),
                         std::bit_cast<std::int64_t>(context->handle)};
  std::atomic<int>& known = answers[{entry, context->id, shape}];
  if (const int remembered = known.load(std::memory_order_relaxed); remembered != 0) return remembered - 1;
  const std::optional<int> count = query(context);
  if (count) known.store(*count + 1, std::memory_order_relaxed);
  return count.value_or(0);
}

int Module::max_clusters(std::size_t entry, const Launch& config) const {
  if (!options_.clusters || !clusters_pay(gpu().target) || !is_representable(config)) return 0;
  return remember(max_clusters_, entry, config, [&](const auto&) { return query_clusters(entry, config); });
}

int Module::blocks_per_multiprocessor(std::size_t entry, const Launch& config) const {
  const std::int64_t threads = volume(config.block);
  if (threads == 0 || threads > kMaxThreads || std::cmp_greater(config.shared_bytes, gpu().max_shared_bytes)) return 0;
  const ContextScope scope(*api_, context_.handle);
  int count = 0;
  more_->max_active_blocks(&count, handle(entry), static_cast<int>(threads), config.shared_bytes);
  return count;
}

int Module::resident_blocks(std::size_t entry, const Launch& config) const {
  if (!is_representable(config)) return 0;
  return remember(resident_blocks_, entry, config, [&](const std::optional<Context>& context) -> std::optional<int> {
    if (is_one(config.cluster)) return blocks_per_multiprocessor(entry, config) * multiprocessors_of(context);
    const std::optional<int> clusters = gpu().target.has_clusters() ? query_clusters(entry, config) : 0;
    return clusters ? std::optional(*clusters * static_cast<int>(volume(config.cluster))) : std::nullopt;
  });
}

/// Green contexts came with CUDA 12.4. Before that every context had the whole GPU.
int Module::multiprocessors_of([[maybe_unused]] const std::optional<Context>& context) const {
#if CUDA_VERSION >= 12040
  if (int version = 0; context && api_->driver_version(&version) == CUDA_SUCCESS && version >= 12040) {
    CUdevResource resource{};
    more_->context_resource(context->handle, &resource, CU_DEV_RESOURCE_TYPE_SM);
    return static_cast<int>(resource.sm.smCount);
  }
#endif
  return gpu().multiprocessors;
}

/// A green context's stream runs this module's functions, but on its own multiprocessors. Empty if the driver won't
/// say.
std::optional<Context> Module::context_of(CUstream stream) const {
  // These stand for a stream of the current context, which in a launch is the module's.
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return context_;
  CUcontext handle = nullptr;
  if (api_->stream_context(stream, &handle) != CUDA_SUCCESS) return std::nullopt;
  if (handle == context_.handle) return context_;
  unsigned long long id = 0;
  if (api_->context_id(handle, &id) != CUDA_SUCCESS) return std::nullopt;
  return Context{.handle = handle, .id = id + 1, .gpu = context_.gpu};
}

/// Empty for a failure that says nothing of the shape.
std::optional<int> Module::query_clusters(std::size_t entry, const Launch& config) const {
  const DriverLaunch launch({config.cluster, config.block, config.cluster, config.shared_bytes, config.stream}, false,
                            true);
  const ContextScope scope(*api_, context_.handle);
  int count = 0;
  const CUresult result = api_->max_active_clusters(&count, handle(entry), launch.get());
  if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE) return 0;
  return result == CUDA_SUCCESS ? std::optional(count) : std::nullopt;
}

int Kernel::max_clusters(const Launch& config) const { return module_->max_clusters(entry_, config); }
int Kernel::blocks_per_multiprocessor(const Launch& config) const {
  return module_->blocks_per_multiprocessor(entry_, config);
}
int Kernel::resident_blocks(const Launch& config) const { return module_->resident_blocks(entry_, config); }

}  // namespace kjit
