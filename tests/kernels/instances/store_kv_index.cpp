#include <kjit/store_kv_index.cuh>

#include "kernels/emulator/instances.hpp"

namespace kjit::kernels {
namespace {

template <u32 kHeadBytes>
emulator::Instances heads() {
  return emulator::Instances(&store_kv_index<kHeadBytes, true>, &store_kv_index<kHeadBytes, false>);
}

const emulator::Instances kInstances[] = {heads<16>(), heads<80>(), heads<256>(), heads<1040>()};

}  // namespace
}  // namespace kjit::kernels
