#pragma once

// Writes the plan: {threshold, count}, then {row, length} for each row longer than the threshold, in order, then zeros.
// One block walks the batch.

#include <kjit/topk/params.h>

#include <kjit/common/slots.cuh>
#include <kjit/common/warp.cuh>

namespace kjit::kernels {

template <u32 kBlock>
__global__ void __launch_bounds__(kBlock) topk_plan(const __grid_constant__ TopkPlanParams p) {
  auto& shared = dynamic_shared<PlanShared>();
  const auto write = [&](u32 plan_row, u32 first, u32 second) {
    char* row = p.plan.data + plan_row * p.plan.stride;
    store_global(row, Bytes<4>{first});
    store_global(row + sizeof(u32), Bytes<4>{second});
  };

  pdl_wait();
  pdl_trigger();

  u32 count = 0;
  for (u32 first = 0; first < p.rows; first += kBlock) {
    const u32 row = first + threadIdx.x;
    IndexRef length(p.lengths, min(row, p.rows - 1));
    length.request();
    const u32 is_long = row < p.rows && length.value() > p.threshold ? 1 : 0;
    const u32 running = warp_running_sum(is_long);
    if (lane_id() == kWarpSize - 1) shared.warp_totals[warp_id()] = running;
    __syncthreads();
    const u32 total = lane_id() < warp_count() ? shared.warp_totals[lane_id()] : 0;
    const u32 place = count + __reduce_add_sync(kAllLanes, lane_id() < warp_id() ? total : 0) + running - is_long;
    if (is_long != 0) write(place + 1, row, length.clamped(0x7FFFFFFF));
    count += __reduce_add_sync(kAllLanes, total);
    __syncthreads();
  }
  if (threadIdx.x == 0) write(0, static_cast<u32>(p.threshold), count);
  for (u32 place = count + threadIdx.x; place < p.rows; place += kBlock) write(place + 1, 0, 0);
}

}  // namespace kjit::kernels
