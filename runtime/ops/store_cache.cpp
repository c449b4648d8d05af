#include "kjit/ops/store_cache.hpp"

#include "kernels/store_cache_params.h"
#include "ops/row_copy.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kAligned, kUnaligned };

/// `num_split` names how many warps share a row, each with 4 bytes or more per lane.
constexpr std::int64_t kBytesPerSplit = 128;

void check_num_split(const Matcher& match, std::int64_t num_split, std::int64_t k_bytes, std::int64_t v_bytes) {
  if (num_split == 0 || num_split == 1) return;
  if ((num_split == 2 || num_split == 4) && (k_bytes | v_bytes) % (num_split * kBytesPerSplit) == 0) return;
  match.fail("num_split is " + std::to_string(num_split) + " with rows of " + std::to_string(k_bytes) + " and " +
             std::to_string(v_bytes) +
             " bytes, expected 0, 1, 2 for rows that divide by 256, or 4 for rows that divide by 512");
}

struct Key {
  std::int64_t row_bytes = 0;
  std::int64_t v_row_bytes = 0;
};

Support ask(Runtime& runtime, const Key& key, std::optional<Target> target) {
  return can_use_store_cache(runtime, key.row_bytes, key.v_row_bytes, target);
}

void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    if (!layers.cache) continue;
    const auto& [heads, v_head_dim, dtype] = *layers.cache;
    const std::int64_t k_bytes = heads.value * layers.head_dim.value * size_of(dtype.value);
    const std::int64_t v_bytes = heads.value * v_head_dim.value * size_of(dtype.value);
    needs.add(text("row_bytes={} v_row_bytes={}", k_bytes, v_bytes),
              {heads.from, layers.head_dim.from, v_head_dim.from, dtype.from});
    // What the query is asked when it is given only K's width.
    needs.add(text("row_bytes={}", k_bytes), {heads.from, layers.head_dim.from, dtype.from});
  }
}

}  // namespace

[[gnu::hot]] const Template& store_cache_template() {
  static const Template* const kTemplate = immortal({
      .name = "store_cache",
      .entries = {"kjit::kernels::store_cache<{row_bytes}, {v_row_bytes}>",
                  "kjit::kernels::store_cache_unaligned<{row_bytes}, {v_row_bytes}>"},
      .params = {integer("row_bytes").multiple_of(4).range(4, kMaxRowBytes),
                 integer("v_row_bytes").multiple_of(4).range(4, kMaxRowBytes).defaults_like("row_bytes")},
      .summary = "Copies K and V rows into their caches at the given slots",
      .common = {"row_bytes=128,256,512,1024,2048,4096,8192"},
  });
  return *kTemplate;
}

Support can_use_store_cache(Runtime& runtime, std::int64_t row_bytes, std::int64_t v_row_bytes,
                            std::optional<Target> target) {
  return runtime.can_use(store_cache_template()(row_bytes, v_row_bytes != 0 ? v_row_bytes : row_bytes), target);
}

[[gnu::hot]] void store_cache(Runtime& runtime, const StoreCacheArgs& args, Stream stream) {
  Matcher match("store_cache");
  Extent tokens;
  Extent k_width;
  Extent v_width;
  Alignment alignment;
  const First k(args);
  require(match, k.cache_name, *k.cache);
  kernels::StoreCacheParams params{
      .k = row_copy(match, k.name, *k.rows, k.cache_name, *k.cache, tokens, k_width, alignment),
      .v = row_copy(match, "v", args.v, "v_cache", args.v_cache, tokens, v_width, alignment),
      .slots = slots_of(match, args.indices, tokens, args.slots, {slot_count(*k.cache), slot_count(args.v_cache)}),
      .unit = 0};
  const std::int64_t k_bytes = k_width.size * size_of(k.rows->dtype);
  const std::int64_t v_bytes = v_width.size * size_of(args.v.dtype);
  check_stated(match, "row_bytes", args.row_bytes, k.name, k_bytes);
  check_stated(match, "v_row_bytes", args.v_row_bytes, "v", v_bytes);
  check_num_split(match, args.num_split, k_bytes, v_bytes);
  if (params.slots.count == 0) return;

  const Kernel kernel = runtime.kernel(store_cache_template()(k_bytes, v_bytes), match.device());
  Alignment widest;
  widest.add(k_bytes | v_bytes);
  alignment.add(k_bytes | v_bytes);
  params.unit = alignment.bytes();

  const std::int64_t threads = copy_threads(params.slots.count, std::max(k_bytes, v_bytes), params.unit);
  const CopyBlock block(kernel, threads);
  (params.unit == widest.bytes() ? kernel : kernel.entry(kUnaligned))
      .launch({.grid = block.count_for(threads), .block = block.size(), .stream = stream}, params);
}

Op store_cache_op() {
  using A = StoreCacheArgs;
  const Function store = call<A, store_cache>(
      "store_cache", "Sets `k_cache[indices[i]] = k[i]`, and the same for v, as raw bytes.",
      {in<&A::k>("k", "`[tokens, width]` or `[tokens, heads, dim]` of any dtype, with contiguous rows.").or_absent(),
       in<&A::v>("v"), out<&A::k_cache>("k_cache", kCacheDoc).or_absent(), out<&A::v_cache>("v_cache"),
       in<&A::indices>("indices", kIndicesDoc), in<&A::slots>("slots"),
       in<&A::row_bytes>("row_bytes", "If not 0, what k's rows must measure."),
       in<&A::v_row_bytes>("v_row_bytes", "Likewise for v."),
       in<&A::num_split>("num_split", "0, 1, 2 for rows that divide by 256 bytes, or 4 for 512. It changes nothing.")});
  const Function can_use =
      query<Key, ask>("can_use_store_cache", "Whether `store_cache` takes rows of these sizes.",
                      {in<&Key::row_bytes>("row_bytes").required(),
                       in<&Key::v_row_bytes>("v_row_bytes", "0 stands for the size of k's rows.")});
  return {store_cache_template, {store, can_use}, plan};
}

}  // namespace kjit::ops
