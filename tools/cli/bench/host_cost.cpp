// The one op whose call is timed against a bare launch.

#include <stdexcept>

#include "cli/bench/meter.hpp"
#include "kernels/store_cache_params.h"
#include "workloads/ops/store_cache.hpp"

namespace kjit::cli {

HostCost store_cache_host_cost() {
  constexpr std::int64_t kRowBytes = 2048;
  workloads::Rig& rig = workloads::rig();
  const workloads::StoreCase description{.tokens = 1, .row_bytes = kRowBytes};
  workloads::StoreCall call(description);
  const ops::StoreCacheArgs& args = call.args;
  const auto copy = [](const Tensor& rows, const Tensor& cache) {
    return kernels::RowCopy{static_cast<const char*>(rows.data),
                            rows.stride_bytes(0),
                            {static_cast<char*>(cache.data), cache.stride_bytes(0), {}, 0, {}, 0}};
  };
  kernels::StoreCacheParams params{
      .k = copy(args.k, args.k_cache),
      .v = copy(args.v, args.v_cache),
      .slots = {.indices = {static_cast<const char*>(args.indices.data), size_of(int64), true},
                .count = 1,
                .limit = args.k_cache.shape[0],
                .reserved = -1,
                .skip_negative = false},
      .unit = kernels::kWidestAccess};
  const Spec spec = description.spec().resolved(rig.gpu.target, rig.config.pdl);
  gpu::BareLaunch bare(rig.device, rig.runtime.kernel(spec).handle(),
                       {.grid = 1, .block = kRowBytes / params.unit, .stream = rig.stream}, spec.uses_pdl(), {&params});
  const std::function<void()> op = [&] { ops::store_cache(rig.runtime, args, rig.stream); };

  // Both are checked, so the two are known to do the same work.
  for (std::uint64_t seed = 1; const std::function<void()>& launch : {op, std::function<void()>(std::ref(bare))}) {
    call.refill(seed++);
    call.arena.upload();
    launch();
    if (const std::string errors = call.errors(); !errors.empty()) throw std::runtime_error(errors);
  }
  return host_cost(op, std::ref(bare));
}

}  // namespace kjit::cli
