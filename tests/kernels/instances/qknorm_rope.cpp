#include <kjit/qknorm_rope.cuh>

#include "kernels/emulator/instances.hpp"

namespace kjit::kernels {
namespace {

template <u32 kHeadDim, u32 kRopeDim, bool kIsNeox, class T, class Table, bool kRoundFirst = false>
emulator::Instances key() {
  using Layout = HeadLayout<kHeadDim, kRopeDim, kIsNeox>;
  return emulator::Instances(&qknorm_rope<T, Table, Layout, kRoundFirst, 1, true>,
                             &qknorm_rope<T, Table, Layout, kRoundFirst, kBatchHeads, true>,
                             &qknorm_rope<T, Table, Layout, kRoundFirst, 1, false>);
}

const emulator::Instances kInstances[] = {
    key<128, 128, true, Bf16, float>(),       key<128, 64, true, Bf16, float>(),   key<128, 96, true, Fp16, Fp16>(),
    key<64, 64, false, Bf16, Bf16, true>(),   key<48, 18, true, Fp16, float>(),    key<8, 2, false, Bf16, Bf16>(),
    key<264, 132, true, Fp16, float, true>(), key<512, 512, false, Fp16, float>(), key<64, 64, false, Fp16, float>(),
};

}  // namespace
}  // namespace kjit::kernels
