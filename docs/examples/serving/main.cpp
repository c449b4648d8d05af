// The outline of a server. At start it prewarms, asks which models kjit can serve, and preloads. Then threads share the
// one runtime, each with a stream and a KV cache of its own, and run decode steps: by replaying a graph where kjit said
// yes, and by plain copies where it said no.

#include <algorithm>
#include <cstdint>
#include <future>
#include <iostream>
#include <kjit/kjit.hpp>
#include <random>
#include <vector>

#include "stream.hpp"

namespace {

using Bytes = std::vector<std::uint8_t>;
using example::DeviceVector;

constexpr unsigned kThreadsPerModel = 2;
constexpr std::int64_t kSteps = 16;
constexpr std::int64_t kBatch = 8;
constexpr std::int64_t kSlots = kBatch * kSteps;

struct Model {
  std::int64_t row_bytes = 0;
  bool use_kjit = false;
};

/// K or V: a step's rows, their cache, and what that should hold.
struct Rows {
  explicit Rows(std::int64_t row_bytes)
      : expected(kSlots * row_bytes), batch(Bytes(kBatch * row_bytes)), cache(expected) {}

  Bytes expected;
  DeviceVector<std::uint8_t> batch;
  DeviceVector<std::uint8_t> cache;
};

void serve(kjit::Runtime& runtime, Model model, unsigned seed) {
  example::use_first_gpu();
  const std::int64_t width = model.row_bytes;
  Rows k(width);
  Rows v(width);
  std::vector<std::int64_t> slots(kBatch);
  const DeviceVector device_slots(slots);
  example::call_driver("cuStreamSynchronize", kjit::Stream{});  // Those were filled on the default stream.

  // A graph keeps the addresses, so each step writes its rows and slots to the same places.
  const example::Stream stream;
  const auto store = [&] {
    kjit::ops::store_cache(runtime,
                           {.k = kjit::Tensor::dense(k.batch.data(), kjit::uint8, {kBatch, width}),
                            .v = kjit::Tensor::dense(v.batch.data(), kjit::uint8, {kBatch, width}),
                            .k_cache = kjit::Tensor::dense(k.cache.data(), kjit::uint8, {kSlots, width}),
                            .v_cache = kjit::Tensor::dense(v.cache.data(), kjit::uint8, {kSlots, width}),
                            .indices = kjit::Tensor::dense(device_slots.data(), kjit::int64, {kBatch})},
                           stream.handle());
  };
  example::Stream::Graph graph = model.use_kjit ? stream.capture(store) : nullptr;
  const auto fallback = [&](const Rows& rows) {
    for (std::int64_t token = 0; token < kBatch; ++token) {
      stream.copy(rows.cache.data() + slots[token] * width, rows.batch.data() + token * width, width);
    }
  };

  std::mt19937 random(seed);
  for (std::int64_t step = 0; step < kSteps; ++step) {
    for (std::int64_t token = 0; token < kBatch; ++token) slots[token] = token * kSteps + step;
    for (Rows* rows : {&k, &v}) {
      Bytes batch(kBatch * width);  // It stands for the model's output.
      std::ranges::generate(batch, std::ref(random));
      stream.upload(rows->batch.data(), batch);
      for (std::int64_t token = 0; token < kBatch; ++token) {
        std::copy_n(&batch[token * width], width, &rows->expected[slots[token] * width]);
      }
    }

    if (model.use_kjit) {
      stream.upload(device_slots.data(), slots);
      stream.replay(graph);
    } else {
      fallback(k);
      fallback(v);
    }
  }

  stream.synchronize();
  if (k.cache.to_host() != k.expected || v.cache.to_host() != v.expected) {
    throw std::runtime_error("a cache holds the wrong rows");
  }
}

}  // namespace

int main() try {
  kjit::Runtime runtime;
  const bool gpu = example::has_gpu(runtime);
  const kjit::Target target = gpu ? runtime.gpus().front().target : kjit::Target{90};
  std::vector<Model> models{{.row_bytes = 2048}, {.row_bytes = 256}, {.row_bytes = 250}};

  // Build in parallel, so that the questions below are answered at once. A build that fails becomes a no.
  std::vector<kjit::Spec> specs;
  specs.reserve(models.size());
  for (const Model& model : models) specs.push_back(kjit::ops::store_cache_template()(model.row_bytes));
  runtime.prewarm(specs, {.targets = {target}});

  std::vector<kjit::Spec> usable;
  for (auto spec = specs.begin(); Model & model : models) {
    const kjit::Support support = runtime.can_use(*spec, target);
    model.use_kjit = static_cast<bool>(support);
    std::cout << model.row_bytes << "-byte rows: " << (support ? "kjit" : "fallback, since " + support.reason())
              << '\n';
    if (support) usable.push_back(*spec);
    ++spec;
  }
  if (!gpu) {
    std::cout << "There is no GPU, so dispatch was skipped.\n";
    return 0;
  }

  // Loading a module waits for running kernels, so do it before there are any.
  runtime.preload(usable, /*device=*/0);
  const std::uint64_t loaded = runtime.stats().memory_entries;

  std::vector<std::future<void>> threads;
  for (const Model& model : models) {
    for (unsigned copy = 0; copy < kThreadsPerModel; ++copy) {
      threads.push_back(std::async(std::launch::async, serve, std::ref(runtime), model, threads.size()));
    }
  }
  for (std::future<void>& thread : threads) thread.get();
  std::cout << "Dispatched and verified on " << threads.size() << " threads, with "
            << runtime.stats().memory_entries - loaded << " modules loaded while serving.\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
