// A server's use of kjit in small: prewarm, ask, preload, then store three tokens' K and V rows in their caches.

#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <kjit/kjit.hpp>
#include <numeric>
#include <vector>

#include "../device_vector.hpp"

namespace {

constexpr std::int64_t kTokens = 3;
constexpr std::int64_t kSlots = 8;
constexpr std::int64_t kWidth = 512;
constexpr std::int64_t kRowBytes = kWidth * sizeof(float);

bool store_and_verify(kjit::Runtime& runtime) {
  const std::vector<std::int64_t> slots{5, 0, 2};
  std::vector<float> k(kTokens * kWidth);
  std::vector<float> v(kTokens * kWidth);
  std::iota(k.begin(), k.end(), 1.0F);
  std::iota(v.begin(), v.end(), 10000.0F);
  const std::vector<float> empty(kSlots * kWidth);

  const example::DeviceVector device_k(k);
  const example::DeviceVector device_v(v);
  const example::DeviceVector k_cache(empty);
  const example::DeviceVector v_cache(empty);
  const example::DeviceVector device_slots(slots);
  kjit::ops::store_cache(runtime,
                         {.k = kjit::Tensor::dense(device_k.data(), kjit::fp32, {kTokens, kWidth}),
                          .v = kjit::Tensor::dense(device_v.data(), kjit::fp32, {kTokens, kWidth}),
                          .k_cache = kjit::Tensor::dense(k_cache.data(), kjit::fp32, {kSlots, kWidth}),
                          .v_cache = kjit::Tensor::dense(v_cache.data(), kjit::fp32, {kSlots, kWidth}),
                          .indices = kjit::Tensor::dense(device_slots.data(), kjit::int64, {kTokens})},
                         /*stream=*/nullptr);

  const auto expected = [&](const std::vector<float>& rows) {
    std::vector<float> cache = empty;
    for (auto row = rows.begin(); const std::int64_t slot : slots) {
      std::copy_n(row, kWidth, cache.begin() + slot * kWidth);
      row += kWidth;
    }
    return cache;
  };
  return k_cache.to_host() == expected(k) && v_cache.to_host() == expected(v);
}

}  // namespace

int main() try {
  kjit::Runtime runtime;
  const bool gpu = example::has_gpu(runtime);
  const kjit::Target target = gpu ? runtime.gpus().front().target : kjit::Target{90};

  // Neither of these needs a GPU or starts CUDA.
  const std::array specs{kjit::ops::store_cache_template()(kRowBytes)};
  for (const kjit::Prewarmed& result : runtime.prewarm(specs, {.targets = {target}})) {
    if (result.status == kjit::PrewarmStatus::kFailed) throw std::runtime_error(result.error);
  }
  const kjit::Support support = kjit::ops::can_use_store_cache(runtime, kRowBytes, kRowBytes, target);
  if (!support) throw std::runtime_error(support.reason());
  std::cout << "store_cache is usable on " << target.name() << ": " << runtime.stats().compiles << " compiled, "
            << runtime.stats().disk_hits << " from the cache\n";

  if (!gpu) {
    std::cout << "There is no GPU, so dispatch was skipped.\n";
    return 0;
  }
  example::use_first_gpu();
  runtime.preload(specs);
  if (!store_and_verify(runtime)) throw std::runtime_error("the caches hold the wrong rows");
  std::cout << "Dispatched and verified on " << runtime.gpus().front().name << ".\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
