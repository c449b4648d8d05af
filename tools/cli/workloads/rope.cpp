#include <cmath>
#include <cstring>
#include <numbers>

#include "cli/workloads/arrays.hpp"
#include "cli/workloads/small_float.hpp"
#include "cli/workloads/workloads.hpp"
#include "kjit/ops/qknorm_rope.hpp"

namespace kjit::cli {
namespace {

using Codes = std::vector<std::uint16_t>;

constexpr float kEps = 1e-3F;  // Large enough to show in the result.
constexpr float kKScale = 0.37F;
constexpr float kVScale = 0.003F;  // The largest values saturate.

/// What the kernel's fp32 arithmetic may lose before its one rounding, relative to the size of a pair.
constexpr double kArithmeticError = 0x1p-18;

/// In a larger batch only this many tokens, evenly spread, have their arithmetic repeated on the host.
constexpr std::int64_t kVerifiedTokens = 512;

Codes random_codes(Rig& rig, std::int64_t count, const SmallFloat& format) {
  std::uniform_real_distribution<double> uniform(-2, 2);
  return random_values(count, [&] { return format.encode(uniform(rig.random)); });
}

std::vector<float> random_table(Rig& rig, std::int64_t rows, std::int64_t rope_dim) {
  std::uniform_real_distribution<float> uniform(0, 2 * std::numbers::pi_v<float>);
  std::vector<float> table(static_cast<std::size_t>(rows * rope_dim));
  for (auto row = table.begin(); row != table.end(); row += rope_dim) {
    for (std::int64_t pair = 0; pair < rope_dim / 2; ++pair) {
      const float angle = uniform(rig.random);
      row[pair] = std::cos(angle);
      row[pair + rope_dim / 2] = std::sin(angle);
    }
  }
  return table;
}

class Rope : public Workload {
 public:
  Rope(Rig& rig, const RopeShape& shape, std::int64_t sets)
      : rig_(&rig),
        shape_(shape),
        format_(shape.dtype),
        stride_(shape.lead + (shape.q_heads + 2 * shape.kv_heads) * shape.head_dim),
        cache_width_(shape.kv_dtype ? shape.kv_heads * shape.head_dim : 0),
        cache_dtype_(shape.kv_dtype.value_or(shape.dtype)),
        projection_(rig, random_codes(rig, shape.tokens * stride_, format_), sets),
        q_weight_(rig, random_codes(rig, shape.head_dim, format_)),
        k_weight_(rig, random_codes(rig, shape.head_dim, format_)),
        positions_(rig, shape.tokens, 1, shape.index_dtype),
        table_(rig, random_table(rig, positions_.rows(), shape.rope_dim)),
        slots_(rig, shape.tokens, sets, shape.index_dtype, shape.padded),
        k_cache_(rig, random_bytes(rig, slots_.rows() * cache_width_ * size_of(cache_dtype_))),
        v_cache_(rig, k_cache_.host()),
        v_scale_(rig, {kVScale}) {}

  void launch(std::int64_t set) const override {
    const auto heads = [&](std::int64_t first, std::int64_t count) {
      return Tensor::strided(projection_.device(set) + start_of(0, first), shape_.dtype,
                             {shape_.tokens, count, shape_.head_dim}, {stride_, shape_.head_dim, 1});
    };
    const ops::QknormRopeArgs rope{
        .q = heads(0, shape_.q_heads),
        .k = heads(shape_.q_heads, shape_.kv_heads),
        .q_weight = Tensor::dense(q_weight_.device(), shape_.dtype, {shape_.head_dim}),
        .k_weight = Tensor::dense(k_weight_.device(), shape_.dtype, {shape_.head_dim}),
        .cos_sin_cache = Tensor::dense(table_.device(), fp32, {positions_.rows(), shape_.rope_dim}),
        .positions = positions_.tensor(0),
        .is_neox = shape_.is_neox,
        .eps = kEps};
    if (!shape_.kv_dtype) return ops::qknorm_rope(rig_->runtime, rope, rig_->stream);

    ops::QknormRopeStoreArgs args{
        .q = rope.q,
        .k = rope.k,
        .v = heads(shape_.q_heads + shape_.kv_heads, shape_.kv_heads),
        .q_weight = rope.q_weight,
        .k_weight = rope.k_weight,
        .cos_sin_cache = rope.cos_sin_cache,
        .positions = rope.positions,
        .k_cache = Tensor::dense(k_cache_.device(), cache_dtype_, {slots_.rows(), cache_width_}),
        .v_cache = Tensor::dense(v_cache_.device(), cache_dtype_, {slots_.rows(), cache_width_}),
        .indices = slots_.tensor(set),
        .is_neox = rope.is_neox,
        .norm = shape_.norm,
        .eps = kEps,
        .slots = slots_.options()};
    if (cache_dtype_ != shape_.dtype) {
      args.k_scale = kKScale;
      args.v_scale = Tensor::dense(v_scale_.device(), fp32, {1});
    }
    ops::qknorm_rope_store(rig_->runtime, args, rig_->stream);
  }

  void verify() const override {
    const Codes found = projection_.download();
    const std::int64_t heads = shape_.q_heads + shape_.kv_heads;
    const std::int64_t step = (shape_.tokens + kVerifiedTokens - 1) / kVerifiedTokens;
    for (std::int64_t token = shape_.tokens - 1; token >= 0; token -= step) {
      for (std::int64_t head = 0; head < heads; ++head) verify_head(token, head, found.data() + start_of(token, head));
    }

    Codes expected = projection_.host();
    for (std::int64_t token = 0; token < shape_.tokens; ++token) {
      std::copy_n(found.begin() + start_of(token, 0), heads * shape_.head_dim, expected.begin() + start_of(token, 0));
    }
    expect_equal("the projection outside q and k", found, expected);

    if (!shape_.kv_dtype) return;
    verify_cache("k_cache", k_cache_, found, shape_.q_heads, kKScale);
    verify_cache("v_cache", v_cache_, found, heads, kVScale);
  }

 private:
  /// Heads are numbered through q, k and v.
  std::int64_t start_of(std::int64_t token, std::int64_t head) const {
    return token * stride_ + shape_.lead + head * shape_.head_dim;
  }

  std::vector<double> normalized(std::int64_t token, std::int64_t head) const {
    const auto input = projection_.host().begin() + start_of(token, head);
    std::vector<double> values(input, input + shape_.head_dim);
    double squares = 0;
    for (double& value : values) {
      value = format_.decode(static_cast<int>(value));
      squares += value * value;
    }
    if (shape_.norm == ops::Norm::kNone) return values;

    const double rms = std::sqrt(squares / static_cast<double>(shape_.head_dim) + kEps);
    auto weight = (head < shape_.q_heads ? q_weight_ : k_weight_).host().begin();
    for (double& value : values)
      value *= (format_.decode(*weight++) + (shape_.norm == ops::Norm::kGemma ? 1 : 0)) / rms;
    return values;
  }

  void verify_head(std::int64_t token, std::int64_t head, const std::uint16_t* found) const {
    const auto expect = [&](std::int64_t element, double exact, double size) {
      const double value = format_.decode(found[element]);
      const double error = size * kArithmeticError;
      if (format_.rounded(exact - error) <= value && value <= format_.rounded(exact + error)) return;
      const bool is_q = head < shape_.q_heads;
      throw std::runtime_error(fmt::format("{}[{}, {}, {}] is {}, expected {}", is_q ? "q" : "k", token,
                                           is_q ? head : head - shape_.q_heads, element, value, exact));
    };

    const std::vector<double> values = normalized(token, head);
    const auto x = values.begin();
    const std::int64_t pairs = shape_.rope_dim / 2;
    const float* cosines = table_.host().data() + positions_[token] * shape_.rope_dim;
    const float* sines = cosines + pairs;
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const std::int64_t a = shape_.is_neox ? pair : 2 * pair;
      const std::int64_t b = a + (shape_.is_neox ? pairs : 1);
      const double size = std::fabs(x[a]) + std::fabs(x[b]);
      expect(a, x[a] * cosines[pair] - x[b] * sines[pair], size);
      expect(b, x[b] * cosines[pair] + x[a] * sines[pair], size);
    }
    for (std::int64_t rest = shape_.rope_dim; rest < shape_.head_dim; ++rest) expect(rest, x[rest], std::fabs(x[rest]));
  }

  /// The cache follows exactly from the projection as the op left it.
  void verify_cache(const char* name, const Array<std::uint8_t>& cache, const Codes& projection,
                    std::int64_t first_head, float scale) const {
    const SmallFloat stored(cache_dtype_);
    Bytes quantized;
    for (int code = 0; cache_dtype_ != shape_.dtype && code <= UINT16_MAX; ++code) {
      quantized.push_back(static_cast<std::uint8_t>(stored.encode(static_cast<float>(format_.decode(code)) / scale)));
    }
    slots_.expect_stored(name, cache, [&](std::int64_t token, std::uint8_t* row) {
      const std::span codes(projection.data() + start_of(token, first_head), static_cast<std::size_t>(cache_width_));
      if (quantized.empty()) {
        std::memcpy(row, codes.data(), codes.size_bytes());
      } else {
        std::ranges::transform(codes, row, [&](std::uint16_t code) { return quantized[code]; });
      }
    });
  }

  Rig* rig_;
  RopeShape shape_;
  SmallFloat format_;
  std::int64_t stride_;
  std::int64_t cache_width_;
  DType cache_dtype_;
  Array<std::uint16_t> projection_;
  Array<std::uint16_t> q_weight_;
  Array<std::uint16_t> k_weight_;
  RowNumbers positions_;
  Array<float> table_;
  RowNumbers slots_;
  Array<std::uint8_t> k_cache_;
  Array<std::uint8_t> v_cache_;
  Array<float> v_scale_;
};

}  // namespace

Spec RopeShape::spec() const {
  if (!kv_dtype) return ops::qknorm_rope_template()(head_dim, rope_dim, is_neox, dtype);
  const std::string_view word = norm == ops::Norm::kRms ? "rms" : norm == ops::Norm::kGemma ? "gemma" : "none";
  return ops::qknorm_rope_store_template()(head_dim, rope_dim, is_neox, dtype, *kv_dtype, word);
}

std::int64_t RopeShape::bytes() const {
  const std::int64_t in_place = (q_heads + kv_heads) * size_of(dtype);
  // A store also reads v, and writes k and v.
  const std::int64_t store = kv_dtype ? kv_heads * (size_of(dtype) + 2 * size_of(*kv_dtype)) / 2 : 0;
  return tokens * head_dim * (in_place + store);
}

std::unique_ptr<Workload> RopeShape::make(Rig& rig, std::int64_t sets) const {
  return std::make_unique<Rope>(rig, *this, sets);
}

}  // namespace kjit::cli
