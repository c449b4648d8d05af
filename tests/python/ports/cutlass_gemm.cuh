// D = A * B^T by CUTLASS's own warp-specialized sm_90 kernel, with TMA loads and wgmma. A and B are bf16, D is float.
//
// Under nvcc, host code turns a problem into the kernel's Params. Here `prepare` runs that code on one thread, and puts
// in the TMA descriptors, which only the driver can encode.

// clang-format off: CUTLASS's headers need this order.
#include <cuda.h>
#include <cutlass/cutlass.h>
#include <cute/tensor.hpp>
#include <cutlass/device_kernel.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// clang-format on

using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;
using Bf16 = cutlass::bfloat16_t;
using cutlass::arch::OpClassTensorOp, cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, RowMajor,
    4, float, RowMajor, 4, cutlass::epilogue::NoSmemWarpSpecialized>::CollectiveOp;
using Mainloop =
    cutlass::gemm::collective::CollectiveBuilder<Sm90, OpClassTensorOp, Bf16, RowMajor, 8, Bf16, ColumnMajor, 8, float,
                                                 Tile, Cluster, cutlass::gemm::collective::StageCount<4>,
                                                 cutlass::gemm::KernelTmaWarpSpecialized>::CollectiveOp;
using Gemm = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;

template <class Copy>
__device__ void set_descriptor(Copy& copy, const CUtensorMap& map) {
  static_assert(cute::size(typename Copy::Traits::SrcLayout{}) == 128 * 64 * 16, "one load moves one tile");
  memcpy(const_cast<cute::TmaDescriptor*>(copy.get_tma_descriptor()), &map, sizeof(map));
}

/// The maps are of [1, m, k] and [1, n, k], with boxes of [1, 128, 64] and a swizzle of 128 bytes. `sizes` gets the
/// bytes of Params, the threads of a block and its shared memory.
__global__ void prepare(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* d, int m,
                        int n, int k, Gemm::Params* params, int* sizes) {
  const Gemm::Arguments problem{cutlass::gemm::GemmUniversalMode::kGemm,
                                {m, n, k, 1},
                                {nullptr, {k, {}, 0}, nullptr, {k, {}, 0}},
                                {{1.0F, 0.0F}, nullptr, {n, {}, 0}, d, {n, {}, 0}}};
  *params = Gemm::to_underlying_arguments(problem, nullptr);
  set_descriptor(params->mainloop.tma_load_a, a);
  set_descriptor(params->mainloop.tma_load_b, b);
  sizes[0] = sizeof(Gemm::Params);
  sizes[1] = Gemm::MaxThreadsPerBlock;
  sizes[2] = Gemm::SharedStorageSize;
}
