// Subtracts the greatest of x from all of x, in one launch. Each block finds its own greatest, and reads all the
// others' after a grid-wide sync.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <cfloat>
#include <cstddef>

namespace cg = cooperative_groups;

/// A block is one warp, and `tops` has a place for each block.
__global__ void subtract_max(float* x, std::size_t n, float* tops) {
  const cg::grid_group grid = cg::this_grid();
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());

  float top = -FLT_MAX;
  for (std::size_t i = grid.thread_rank(); i < n; i += grid.size()) top = fmaxf(top, x[i]);
  top = cg::reduce(warp, top, cg::greater<float>());
  if (warp.thread_rank() == 0) tops[blockIdx.x] = top;

  grid.sync();

  for (uint block = warp.thread_rank(); block < gridDim.x; block += warp.size()) top = fmaxf(top, tops[block]);
  top = cg::reduce(warp, top, cg::greater<float>());
  for (std::size_t i = grid.thread_rank(); i < n; i += grid.size()) x[i] -= top;
}
