#include <vector>

#include "kernels/harness/rig.hpp"
#include "support/catch.hpp"
#include "workloads/float_format.hpp"

namespace kjit::testing {
namespace {

constexpr const char* kSource = R"(
#include <kjit/prelude.cuh>

template <class T>
__global__ void round_each(const float* inputs, unsigned* alone, unsigned* high_halves) {
  alone[blockIdx.x] = T(inputs[blockIdx.x]).bits;
  high_halves[blockIdx.x] = T::pack(1.0F, inputs[blockIdx.x]) >> 8 * sizeof(T);
}

template <class T>
__global__ void decode_each(float* values) {
  T value;
  value.bits = blockIdx.x;
  values[blockIdx.x] = value;
}
)";

}  // namespace

TEST_CASE("the prelude's small floats round to the nearest value on the GPU", "[floats]") {
  Rig& on = rig();
  const Template& convert = on.runtime.add({.name = "convert",
                                            .source = kSource,
                                            .entries = {"round_each<{dtype}>", "decode_each<{dtype}>"},
                                            .params = {dtype("dtype")}});
  preload(convert, "dtype=fp16,bf16,fp8_e4m3,fp8_e5m2");
  for (const DType type : {fp16, bf16, fp8_e4m3, fp8_e5m2}) {
    CAPTURE(name_of(type));
    const FloatFormat format(type);
    const Kernel kernel = on.runtime.kernel(convert(type));
    const std::vector<float> inputs = format.hard_inputs();
    const gpu::Buffer uploaded(on.device, inputs);
    const gpu::Buffer alone(on.device, uploaded.size());
    const gpu::Buffer high_halves(on.device, uploaded.size());
    kernel.launch({.grid = inputs.size(), .stream = on.stream}, uploaded.data(), alone.data(), high_halves.data());
    CHECK(format.rounding_errors(inputs, alone.download<std::uint32_t>()) == "");
    CHECK(format.rounding_errors(inputs, high_halves.download<std::uint32_t>()) == "");

    const gpu::Buffer decoded(on.device, format.codes() * sizeof(float));
    kernel.entry(1).launch({.grid = format.codes(), .stream = on.stream}, decoded.data());
    CHECK(format.decoding_errors(decoded.download<float>()) == "");
  }
}

}  // namespace kjit::testing
