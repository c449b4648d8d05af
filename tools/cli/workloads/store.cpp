#include <array>

#include "cli/workloads/arrays.hpp"
#include "cli/workloads/workloads.hpp"
#include "kjit/ops/store_cache.hpp"
#include "kjit/ops/store_kv_index.hpp"

namespace kjit::cli {
namespace {

enum Part : std::uint8_t { kK, kV, kIdxK, kIdxV };
constexpr std::array kCacheNames{"k_cache", "v_cache", "idx_k_cache", "idx_v_cache"};

class Store : public Workload {
 public:
  Store(Rig& rig, const StoreShape& shape, std::int64_t sets)
      : rig_(&rig),
        shape_(shape),
        stride_(shape.lead + shape.bytes() / shape.tokens),
        projection_(rig, random_bytes(rig, shape.tokens * stride_), sets),
        slots_(rig, shape.tokens, sets, shape.index_dtype, shape.padded) {
    for (std::int64_t part = kK, start = shape.lead; part < kIdxK + shape.index_heads; ++part) {
      const std::int64_t width = part < kIdxK ? shape.row_bytes : shape.head_bytes;
      parts_.push_back({start, width, {rig, random_bytes(rig, slots_.rows() * width)}});
      start += width;
    }
  }

  void launch(std::int64_t set) const override {
    const auto rows = [&](Part part) {
      const Columns& columns = parts_[part];
      return Tensor::strided(projection_.device(set) + columns.start, uint8, {shape_.tokens, columns.width},
                             {stride_, 1});
    };
    const auto cache = [&](Part part) {
      return Tensor::dense(parts_[part].cache.device(), uint8, {slots_.rows(), parts_[part].width});
    };
    if (shape_.index_heads == 0) {
      const ops::StoreCacheArgs args{rows(kK), rows(kV), cache(kK), cache(kV), slots_.tensor(set), slots_.options()};
      return ops::store_cache(rig_->runtime, args, rig_->stream);
    }
    ops::StoreKvIndexArgs args{.k = rows(kK),
                               .v = rows(kV),
                               .k_cache = cache(kK),
                               .v_cache = cache(kV),
                               .idx_k = rows(kIdxK),
                               .idx_k_cache = cache(kIdxK),
                               .indices = slots_.tensor(set),
                               .slots = slots_.options()};
    if (shape_.index_heads == 2) {
      args.idx_v = rows(kIdxV);
      args.idx_v_cache = cache(kIdxV);
    }
    ops::store_kv_index(rig_->runtime, args, rig_->stream);
  }

  void verify() const override {
    for (std::size_t part = 0; const Columns& columns : parts_) {
      slots_.expect_stored(kCacheNames.at(part++), columns.cache, [&](std::int64_t token, std::uint8_t* row) {
        std::copy_n(projection_.host().begin() + token * stride_ + columns.start, columns.width, row);
      });
    }
  }

 private:
  /// Of the projection, and where they go.
  struct Columns {
    std::int64_t start;
    std::int64_t width;
    Array<std::uint8_t> cache;
  };

  Rig* rig_;
  StoreShape shape_;
  std::int64_t stride_;
  Array<std::uint8_t> projection_;
  RowNumbers slots_;
  std::vector<Columns> parts_;
};

}  // namespace

Spec StoreShape::spec() const {
  return index_heads == 0 ? ops::store_cache_template()(row_bytes) : ops::store_kv_index_template()(head_bytes);
}

std::unique_ptr<Workload> StoreShape::make(Rig& rig, std::int64_t sets) const {
  return std::make_unique<Store>(rig, *this, sets);
}

}  // namespace kjit::cli
