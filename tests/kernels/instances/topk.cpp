#include <kjit/topk_v1.cuh>
#include <kjit/topk_v2.cuh>

#include "kernels/emulator/instances.hpp"

namespace kjit::kernels {
namespace {

const emulator::Instances kInstances(&topk<0>, &topk<512>, &topk<1024>, &topk_plan<kPlanBlock>);

}  // namespace
}  // namespace kjit::kernels
