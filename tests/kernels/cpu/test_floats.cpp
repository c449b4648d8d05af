#include <cmath>
#include <vector>

#include "kernels/harness/rig.hpp"
#include "support/catch.hpp"
#include "workloads/float_format.hpp"

// Last, since it defines CUDA's keywords.
#include <kjit/common/floats.cuh>

namespace kjit::testing {
namespace {

template <class T>
void check_conversions(DType dtype) {
  CAPTURE(name_of(dtype));
  const FloatFormat format(dtype);
  const std::vector<float> inputs = format.hard_inputs();
  std::vector<std::uint32_t> alone;
  std::vector<std::uint32_t> high_halves;
  for (const float input : inputs) {
    alone.push_back(T(input).bits);
    high_halves.push_back(u32{T::pack(1.0F, input)} >> 8 * sizeof(T));
  }
  CHECK(format.rounding_errors(inputs, alone) == "");
  CHECK(format.rounding_errors(inputs, high_halves) == "");

  std::vector<float> decoded;
  for (std::uint32_t code = 0; code < format.codes(); ++code) {
    T value{};
    value.bits = static_cast<decltype(value.bits)>(code);
    decoded.push_back(value);
  }
  CHECK(format.decoding_errors(decoded) == "");
}

}  // namespace

TEST_CASE("the reference formats have their published landmarks", "[floats]") {
  CHECK(FloatFormat(fp8_e4m3).decode(0x7E) == 448);
  CHECK(FloatFormat(fp8_e4m3).decode(0x01) == 0x1p-9);
  CHECK(std::isnan(FloatFormat(fp8_e4m3).decode(0xFF)));
  CHECK(FloatFormat(fp8_e4m3).nearest(-1e9) == 0xFE);
  CHECK(FloatFormat(fp8_e5m2).decode(0x7B) == 57344);
  CHECK(FloatFormat(fp8_e5m2).decode(0x01) == 0x1p-16);
  CHECK(FloatFormat(fp16).nearest(65519) == 0x7BFF);
  CHECK(FloatFormat(fp16).nearest(65520) == 0x7C00);
  CHECK(FloatFormat(bf16).nearest(1 + 0x1p-8) == 0x3F80);
  CHECK(FloatFormat(bf16).nearest(1 + 0x3p-8) == 0x3F82);
}

TEST_CASE("software fp8 rounds to the nearest value and saturates", "[floats]") {
  check_conversions<Fp8E4m3>(fp8_e4m3);
  check_conversions<Fp8E5m2>(fp8_e5m2);
}

TEST_CASE("fp16 and bf16 round to the nearest value on the emulator", "[floats]") {
  check_conversions<Fp16>(fp16);
  check_conversions<Bf16>(bf16);
}

}  // namespace kjit::testing
