#include <kjit/qknorm_rope_store.cuh>

#include "kernels/emulator/instances.hpp"

namespace kjit::kernels {
namespace {

template <u32 kHeadDim, u32 kRopeDim, bool kIsNeox, class T, class Kv, Norm kNorm>
emulator::Instances key() {
  using Layout = HeadLayout<kHeadDim, kRopeDim, kIsNeox>;
  return emulator::Instances(&qknorm_rope_store<T, Kv, Layout, kNorm, 1, true>,
                             &qknorm_rope_store<T, Kv, Layout, kNorm, kBatchHeads, true>,
                             &qknorm_rope_store<T, Kv, Layout, kNorm, 1, false>);
}

const emulator::Instances kInstances[] = {
    key<128, 128, true, Bf16, Bf16, Norm::rms>(),     key<48, 18, true, Fp16, Fp16, Norm::rms>(),
    key<128, 64, true, Bf16, Fp8E4m3, Norm::gemma>(), key<64, 64, false, Fp16, Fp8E5m2, Norm::none>(),
    key<24, 10, false, Fp16, Fp8E4m3, Norm::rms>(),   key<128, 128, true, Bf16, Fp8E4m3, Norm::rms>(),
    key<128, 128, true, Bf16, Bf16, Norm::none>(),    key<128, 64, true, Bf16, Bf16, Norm::gemma>(),
};

}  // namespace
}  // namespace kjit::kernels
