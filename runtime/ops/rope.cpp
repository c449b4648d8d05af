#include "ops/rope.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kOneHead, kBatch, kUnaligned };

constexpr std::int64_t kMaxHeadDim = 512;

/// Lane groups are numbered in 32 bits.
constexpr std::int64_t kMaxHeads = INT32_MAX;

/// Up to this many threads for each multiprocessor, a call is one short wave, and one head for each lane group ends it
/// soonest. Past it, sharing the weights and angles between heads saves more than the longer chain costs.
constexpr std::int64_t kOneHeadThreads = 1024;

}  // namespace

std::vector<Param> rope_params(std::initializer_list<Param> own) {
  std::vector<Param> params{integer("head_dim").multiple_of(8).range(8, kMaxHeadDim),
                            integer("rope_dim").multiple_of(2).range(2, kMaxHeadDim).defaults_like("head_dim"),
                            boolean("is_neox").defaults_to(true),
                            dtype("dtype").one_of({fp16, bf16}).defaults_to(bf16)};
  params.insert(params.end(), own);
  return params;
}

Rule rope_fits_head() {
  return {"{rope_dim} exceeds {head_dim}", [](const Spec& spec) { return spec["rope_dim"] > spec["head_dim"]; }};
}

std::vector<std::string> rope_entries(const std::string& kernel, const std::string& arguments) {
  const std::string start = "kjit::kernels::" + kernel + "<" + arguments;
  return {start + ", 1, true>", start + ", kjit::kernels::kBatchHeads, true>", start + ", 1, false>"};
}

std::string rope_assignments(const Layers& layers, DType dtype) {
  return text("head_dim={} rope_dim={} is_neox={} dtype={}", layers.head_dim.value, layers.rope_dim.value,
              layers.is_neox.value, name_of(dtype));
}

kernels::Heads RopeCall::heads(const char* name, const Tensor& tensor, Extent& count, bool is_written) {
  const Match matched = (*match_)(name, tensor);
  matched.shape({tokens_, count, head_dim_}).dtype_of("q", *q_).dense_last();
  if (is_written) matched.writable();
  if (tokens_.size > kMaxHeads || count.size > kMaxHeads || tokens_.size * count.size > kMaxHeads / 3) {
    match_->fail(std::string(name) + " has more than " + std::to_string(kMaxHeads / 3) +
                 " heads in all; split the batch");
  }
  alignment_.add(tensor);
  return {.data = static_cast<char*>(tensor.data),
          .token_stride = tensor.stride_bytes(0),
          .head_stride = tensor.stride_bytes(1),
          .count = static_cast<u32>(count.size),
          .groups = 0};
}

void RopeCall::table(const Tensor& tensor) {
  (*match_)("cos_sin_cache", tensor).shape({kAnySize, rope_dim_}).dtype({fp32, q_->dtype}).dense_last();
  alignment_.add(tensor);
  params_->table = static_cast<const char*>(tensor.data);
  params_->table_stride = tensor.stride_bytes(0);
  params_->table_rows = tensor.shape[0];
}

void RopeCall::weights(const Tensor& q_weight, const Tensor& k_weight) {
  const auto weight = [this](const char* name, const Tensor& tensor) {
    (*match_)(name, tensor).shape({head_dim_}).dtype_of("q", *q_).dense_last();
    alignment_.add(tensor);
    return static_cast<const char*>(tensor.data);
  };
  params_->q_weight = weight("q_weight", q_weight);
  params_->k_weight = weight("k_weight", k_weight);
}

void RopeCall::launch(const Kernel& kernel, std::initializer_list<kernels::Heads*> tensors, const Arg& params,
                      Stream stream) {
  const std::int64_t threads_per_head = tokens_.size * kernels::lanes_per_head(static_cast<u32>(head_dim()));
  std::int64_t heads_per_token = 0;
  for (const kernels::Heads* tensor : tensors) heads_per_token += tensor->count;

  Entry entry = threads_per_head * heads_per_token > kOneHeadThreads * kernel.gpu().multiprocessors ? kBatch : kOneHead;
  if (alignment_.bytes() != kernels::kWidestAccess) entry = kUnaligned;

  std::int64_t groups_per_token = 0;
  for (kernels::Heads* tensor : tensors) {
    tensor->groups = entry == kBatch ? static_cast<u32>(ceil_div(tensor->count, kernels::kBatchHeads)) : tensor->count;
    groups_per_token += tensor->groups;
  }
  params_->tokens = static_cast<u32>(tokens_.size);
  const std::int64_t blocks = ceil_div(threads_per_head * groups_per_token, kernels::kRopeBlock);
  kernel.entry(entry).launch_with({.grid = blocks, .block = kernels::kRopeBlock, .stream = stream}, {&params, 1});
}

}  // namespace kjit::ops
