// Declares scale.cuh, asks which of its specializations can be used, and launches one.

#include <cstdint>
#include <iostream>
#include <kjit/kjit.hpp>
#include <numeric>
#include <vector>

#include "../device_vector.hpp"

#ifndef SCALE_CUH
#define SCALE_CUH "scale.cuh"
#endif

namespace {

constexpr std::int64_t kRows = 4;
constexpr std::int64_t kWidth = 256;

bool scale_and_verify(kjit::Runtime& runtime, const kjit::Template& scale) {
  std::vector<float> values(kRows * kWidth);
  std::iota(values.begin(), values.end(), 0.0F);
  const example::DeviceVector device(values);

  runtime.kernel(scale(kWidth, kjit::fp32)).launch({.grid = kRows, .block = 128}, device.data(), 0.5F);

  for (float& value : values) value /= 2;
  return device.to_host() == values;
}

}  // namespace

int main() try {
  kjit::Runtime runtime;
  const kjit::Template& scale = runtime.add({
      .name = "scale",
      .file = SCALE_CUH,
      .entries = {"scale_rows<{width}, {dtype}>"},
      .params = {kjit::integer("width").multiple_of(8).range(8, 8192),
                 kjit::dtype("dtype").one_of({kjit::fp16, kjit::bf16, kjit::fp32}), kjit::pdl()},
  });

  const bool gpu = example::has_gpu(runtime);
  const kjit::Target target = gpu ? runtime.gpus().front().target : kjit::Target{90};
  for (const kjit::Spec& spec : {scale(kWidth, kjit::fp32), scale(kWidth, kjit::bf16), scale(100, kjit::bf16)}) {
    const kjit::Support support = runtime.can_use(spec, target);
    std::cout << spec.text() << ": " << (support ? "yes" : "no, " + support.reason()) << '\n';
  }

  if (!gpu) {
    std::cout << "There is no GPU, so dispatch was skipped.\n";
    return 0;
  }
  example::use_first_gpu();
  if (!scale_and_verify(runtime, scale)) throw std::runtime_error("the rows hold the wrong values");
  std::cout << "Dispatched and verified on " << runtime.gpus().front().name << ".\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
