// Sorts each row and gives its running sums, with CUB's umbrella header alone.

#include <cub/cub.cuh>

template <int kThreads, int kItems>
__global__ void sort_and_sum(int* rows, int* sums) {
  using Load = cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, kThreads, kItems>;
  using Scan = cub::BlockScan<int, kThreads>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Sort::TempStorage sort;
    typename Scan::TempStorage scan;
  } shared;

  const int start = blockIdx.x * kThreads * kItems;
  int items[kItems];
  Load(shared.load).Load(rows + start, items);
  __syncthreads();
  Sort(shared.sort).Sort(items);
  __syncthreads();
  cub::StoreDirectBlocked(threadIdx.x, rows + start, items);
  Scan(shared.scan).InclusiveSum(items, items);
  cub::StoreDirectBlocked(threadIdx.x, sums + start, items);
}
