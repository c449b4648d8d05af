#include "kjit/ops/store_kv_index.hpp"

#include "kernels/store_kv_index_params.h"
#include "ops/row_copy.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kAligned, kUnaligned };

struct Key {
  std::int64_t head_bytes = 0;
};

Support ask(Runtime& runtime, const Key& key, std::optional<Target> target) {
  return can_use_store_kv_index(runtime, key.head_bytes, target);
}

void plan(const Model& model, Needs& needs) {
  if (!model.index) return;
  const auto& [head_dim, dtype] = *model.index;
  needs.add(text("head_bytes={}", head_dim.value * size_of(dtype.value)), {head_dim.from, dtype.from});
}

}  // namespace

const Template& store_kv_index_template() {
  static const Template* const kTemplate = immortal({
      .name = "store_kv_index",
      .entries = {"kjit::kernels::store_kv_index<{head_bytes}, true>",
                  "kjit::kernels::store_kv_index<{head_bytes}, false>"},
      .params = {integer("head_bytes").multiple_of(16).range(16, kMaxRowBytes)},
      .summary = "Copies K, V and the sparse-attention index heads into their caches",
      .common = {"head_bytes=128,256"},
  });
  return *kTemplate;
}

Support can_use_store_kv_index(Runtime& runtime, std::int64_t head_bytes, std::optional<Target> target) {
  return runtime.can_use(store_kv_index_template()(head_bytes), target);
}

void store_kv_index(Runtime& runtime, const StoreKvIndexArgs& args, Stream stream) {
  Matcher match("store_kv_index");
  Extent tokens;
  Extent kv_width;
  Extent head_width;
  kernels::StoreKvIndexParams params{};
  Alignment alignment;
  const First k(args);
  require(match, k.cache_name, *k.cache);
  params.k = row_copy(match, k.name, *k.rows, k.cache_name, *k.cache, tokens, kv_width, alignment);
  match("v", args.v).dtype_of(k.name, *k.rows);
  params.v = row_copy(match, "v", args.v, "v_cache", args.v_cache, tokens, kv_width, alignment);
  match("idx_k", args.idx_k).dtype_of(k.name, *k.rows);
  params.idx_k = row_copy(match, "idx_k", args.idx_k, "idx_k_cache", args.idx_k_cache, tokens, head_width, alignment);

  const std::int64_t head_bytes = head_width.size * size_of(args.v.dtype);
  const std::int64_t kv_bytes = kv_width.size * size_of(args.v.dtype);
  std::int64_t index_rows = slot_count(args.idx_k_cache);
  if (args.idx_v && args.idx_v_cache) {
    match("idx_v", *args.idx_v).dtype_of(k.name, *k.rows);
    params.idx_v =
        row_copy(match, "idx_v", *args.idx_v, "idx_v_cache", *args.idx_v_cache, tokens, head_width, alignment);
    params.idx_v_bytes = static_cast<u32>(head_bytes);
    index_rows = std::min(index_rows, slot_count(*args.idx_v_cache));
  } else if (args.idx_v) {
    match.fail("idx_v_cache is missing, expected one since idx_v is given");
  }
  params.slots =
      slots_of(match, args.indices, tokens, args.slots, {slot_count(*k.cache), slot_count(args.v_cache), index_rows});

  check_stated(match, "head_bytes", args.head_bytes, "idx_k", head_bytes);
  if (head_bytes == 0 || kv_bytes == 0 || kv_bytes % head_bytes != 0 || kv_bytes > kMaxRowBytes) {
    match.fail(k.name + std::string(" has rows of ") + std::to_string(kv_bytes) +
               " bytes, expected one or more heads of " + std::to_string(head_bytes) + " to match idx_k, within 1 GiB");
  }
  check_stated(match, "num_kv_heads", args.num_kv_heads, k.name, kv_bytes / head_bytes);
  if (params.slots.count == 0) return;

  const Kernel kernel = runtime.kernel(store_kv_index_template()(head_bytes), match.device());
  params.kv_bytes = static_cast<u32>(kv_bytes);
  params.unit = alignment.bytes();
  const std::int64_t kv_threads = copy_threads(params.slots.count, kv_bytes, params.unit);
  const CopyBlock block(kernel, kv_threads);
  const std::int64_t index_blocks = block.count_for(copy_threads(params.slots.count, head_bytes, params.unit));
  params.index_blocks = static_cast<u32>(index_blocks);

  const std::int64_t blocks = index_blocks + block.count_for(kv_threads);
  kernel.entry(params.unit == kernels::kWidestAccess ? kAligned : kUnaligned)
      .launch({.grid = blocks, .block = block.size(), .stream = stream}, params);
}

Op store_kv_index_op() {
  using A = StoreKvIndexArgs;
  const Function store = call<A, store_kv_index>(
      "store_kv_index",
      "Stores k, v, idx_k and perhaps idx_v in their caches at the same slots, as `store_cache` would.",
      {in<&A::k>("k").or_absent(), in<&A::v>("v"), out<&A::k_cache>("k_cache").or_absent(), out<&A::v_cache>("v_cache"),
       in<&A::idx_k>("idx_k", "One head for each token."), out<&A::idx_k_cache>("idx_k_cache"), in<&A::idx_v>("idx_v"),
       out<&A::idx_v_cache>("idx_v_cache", "Unused without idx_v."), in<&A::indices>("indices"), in<&A::slots>("slots"),
       in<&A::num_kv_heads>("num_kv_heads", "If not 0, what k's rows must hold."),
       in<&A::head_bytes>("head_bytes", "If not 0, what idx_k's rows must measure.")});
  const Function can_use =
      query<Key, ask>("can_use_store_kv_index", "Whether `store_kv_index` takes heads of this size.",
                      {in<&Key::head_bytes>("head_bytes").required()});
  return {store_kv_index_template, {store, can_use}, plan};
}

}  // namespace kjit::ops
