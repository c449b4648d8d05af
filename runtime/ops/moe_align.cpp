#include "kjit/ops/moe_align.hpp"

#include <bit>

#include "kernels/moe/params.h"
#include "ops/common.hpp"

namespace kjit::ops {
namespace {

constexpr std::int64_t kBlock = kernels::kMaxAlignBlock;
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kMaxExperts = kBlock - 1;
constexpr std::int64_t kMaxBlockSize = 4096;
constexpr std::int64_t kMaxSize = std::int64_t{1} << 30U;

/// Each block reads all the ids, so more blocks than this only crowd L2.
constexpr std::int64_t kMaxBlocks = 32;

/// A small batch is mostly padding, which more blocks write sooner.
constexpr std::int64_t kLeastShare = 128;

/// The padding that a lone block's thread writes in the time that the ids take to load.
constexpr std::int64_t kPaddingPerThread = 16;

std::string refusal_of(std::int64_t experts) {
  return experts >= 1 && experts <= kMaxExperts ? "" : text("experts is {}, expected 1 to {}", experts, kMaxExperts);
}

Tensor flattened(Matcher& match, const Tensor& ids) {
  if (ids.rank != 2) return ids;
  match("ids", ids).shape({kAnySize, kAnySize}).dense_last();
  if (ids.shape[0] > 1 && ids.strides[0] != ids.shape[1] && !ids.empty())
    match.fail(text("ids has rows {} apart, expected a vector or a contiguous matrix", ids.strides[0]));
  return Tensor::dense(ids.data, ids.dtype, {ids.shape[0] * ids.shape[1]}, ids.device);
}

i32* output(Matcher& match, const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most) {
  match(name, tensor).shape({kAnySize}).dtype({int32}).dense_last();
  if (tensor.shape[0] < least || tensor.shape[0] > most)
    match.fail(text("{} has {} elements, expected {} to {}", name, tensor.shape[0], least, most));
  return static_cast<i32*>(tensor.data);
}

void plan(const Model& model, Needs& needs) {
  if (model.experts) needs.add("", {model.experts->count.from});
}

}  // namespace

const Template& moe_align_template() {
  static const Template* const kTemplate = immortal({
      .name = "moe_align",
      .entries = {"kjit::kernels::moe_align_few<kjit::i32>", "kjit::kernels::moe_align_few<kjit::i64>",
                  "kjit::kernels::moe_align_many<kjit::i32>", "kjit::kernels::moe_align_many<kjit::i64>"},
      .summary = "Sorts tokens by expert, into the blocks of a grouped GEMM",
      .common = {""},
  });
  return *kTemplate;
}

Support can_use_moe_align(Runtime& runtime, const MoeAlignKey& key, std::optional<Target> target) {
  if (const std::string reason = refusal_of(key.experts); !reason.empty()) return Support::no("moe_align: " + reason);
  return runtime.can_use(moe_align_template()(), target);
}

void moe_align(Runtime& runtime, const MoeAlignArgs& args, Stream stream) {
  Matcher match("moe_align");
  Extent count;
  const kernels::IndexList ids = index_list(match, "ids", flattened(match, args.ids), count);
  if (count.size > kMaxSize) match.fail(text("ids has {} elements, expected at most 2^30", count.size));
  if (const std::string reason = refusal_of(args.experts); !reason.empty()) match.fail(reason);
  if (args.block_size < 1 || args.block_size > kMaxBlockSize)
    match.fail(text("block_size is {}, expected 1 to {}", args.block_size, kMaxBlockSize));

  const std::int64_t size = moe_align_size(count.size, args.experts, args.block_size);
  const std::int64_t share = std::max(kLeastShare, ceil_div(count.size, kMaxBlocks));
  Alignment alignment;
  alignment.add(std::bit_cast<std::int64_t>(args.sorted.data));
  const kernels::MoeAlignParams params{
      .ids = ids.data,
      .sorted = output(match, "sorted", args.sorted, size, kMaxSize),
      .block_experts = output(match, "block_experts", args.block_experts, size / args.block_size, kMaxSize),
      .total = output(match, "total", args.total, 1, 2),
      .ids_stride = ids.stride,
      .per_block = kernels::Divisor::of(static_cast<u32>(args.block_size)),
      .block_size = static_cast<u32>(args.block_size),
      .count = static_cast<u32>(count.size),
      .share = static_cast<u32>(share),
      .experts = static_cast<u32>(args.experts),
      .sorted_size = static_cast<u32>(args.sorted.shape[0]),
      .sorted_vectors = alignment.bytes() == kernels::kWidestAccess ? static_cast<u32>(args.sorted.shape[0] / 4) : 0,
      .block_experts_size = static_cast<u32>(args.block_experts.shape[0]),
      .drop_unassigned = args.drop_unassigned,
      .counts_unassigned = args.total.shape[0] == 2};
  if (count.size > 0 && (args.sorted.data == ids.data || args.block_experts.data == ids.data))
    match.fail("an output starts where ids does");

  const bool is_few = count.size <= kBlock;
  const std::int64_t threads = std::max({count.size, args.experts + 1, args.sorted.shape[0] / kPaddingPerThread});
  runtime.kernel(moe_align_template()(), match.device())
      .entry((is_few ? 0U : 2U) + (ids.is_wide ? 1U : 0U))
      .launch({.grid = is_few ? 1 : ceil_div(count.size, share),
               .block = std::min(ceil_div(threads, kWarp) * kWarp, kBlock),
               .shared_bytes = sizeof(kernels::MoeAlignShared),
               .stream = stream},
              params);
}

Op moe_align_op() {
  using A = MoeAlignArgs;
  constexpr const char* kSortedShape = "(ids.numel() + min(ids.numel(), experts + 1) * (block_size - 1),)";
  const Function apply = call<A, moe_align>(
      "moe_align", "Sorts the elements of `ids` by expert, into blocks of `block_size`, for a grouped GEMM.",
      {in<&A::ids>("ids", "int32 or int64: a vector, or contiguous `[tokens, k]`. An id out of range counts as -1."),
       out<&A::sorted>("sorted", "int32 flat positions in `ids`. Padding is the size of `ids`.")
           .or_new(kSortedShape, "int32"),
       out<&A::block_experts>("block_experts", "int32: each block's expert.")
           .or_new("(-(-sorted.shape[0] // max(block_size, 1)),)", "int32"),
       out<&A::total>("total", "int32: how much of `sorted` is used. A second element gets the blocks of expert -1.")
           .or_new("(1,)", "int32"),
       in<&A::experts>("experts").required(), in<&A::block_size>("block_size").required(),
       in<&A::drop_unassigned>("drop_unassigned", "Leaves out those of expert -1, which otherwise come first.")});
  const Function can_use =
      query<MoeAlignKey, can_use_moe_align>("can_use_moe_align", "Whether `moe_align` takes this many experts.",
                                            {in<&MoeAlignKey::experts>("experts").required()});
  return {moe_align_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
