#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

using kernels::HeadsEntry;

constexpr std::int64_t kMaxHeadDim = 512;

/// Lane groups are numbered in 32 bits.
constexpr std::int64_t kMaxHeads = INT32_MAX;

/// Up to this many threads for each multiprocessor, a call is one short wave, and one head for each lane group ends it
/// soonest. Past it, sharing the weights and angles between heads saves more than the longer chain costs.
constexpr std::int64_t kWaveThreads = 1024;

/// Of the heads that a lane group takes. Eight heads are 5 to 20% slower than four.
constexpr u32 kMostDoublings = 2;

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
  std::vector<std::string> names;
  for (const char* entry : {"kOneHead", "kBatch", "kUnaligned"}) {
    names.push_back(text("kjit::kernels::{}<{}, kjit::kernels::HeadsEntry::{}>", kernel, arguments, entry));
  }
  return names;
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
  add(kernels::kQ, "q", q, q_heads);
  if (has_k_) add(kernels::kK, "k", k, kv_heads_);
}

void HeadsCall::add(kernels::Role role, const char* name, const Tensor& tensor, Extent& count) {
  const Match matched = (*match_)(name, tensor);
  matched.shape({tokens_, count, head_dim_}).dtype_of("q", *q_).dense_last();
  if (role != kernels::kV) matched.writable();
  if (tokens_.size > kMaxHeads || count.size > kMaxHeads || tokens_.size * count.size > kMaxHeads / 3) {
    match_->fail(std::string(name) + " has more than " + std::to_string(kMaxHeads / 3) +
                 " heads in all; split the batch");
  }
  alignment_.add(tensor);
  for (std::size_t other = 0; other < role; ++other) {
    const kernels::Heads& earlier = params_->heads[other];
    if (earlier.data != tensor.data || earlier.count == 0 || tensor.empty()) continue;
    match_->fail(
        text("{} starts where {} does, expected tensors that don't overlap", name, other == kernels::kQ ? "q" : "k"));
  }
  kernels::Heads& heads = params_->heads[role];
  heads.data = static_cast<char*>(tensor.data);
  heads.token_stride = tensor.stride_bytes(0);
  heads.head_stride = tensor.stride_bytes(1);
  heads.count = static_cast<u32>(count.size);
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
    require(*match_, name, tensor);
    (*match_)(name, tensor).shape({head_dim_}).dtype_of("q", *q_).dense_last();
    alignment_.add(tensor);
    return static_cast<const char*>(tensor.data);
  };
  // Every lane loads a weight, so each role needs one.
  auto& [q, k, v] = params_->heads;
  q.weight = v.weight = weight("q_weight", q_weight);
  k.weight = has_k_ ? weight("k_weight", k_weight) : q.weight;
}

void HeadsCall::check_dims(std::int64_t stated_head_dim, std::int64_t stated_rope_dim) const {
  check_stated(*match_, "head_dim", stated_head_dim, "q", head_dim());
  check_stated(*match_, "rope_dim", stated_rope_dim, "cos_sin_cache", rope_dim());
}

void HeadsCall::launch(const Kernel& kernel, std::int64_t width, const Arg& params, Stream stream,
                       std::optional<std::size_t> aligned_entry) {
  const std::int64_t threads_per_head = tokens_.size * kernels::lanes_per_head(static_cast<u32>(width));
  std::int64_t heads_per_token = 0;
  for (const kernels::Heads& heads : params_->heads) heads_per_token += heads.count;
  if (heads_per_token == 0) return;

  const std::int64_t threads = threads_per_head * heads_per_token;
  const std::int64_t wave = kWaveThreads * kernel.gpu().multiprocessors;
  u32 shift = 0;
  const bool is_aligned = alignment_.bytes() == kernels::kWidestAccess;
  while (is_aligned && shift < kMostDoublings && threads > wave << shift) ++shift;
  params_->first_wave = static_cast<u32>(wave / kernels::kRopeBlock);
  params_->group_heads = 1U << shift;
  for (kernels::Heads& heads : params_->heads) {
    heads.first_group = params_->groups;
    params_->groups += (heads.count + params_->group_heads - 1) >> shift;
  }
  params_->per_token = kernels::Divisor::of(params_->groups);
  params_->tokens = static_cast<u32>(tokens_.size);
  const std::int64_t blocks = ceil_div(threads_per_head * params_->groups, kernels::kRopeBlock);
  const HeadsEntry best = !is_aligned ? HeadsEntry::kUnaligned : shift == 0 ? HeadsEntry::kOneHead : HeadsEntry::kBatch;
  const std::size_t entry = is_aligned && aligned_entry ? *aligned_entry : static_cast<std::size_t>(best);
  kernel.entry(entry).launch_with({.grid = blocks, .block = kernels::kRopeBlock, .stream = stream}, {&params, 1});
}

}  // namespace kjit::ops
