#include "workloads/ops/rope.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>
#include <utility>

#include "base/format.hpp"
#include "ops/words.hpp"
#include "workloads/ops/rope_reference.hpp"
#include "workloads/ops/store_cache.hpp"
#include "workloads/parallel.hpp"

namespace kjit::workloads {
namespace {

/// A head's size: usual, small enough for eps to matter, too large to square in fp16, and nothing.
constexpr std::array kMagnitudes{1.0, 1.0, 0.05, 1e-3, 30.0, 3000.0, 0.0};
constexpr std::size_t kPoolSize = 2048;

/// Normal numbers of each magnitude to draw from, which is much faster than rounding each element.
std::vector<std::uint16_t> make_pools(const FloatFormat& format, std::mt19937_64& engine) {
  std::normal_distribution normal;
  std::vector<std::uint16_t> codes(kMagnitudes.size() * kPoolSize);
  for (std::size_t index = 0; index < codes.size(); ++index) {
    codes[index] = static_cast<std::uint16_t>(format.nearest(normal(engine) * kMagnitudes.at(index / kPoolSize) + 0.0));
  }
  return codes;
}

}  // namespace

Spec RopeKey::spec() const {
  if (!kv_dtype && norm == ops::Norm::kNone) return ops::rope_template()(rope_dim, is_neox, dtype, table_dtype);
  const std::string common =
      text("head_dim={} dtype={} arithmetic={}", head_dim, name_of(dtype), ops::word_of(arithmetic));
  if (rope_dim == 0) return ops::qknorm_template().parse(text("{} norm={}", common, ops::word_of(norm)));
  const std::string rotated = text("{} rope_dim={} is_neox={}", common, rope_dim, is_neox);
  if (kv_dtype)
    return ops::qknorm_rope_store_template().parse(
        text("{} kv_dtype={} norm={}", rotated, name_of(*kv_dtype), ops::word_of(norm)));
  return ops::qknorm_rope_template().parse(
      text("{} cache_dtype={} round_norm_before_rope={}", rotated, name_of(table_dtype), round_first));
}

Skews skew_of(std::string_view tensor, Skew skew) {
  return [tensor, skew](std::string_view name) { return name == tensor ? skew : Skew{}; };
}

RopeCall::RopeCall(RopeCase description, Arena::Memory memory)
    : Workload(memory), case_(std::move(description)), format_(&FloatFormat::of(case_.key.dtype)) {
  const RopeKey& key = case_.key;
  const std::int64_t tokens = case_.tokens;
  const std::int64_t dim = key.head_dim;
  const Tensor qkv = arena.tensor("qkv", key.dtype, {tokens, (case_.q_heads + 2 * case_.k_heads) * dim});
  const auto heads = [&](const char* name, std::int64_t first, std::int64_t count) {
    const auto [offset, row, gap] = case_.skews(name);
    if (offset + row + gap == 0) return split_heads(columns(qkv, first * dim, count * dim), count);
    const std::int64_t stride = (count * (dim + gap) + 7) / 8 * 8 + row;
    return arena.tensor(name, key.dtype, {tokens, count, dim}, {stride, dim + gap, 1}, 2 * offset);
  };
  const auto matrix = [&](const char* name, DType dtype, std::int64_t rows, std::int64_t width) {
    const Skew skew = case_.skews(name);
    const std::int64_t stride = (width + 15) / 16 * 16 + skew.row;
    return arena.tensor(name, dtype, {rows, width}, {stride, 1}, skew.offset * size_of(dtype));
  };
  const auto weight = [&](const char* name) {
    return arena.tensor(name, key.dtype, {dim}, {}, 2 * case_.skews(name).offset);
  };
  const auto indices = [&](const char* name) {
    return arena.tensor(name, case_.index_dtype, {tokens}, {case_.index_stride});
  };

  args.q = heads("q", 0, case_.q_heads);
  args.k = heads("k", case_.q_heads, case_.k_heads);
  args.v = heads("v", case_.q_heads + case_.k_heads, case_.k_heads);
  if (key.norm != ops::Norm::kNone) {
    args.q_weight = weight("q_weight");
    args.k_weight = weight("k_weight");
  }
  args.cos_sin_cache = matrix("cos_sin_cache", key.table_dtype, case_.positions, key.rope_dim);
  args.positions = indices("positions");
  if (key.kv_dtype) {
    args.k_cache = matrix("k_cache", *key.kv_dtype, tokens + 3, case_.k_heads * dim);
    args.v_cache = matrix("v_cache", *key.kv_dtype, tokens + 3, case_.k_heads * dim);
    args.indices = indices("indices");
  }
  args.is_neox = key.is_neox;
  args.norm = key.norm;
  args.eps = case_.eps;
  args.arithmetic = key.arithmetic;
  if (case_.scaled) std::tie(args.k_scale, args.v_scale) = std::pair(0.37F, device_scale(1));
  if (case_.padded) args.slots = {.reserved_skip_index = 1, .skip_negative = true};
  refill(0);
}

std::span<std::uint16_t> RopeCall::head(const Tensor& tensor, std::int64_t token, std::int64_t number) {
  return {arena.host<std::uint16_t>(tensor, {token, number}), static_cast<std::size_t>(case_.key.head_dim)};
}

void RopeCall::refill(std::uint64_t seed) {
  Random random(3000 + seed);
  std::mt19937_64 engine(random.bits());
  const std::vector<std::uint16_t> pools = make_pools(*format_, engine);
  for (const std::optional<Tensor>& weight : {args.q_weight, args.k_weight}) {
    if (!weight) continue;
    std::generate_n(arena.host<std::uint16_t>(*weight), weight->shape[0], [&] { return pools[engine() % kPoolSize]; });
  }

  const std::int64_t pairs = case_.key.rope_dim / 2;
  const auto set_table = [&](std::int64_t row, std::int64_t column, double value) {
    if (args.cos_sin_cache.dtype == fp32) {
      *arena.host<float>(args.cos_sin_cache, {row, column}) = static_cast<float>(value);
    } else {
      *arena.host<std::uint16_t>(args.cos_sin_cache, {row, column}) =
          static_cast<std::uint16_t>(format_->nearest(value));
    }
  };
  for (std::int64_t position = 0; position < case_.positions; ++position) {
    for (std::int64_t pair = 0; pair < pairs; ++pair) {
      const double angle = position == 0 ? 0 : std::uniform_real_distribution(0.0, 2 * std::numbers::pi)(engine);
      set_table(position, pair, std::cos(angle));
      set_table(position, pairs + pair, std::sin(angle));
    }
  }

  std::vector<std::int64_t> positions;
  for (std::int64_t token = 0; token < case_.tokens; ++token) {
    positions.push_back(token == 1 ? case_.positions - 1 : token == 3 ? 0 : random.between(1, case_.positions - 1));
    for (const Tensor* tensor : {&args.q, &args.k}) {
      for (std::int64_t number = 0; number < tensor->shape[1]; ++number) {
        const std::size_t pool = engine() % kMagnitudes.size() * kPoolSize;
        for (std::uint16_t& code : head(*tensor, token, number)) code = pools[pool + engine() % kPoolSize];
      }
    }
    // Any bits at all, NaN included.
    for (std::int64_t number = 0; number < case_.k_heads; ++number) {
      for (std::uint16_t& code : head(args.v, token, number)) code = static_cast<std::uint16_t>(engine());
    }
  }
  arena.set_integers(args.positions, positions);
  if (case_.key.kv_dtype) arena.set_integers(args.indices, random.distinct(case_.tokens, args.k_cache.shape[0]));
  if (case_.padded) arena.set_integers(args.indices, std::array<std::int64_t, 2>{-1, 1});
  // So small that the largest values saturate.
  if (case_.scaled) *arena.host<float>(std::get<Tensor>(args.v_scale)) = 0.003F * static_cast<float>(seed + 1);
}

Tensor RopeCall::device_scale(float value) {
  const Tensor scale = arena.tensor("scale", fp32, {1}, {}, 4);
  *arena.host<float>(scale) = value;
  return scale;
}

ops::QknormRopeArgs RopeCall::in_place_args() const {
  return {.q = args.q,
          .k = args.k,
          .q_weight = args.q_weight.value_or(Tensor{}),
          .k_weight = args.k_weight.value_or(Tensor{}),
          .cos_sin_cache = args.cos_sin_cache,
          .positions = args.positions,
          .is_neox = args.is_neox,
          .eps = args.eps,
          .round_norm_before_rope = case_.key.round_first,
          .arithmetic = args.arithmetic};
}

void RopeCall::call(Runtime& runtime) const {
  Stream stream = rig().stream;
  if (case_.key.kv_dtype) return ops::qknorm_rope_store(runtime, args, stream);
  const ops::QknormRopeArgs both = in_place_args();
  if (case_.key.rope_dim == 0)
    return ops::qknorm(runtime, {args.q, args.k, both.q_weight, both.k_weight, args.norm, args.eps, args.arithmetic},
                       stream);
  if (case_.key.norm == ops::Norm::kNone)
    return ops::rope(runtime, {args.q, args.k, args.cos_sin_cache, args.positions, args.is_neox}, stream);
  ops::qknorm_rope(runtime, both, stream);
}

/// Judges the device's heads, and takes them into the host copy.
std::string RopeCall::expect_rotated(const std::string& name, const Tensor& tensor,
                                     const std::optional<Tensor>& weight) {
  if (tensor.rank == 0) return {};
  const RopeKey& key = case_.key;
  const bool as_sglang = key.arithmetic == ops::Arithmetic::kSglang;
  const RopeReference reference{.format = format_,
                                .norm = args.norm,
                                .eps = args.eps,
                                .is_neox = args.is_neox,
                                .rounds_norm = key.round_first || (as_sglang && key.kv_dtype),
                                .rounds_products = key.round_first && !(as_sglang && key.table_dtype == fp32)};
  const std::vector<double> gains = weight ? decoded(arena, *weight, {}) : std::vector<double>();
  return accept_rows(arena, name, tensor, [&](Arena::Sizes head) {
    const std::int64_t position = arena.integer(args.positions, {*head.begin()});
    const std::vector<double> angles =
        key.rope_dim > 0 ? decoded(arena, args.cos_sin_cache, {position}) : std::vector<double>();
    return reference(decoded(arena, tensor, head), gains, angles);
  });
}

void RopeCall::expect_cached(const Tensor& tensor, const Tensor& cache, const ops::Scale& scale) {
  if (tensor.rank == 0) return;
  const DType kv_dtype = args.kv_dtype.value_or(cache.dtype);
  const Tensor* on_device = std::get_if<Tensor>(&scale);
  const float divisor = on_device != nullptr ? *arena.host<float>(*on_device) : std::get<float>(scale);
  const std::vector<std::uint8_t> found = download<std::uint8_t>(cache);
  const std::int64_t head_bytes = case_.key.head_dim * size_of(kv_dtype);

  in_parallel(args.indices.shape[0], std::ssize(found), [&](std::int64_t token) {
    const std::int64_t slot = arena.integer(args.indices, {token});
    if (slot < 0 || slot == args.slots.reserved_skip_index) return;
    for (std::int64_t number = 0; number < tensor.shape[1]; ++number) {
      char* place = cached(arena, cache, slot, number) + (cache.rank == 4 ? 0 : number * head_bytes);
      if (size_of(kv_dtype) > 1) {
        std::memcpy(place, head(tensor, token, number).data(), static_cast<std::size_t>(head_bytes));
        continue;
      }
      const std::uint8_t* stored = found.data() + (place - arena.host(cache));
      for (const std::uint16_t code : head(tensor, token, number)) {
        const std::uint32_t expected =
            quantized(format_->decode(code), divisor, args.q.dtype, kv_dtype, args.arithmetic);
        const auto is_nan = [&](std::uint32_t byte) { return std::isnan(FloatFormat::of(kv_dtype).decode(byte)); };
        *place++ = static_cast<char>(is_nan(expected) && is_nan(*stored) ? *stored : expected);
        ++stored;
      }
    }
  });
}

std::string RopeCall::expect() {
  std::string problems = expect_rotated("q", args.q, args.q_weight);
  problems += expect_rotated("k", args.k, args.k_weight);
  if (case_.key.kv_dtype) {
    expect_cached(args.k, args.k_cache, args.k_scale);
    expect_cached(args.v, args.v_cache, args.v_scale);
  }
  return problems;
}

std::int64_t RopeCall::bytes() const {
  const RopeKey& key = case_.key;
  const std::int64_t in_place = (case_.q_heads + case_.k_heads) * size_of(key.dtype);
  // A store also reads v, and writes k and v.
  const std::int64_t store = key.kv_dtype ? case_.k_heads * (size_of(key.dtype) + 2 * size_of(*key.kv_dtype)) / 2 : 0;
  return case_.tokens * key.head_dim * (in_place + store);
}

std::vector<std::uint16_t> RopeCall::heads(std::int64_t tokens) {
  std::vector<std::uint16_t> codes;
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (const Tensor* tensor : {&args.q, &args.k}) {
      for (std::int64_t number = 0; number < tensor->shape[1]; ++number) {
        std::ranges::copy(head(*tensor, token, number), std::back_inserter(codes));
      }
    }
  }
  return codes;
}

}  // namespace kjit::workloads
