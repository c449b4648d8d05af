#include "kjit/ops/store_mla.hpp"

#include "kernels/store_cache_params.h"
#include "kernels/store_mla_params.h"
#include "ops/row_copy.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kPlain, kPaged, kUnaligned };

/// A warp holds a whole row in registers.
constexpr std::int64_t kMaxPartBytes = 4096;
constexpr std::int64_t kMaxTokens = INT32_MAX;

/// A block has few tokens while that spreads a batch over more multiprocessors.
constexpr std::int64_t kLeastBlockTokens = 4;
constexpr std::int64_t kMaxBlockTokens = 8;

/// For each multiprocessor. With more, prefetching rows that a GEMM has just left in L2 costs up to 8%.
constexpr std::int64_t kMaxPrefetchedTokens = 16;

void plan(const Model& model, Needs& needs) {
  if (!model.latent) return;
  const auto& [rank, rope_dim, dtype] = *model.latent;
  const std::int64_t size = size_of(dtype.value);
  needs.add(text("nope_bytes={} rope_bytes={}", rank.value * size, rope_dim.value * size),
            {rank.from, rope_dim.from, dtype.from});
  if (!model.topk || dtype.value != fp8_e4m3) return;
  // Sparse attention's fp8 rows add an fp32 scale for each 128 elements, and keep the rotated part in bf16.
  needs.add(text("nope_bytes={} rope_bytes={}", rank.value + rank.value / 128 * 4, rope_dim.value * 2),
            {rank.from, rope_dim.from, dtype.from, model.topk->from});
}

}  // namespace

const Template& store_mla_template() {
  static const Template* const kTemplate = immortal({
      .name = "store_mla",
      .entries = {"kjit::kernels::store_mla<{nope_bytes}, {rope_bytes}>",
                  "kjit::kernels::store_mla_anywhere<{nope_bytes}, {rope_bytes}, true>",
                  "kjit::kernels::store_mla_anywhere<{nope_bytes}, {rope_bytes}, false>"},
      .params = {integer("nope_bytes").multiple_of(16).range(16, kMaxPartBytes),
                 integer("rope_bytes").multiple_of(16).range(16, kMaxPartBytes)},
      .summary = "Copies the latent and the rotated part of each token into one row of an MLA cache",
      .common = {"nope_bytes=1024,528 rope_bytes=128", "nope_bytes=512 rope_bytes=64"},
  });
  return *kTemplate;
}

Support can_use_store_mla(Runtime& runtime, const StoreMlaKey& key, std::optional<Target> target) {
  return runtime.can_use(store_mla_template()(key.nope_bytes, key.rope_bytes), target);
}

void store_mla(Runtime& runtime, const StoreMlaArgs& args, Stream stream) {
  Matcher match("store_mla");
  Extent tokens;
  Extent nope_width;
  Extent rope_width;
  match("k_nope", args.k_nope).rows(tokens, nope_width);
  match("k_rope", args.k_rope).rows(tokens, rope_width).dtype_of("k_nope", args.k_nope);
  Extent width{nope_width.size + rope_width.size, "k_nope and k_rope"};
  Alignment alignment;
  const kernels::Cache cache = cache_of(match, "cache", args.cache, width, alignment);
  match("cache", args.cache).dtype_of("k_nope", args.k_nope);
  if (is_paged(args.cache)) match("cache", args.cache).shape({kAnySize, kAnySize, 1, kAnySize});
  const kernels::Slots slots = slots_of(match, args.indices, tokens, args.slots, {slot_count(args.cache)});
  if (slots.count > kMaxTokens) match.fail("k_nope has 2^31 rows or more; split the batch");
  if (slots.count == 0) return;

  const std::int64_t nope_bytes = nope_width.size * size_of(args.cache.dtype);
  const std::int64_t rope_bytes = rope_width.size * size_of(args.cache.dtype);
  const Kernel kernel = runtime.kernel(store_mla_template()(nope_bytes, rope_bytes), match.device());
  alignment.add(args.k_nope);
  alignment.add(args.k_rope);
  const bool is_aligned = alignment.bytes() == kernels::kWidestAccess;
  const kernels::RowCopy nope{static_cast<const char*>(args.k_nope.data), args.k_nope.stride_bytes(0), cache};
  kernels::RowCopy rope{static_cast<const char*>(args.k_rope.data), args.k_rope.stride_bytes(0), cache};
  if (is_aligned && !is_paged(args.cache)) {
    const std::int64_t share = ceil_div(slots.count, kernel.gpu().multiprocessors);
    const std::int64_t block_tokens = std::clamp(share, kLeastBlockTokens, kMaxBlockTokens);
    return kernel.entry(kPlain).launch(
        {.grid = ceil_div(slots.count, block_tokens), .block = {kWarpSize, block_tokens}, .stream = stream},
        kernels::StoreMlaParams{nope.source, nope.source_stride, rope.source, rope.source_stride, cache.data,
                                cache.stride, slots, share <= kMaxPrefetchedTokens});
  }

  rope.cache.data += nope_bytes;
  const std::int64_t threads = copy_threads(slots.count, std::max(nope_bytes, rope_bytes), alignment.bytes());
  const CopyBlock block(kernel, threads);
  kernel.entry(is_aligned ? kPaged : kUnaligned)
      .launch({.grid = block.count_for(threads), .block = block.size(), .stream = stream},
              kernels::StoreCacheParams{nope, rope, slots, alignment.bytes()});
}

Op store_mla_op() {
  using A = StoreMlaArgs;
  const Function store = call<A, store_mla>(
      "store_mla", "Sets `cache[indices[i]]` to `k_nope[i]` followed by `k_rope[i]`, as raw bytes.",
      {in<&A::k_nope>("k_nope", "`[tokens, width]` or `[tokens, 1, width]` of any dtype."), in<&A::k_rope>("k_rope"),
       out<&A::cache>("cache", "As for `store_cache`, with one head as wide as both parts."),
       in<&A::indices>("indices", kIndicesDoc), in<&A::slots>("slots")});
  const Function can_use = query<StoreMlaKey, can_use_store_mla>(
      "can_use_store_mla", "Whether `store_mla` takes parts of these sizes.",
      {in<&StoreMlaKey::nope_bytes>("nope_bytes").required(), in<&StoreMlaKey::rope_bytes>("rope_bytes").required()});
  return {store_mla_template, {store, can_use}, plan};
}

}  // namespace kjit::ops
