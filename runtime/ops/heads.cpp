#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

enum Entry : std::uint8_t { kOneHead, kBatch, kUnaligned };

constexpr std::int64_t kMaxHeadDim = 512;

/// Lane groups are numbered in 32 bits.
constexpr std::int64_t kMaxHeads = INT32_MAX;

/// Up to this many threads for each multiprocessor, a call is one short wave, and one head for each lane group ends it
/// soonest. Past it, sharing the weights and angles between heads saves more than the longer chain costs.
constexpr std::int64_t kOneHeadThreads = 1024;

/// Those of SGLang's kernels that take a head with one warp.
bool is_sglang_head(std::int64_t head_dim) { return head_dim == 64 || head_dim == 128 || head_dim == 256; }

}  // namespace

Param head_dim_param() { return integer("head_dim").multiple_of(8).range(8, kMaxHeadDim); }
Param rope_dim_param() { return integer("rope_dim").multiple_of(2).range(2, kMaxHeadDim); }
Param table_dtype_param() { return dtype("cache_dtype").one_of({fp32, fp16, bf16}).defaults_to(fp32); }

std::vector<Param> rope_params(std::initializer_list<Param> own) {
  std::vector<Param> params{head_dim_param(), rope_dim_param().defaults_like("head_dim"),
                            boolean("is_neox").defaults_to(true), half_dtype()};
  params.insert(params.end(), own);
  return params;
}

std::string arithmetics(std::int64_t head_dim) {
  return is_sglang_head(head_dim) ? "arithmetic=kjit,sglang" : "arithmetic=kjit";
}

Rule rope_fits_head() {
  return {"{rope_dim} exceeds {head_dim}", [](const Spec& spec) { return spec["rope_dim"] > spec["head_dim"]; }};
}

Rule table_suits_heads() {
  return {"{cache_dtype} is neither fp32 nor {dtype}",
          [](const Spec& spec) { return spec.dtype("cache_dtype") != fp32 && spec["cache_dtype"] != spec["dtype"]; }};
}

Rule sglang_has_head(bool (*normalizes)(const Spec&)) {
  return {"{arithmetic} has no norm for {head_dim}, only for 64, 128 and 256", [normalizes](const Spec& spec) {
            return is_sglang(spec) && !is_sglang_head(spec["head_dim"]) && (normalizes == nullptr || normalizes(spec));
          }};
}

std::vector<std::string> head_entries(const std::string& kernel, const std::string& arguments) {
  const std::string start = "kjit::kernels::" + kernel + "<" + arguments;
  return {start + ", 1, true>", start + ", kjit::kernels::kBatchHeads, true>", start + ", 1, false>"};
}

std::string text_steps(std::string_view norm, std::string_view arithmetic) {
  return text("kjit::kernels::TextSteps<kjit::kernels::Norm::{}, kjit::kernels::Arithmetic::{}>", norm, arithmetic);
}

std::string rope_assignments(const Layers& layers, DType dtype) {
  return text("head_dim={} rope_dim={} is_neox={} dtype={}", layers.head_dim.value, layers.rope_dim.value,
              layers.is_neox.value, name_of(dtype));
}

HeadsCall::HeadsCall(Matcher& match, const Tensor& q, const Tensor& k, kernels::RopeParams& params)
    : match_(&match), q_(&q), has_k_(!is_absent(k)), params_(&params) {
  match("q", q).dtype({fp16, bf16});
  Extent q_heads;
  params.q = heads("q", q, q_heads, true);
  if (has_k_) params.k = heads("k", k, kv_heads_, true);
}

kernels::Heads HeadsCall::heads(const char* name, const Tensor& tensor, Extent& count, bool is_written) {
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

void HeadsCall::angles(const Tensor& table, const Tensor& positions) {
  (*match_)("cos_sin_cache", table).shape({kAnySize, rope_dim_}).dtype({fp32, q_->dtype}).dense_last();
  alignment_.add(table);
  params_->table = static_cast<const char*>(table.data);
  params_->table_stride = table.stride_bytes(0);
  params_->table_rows = table.shape[0];
  params_->positions = index_list(*match_, "positions", positions, tokens_);
}

void HeadsCall::weights(const Tensor& q_weight, const Tensor& k_weight) {
  const auto weight = [this](const char* name, const Tensor& tensor) {
    if (is_absent(tensor)) match_->fail(text("{} is missing, expected one for the norm", name));
    (*match_)(name, tensor).shape({head_dim_}).dtype_of("q", *q_).dense_last();
    alignment_.add(tensor);
    return static_cast<const char*>(tensor.data);
  };
  params_->q_weight = weight("q_weight", q_weight);
  // Lanes that take v load it too, so it must be there.
  params_->k_weight = has_k_ ? weight("k_weight", k_weight) : params_->q_weight;
}

void HeadsCall::check_dims(std::int64_t stated_head_dim, std::int64_t stated_rope_dim) const {
  check_stated(*match_, "head_dim", stated_head_dim, "q", head_dim());
  check_stated(*match_, "rope_dim", stated_rope_dim, "cos_sin_cache", rope_dim());
}

void HeadsCall::launch(const Kernel& kernel, std::int64_t width, std::initializer_list<kernels::Heads*> tensors,
                       const Arg& params, Stream stream) {
  const std::int64_t threads_per_head = tokens_.size * kernels::lanes_per_head(static_cast<u32>(width));
  std::int64_t heads_per_token = 0;
  for (const kernels::Heads* tensor : tensors) heads_per_token += tensor->count;

  Entry entry = threads_per_head * heads_per_token > kOneHeadThreads * kernel.gpu().multiprocessors ? kBatch : kOneHead;
  if (alignment_.bytes() != kernels::kWidestAccess) entry = kUnaligned;

  std::int64_t groups_per_token = 0;
  for (kernels::Heads* tensor : tensors) {
    tensor->groups = entry == kBatch ? static_cast<u32>(ceil_div(tensor->count, kernels::kBatchHeads)) : tensor->count;
    groups_per_token += tensor->groups;
  }
  if (groups_per_token == 0) return;
  params_->per_token = kernels::Divisor::of(static_cast<u32>(groups_per_token));
  params_->tokens = static_cast<u32>(tokens_.size);
  const std::int64_t blocks = ceil_div(threads_per_head * groups_per_token, kernels::kRopeBlock);
  kernel.entry(entry).launch_with({.grid = blocks, .block = kernels::kRopeBlock, .stream = stream}, {&params, 1});
}

}  // namespace kjit::ops
