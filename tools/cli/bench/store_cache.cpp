#include "kjit/ops/store_cache.hpp"

#include <algorithm>
#include <span>

#include "cli/bench/bench.hpp"
#include "kernels/store_cache_params.h"

namespace kjit::cli {
namespace {

constexpr std::int64_t kMaxSlots = std::int64_t{1} << 20U;
constexpr std::int64_t kTypicalRowBytes = 2048;

/// Sets of random bf16 K and V rows, each token with a random slot of its own.
class Trial {
 public:
  Trial(Meter& meter, std::int64_t row_bytes, std::int64_t tokens)
      : meter_(&meter),
        row_bytes_(row_bytes),
        tokens_(tokens),
        sets_(Meter::sets(2 * tokens * row_bytes)),
        rows_(std::max(std::min(kMaxSlots, meter.cache_bytes() / (2 * row_bytes)), sets_ * tokens)),
        slots_(meter.rig().distinct_slots(sets_ * tokens, rows_)),
        indices_(meter.rig().device, slots_),
        inputs_(meter.random_buffer(sets_ * 2 * tokens * row_bytes)),
        k_cache_(meter.buffer(rows_ * row_bytes)),
        v_cache_(meter.buffer(rows_ * row_bytes)) {}

  Timing time() {
    const auto launch = [this](std::int64_t set) { store(arguments(set)); };
    check([&] { launch(0); });
    return {meter_->launch_time(sets_, launch), meter_->copy_time(inputs_, sets_)};
  }

  /// The bare launch is checked like the op, so the two are known to do the same work.
  HostCost host_cost() {
    Rig& rig = meter_->rig();
    const ops::StoreCacheArgs args = arguments(0);
    kernels::StoreCacheParams params{.k = {k(0), k_cache_.data(), row_bytes_, row_bytes_},
                                     .v = {v(0), v_cache_.data(), row_bytes_, row_bytes_},
                                     .slots = {.indices = {indices_.data(), size_of(int64), true},
                                               .limit = rows_,
                                               .reserved = -1,
                                               .skip_negative = false},
                                     .tokens = tokens_,
                                     .unit = kernels::kWidestAccess};
    const std::int64_t threads = tokens_ * row_bytes_ / params.unit;
    const Spec spec = ops::store_cache_template()(row_bytes_).resolved(rig.gpu.target, rig.runtime.config().pdl);
    constexpr std::int64_t kSmallBatchBlock = 128;
    gpu::BareLaunch bare(
        rig.device, rig.runtime.kernel(spec).handle(),
        {.grid = (threads + kSmallBatchBlock - 1) / kSmallBatchBlock, .block = kSmallBatchBlock, .stream = rig.stream},
        spec.uses_pdl(), {&params});
    const auto op = [&] { store(args); };
    check(op);
    check(std::ref(bare));
    return meter_->host_cost(op, std::ref(bare));
  }

 private:
  const char* k(std::int64_t set) const { return inputs_.data() + set * 2 * tokens_ * row_bytes_; }
  const char* v(std::int64_t set) const { return k(set) + tokens_ * row_bytes_; }

  ops::StoreCacheArgs arguments(std::int64_t set) const {
    const std::int64_t width = row_bytes_ / size_of(bf16);
    const int device = meter_->rig().gpu.ordinal;
    return {.k = Tensor::dense(k(set), bf16, {tokens_, width}, device),
            .v = Tensor::dense(v(set), bf16, {tokens_, width}, device),
            .k_cache = Tensor::dense(k_cache_.data(), bf16, {rows_, width}, device),
            .v_cache = Tensor::dense(v_cache_.data(), bf16, {rows_, width}, device),
            .indices = Tensor::dense(indices_.data() + set * tokens_ * size_of(int64), int64, {tokens_}, device)};
  }

  void store(const ops::StoreCacheArgs& args) const {
    ops::store_cache(meter_->rig().runtime, args, meter_->rig().stream);
  }

  void check(const std::function<void()>& launch_first_set) {
    k_cache_.fill(0);
    v_cache_.fill(0);
    meter_->rig().device.synchronize();
    launch_first_set();
    const auto slots = std::span(slots_).first(static_cast<std::size_t>(tokens_));
    meter_->expect_stored("k_cache", k_cache_, k(0), row_bytes_, slots);
    meter_->expect_stored("v_cache", v_cache_, v(0), row_bytes_, slots);
  }

  Meter* meter_;
  std::int64_t row_bytes_;
  std::int64_t tokens_;
  std::int64_t sets_;
  std::int64_t rows_;
  std::vector<std::int64_t> slots_;
  gpu::Buffer indices_;
  gpu::Buffer inputs_;
  gpu::Buffer k_cache_;
  gpu::Buffer v_cache_;
};

}  // namespace

OpBench store_cache_bench() {
  OpBench bench{.kernel = "store_cache",
                .limit = "device copy",
                .cases = {},
                .typical = "row_bytes=" + std::to_string(kTypicalRowBytes),
                .host_cost = [](Meter& meter) { return Trial(meter, kTypicalRowBytes, 1).host_cost(); }};
  for (const std::int64_t row_bytes : {256, 2048, 8192}) {
    for (const std::int64_t tokens : {1, 32, 256, 4096, 16384}) {
      bench.cases.push_back({"row_bytes=" + std::to_string(row_bytes) + " tokens=" + std::to_string(tokens),
                             [=](Meter& meter) { return Trial(meter, row_bytes, tokens).time(); }});
    }
  }
  return bench;
}

}  // namespace kjit::cli
