#include <kjit/store_cache.cuh>

#include "kernels/emulator/instances.hpp"

namespace kjit::kernels {
namespace {

template <u32 kRowBytes, u32 kVRowBytes = kRowBytes>
emulator::Instances rows() {
  return emulator::Instances(&store_cache<kRowBytes, kVRowBytes>, &store_cache_unaligned<kRowBytes, kVRowBytes>);
}

const emulator::Instances kInstances[] = {
    rows<4>(),    rows<92>(),   rows<128>(),     rows<192>(),      rows<196>(),      rows<200>(),
    rows<256>(),  rows<384>(),  rows<392>(),     rows<400>(),      rows<512>(),      rows<1024>(),
    rows<2048>(), rows<4096>(), rows<92, 512>(), rows<256, 384>(), rows<384, 256>(),
};

}  // namespace
}  // namespace kjit::kernels
