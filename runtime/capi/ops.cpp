#include "capi/boundary.hpp"
#include "capi/convert.hpp"
#include "kjit/kjit.hpp"

using namespace kjit;
using namespace kjit::capi;

namespace {

/// Converts one op's tensors, and names the one that can't be.
struct Tensors {
  const char* op;

  Tensor operator()(const char* name, const kjit_tensor* given) const {
    Tensor tensor;
    if (const char* problem = given != nullptr ? to_tensor(*given, tensor) : "is null") {
      reject(std::string(op) + ": " + name, problem);
    }
    return tensor;
  }

  std::optional<Tensor> optional(const char* name, const kjit_tensor* given) const {
    return given != nullptr ? std::optional((*this)(name, given)) : std::nullopt;
  }

  ops::Scale scale(const char* name, const kjit_tensor* on_device, float on_host) const {
    if (on_device != nullptr) return (*this)(name, on_device);
    return on_host != 0 ? on_host : 1.0F;
  }
};

float eps_or_default(float eps) { return eps != 0 ? eps : ops::QknormRopeArgs().eps; }

ops::SlotOptions to_slots(const kjit_slot_options* options) {
  if (options == nullptr) return {};
  const kjit_slot_options given = current_version(options, "slots");
  return {.size_limit = given.size_limit,
          .reserved_skip_index = given.skip_reserved != 0 ? given.reserved_skip_index : -1,
          .skip_negative = given.skip_negative != 0};
}

ops::TopkArgs to_topk(const Tensors& tensor, const kjit_topk_args* args) {
  const auto given = current_version(args, "args");
  return {.scores = tensor("scores", given.scores),
          .seq_lens = tensor("seq_lens", given.seq_lens),
          .page_tables = tensor("page_tables", given.page_tables),
          .out_page_indices = tensor("out_page_indices", given.out_page_indices),
          .page_size = given.page_size,
          .out_raw_indices = tensor.optional("out_raw_indices", given.out_raw_indices),
          .sorted = given.sorted != 0};
}

}  // namespace

kjit_status kjit_store_cache(kjit_runtime* runtime, const kjit_store_cache_args* args, kjit_stream stream) {
  return guarded([&] {
    const auto given = current_version(args, "args");
    const Tensors tensor{"store_cache"};
    ops::store_cache(unwrap(runtime),
                     {.k = tensor("k", given.k),
                      .v = tensor("v", given.v),
                      .k_cache = tensor("k_cache", given.k_cache),
                      .v_cache = tensor("v_cache", given.v_cache),
                      .indices = tensor("indices", given.indices),
                      .slots = to_slots(given.slots),
                      .row_bytes = given.row_bytes,
                      .v_row_bytes = given.v_row_bytes,
                      .num_split = given.num_split},
                     stream);
  });
}

kjit_status kjit_can_use_store_cache(kjit_runtime* runtime, int64_t row_bytes, int64_t v_row_bytes, int32_t arch) {
  return guarded([&] { require(ops::can_use_store_cache(unwrap(runtime), row_bytes, v_row_bytes, to_target(arch))); });
}

kjit_status kjit_store_kv_index(kjit_runtime* runtime, const kjit_store_kv_index_args* args, kjit_stream stream) {
  return guarded([&] {
    const auto given = current_version(args, "args");
    const Tensors tensor{"store_kv_index"};
    ops::store_kv_index(unwrap(runtime),
                        {.k = tensor("k", given.k),
                         .v = tensor("v", given.v),
                         .k_cache = tensor("k_cache", given.k_cache),
                         .v_cache = tensor("v_cache", given.v_cache),
                         .idx_k = tensor("idx_k", given.idx_k),
                         .idx_k_cache = tensor("idx_k_cache", given.idx_k_cache),
                         .idx_v = tensor.optional("idx_v", given.idx_v),
                         .idx_v_cache = tensor.optional("idx_v_cache", given.idx_v_cache),
                         .indices = tensor("indices", given.indices),
                         .slots = to_slots(given.slots),
                         .num_kv_heads = given.num_kv_heads,
                         .head_bytes = given.head_bytes},
                        stream);
  });
}

kjit_status kjit_qknorm_rope(kjit_runtime* runtime, const kjit_qknorm_rope_args* args, kjit_stream stream) {
  return guarded([&] {
    const auto given = current_version(args, "args");
    const Tensors tensor{"qknorm_rope"};
    ops::qknorm_rope(unwrap(runtime),
                     {.q = tensor("q", given.q),
                      .k = tensor("k", given.k),
                      .q_weight = tensor("q_weight", given.q_weight),
                      .k_weight = tensor("k_weight", given.k_weight),
                      .cos_sin_cache = tensor("cos_sin_cache", given.cos_sin_cache),
                      .positions = tensor("positions", given.positions),
                      .is_neox = given.is_neox != 0,
                      .eps = eps_or_default(given.eps),
                      .round_norm_before_rope = given.round_norm_before_rope != 0,
                      .head_dim = given.head_dim,
                      .rope_dim = given.rope_dim},
                     stream);
  });
}

kjit_status kjit_qknorm_rope_store(kjit_runtime* runtime, const kjit_qknorm_rope_store_args* args, kjit_stream stream) {
  return guarded([&] {
    const auto given = current_version(args, "args");
    const Tensors tensor{"qknorm_rope_store"};
    ops::qknorm_rope_store(
        unwrap(runtime),
        {.q = tensor("q", given.q),
         .k = tensor("k", given.k),
         .v = tensor("v", given.v),
         .q_weight = tensor.optional("q_weight", given.q_weight),
         .k_weight = tensor.optional("k_weight", given.k_weight),
         .cos_sin_cache = tensor("cos_sin_cache", given.cos_sin_cache),
         .positions = tensor("positions", given.positions),
         .k_cache = tensor("k_cache", given.k_cache),
         .v_cache = tensor("v_cache", given.v_cache),
         .indices = tensor("indices", given.indices),
         .is_neox = given.is_neox != 0,
         .norm = given.norm != nullptr ? ops::parse_norm(given.norm) : ops::Norm::kRms,
         .eps = eps_or_default(given.eps),
         .kv_dtype = given.kv_dtype != nullptr ? std::optional(parse_dtype(given.kv_dtype)) : std::nullopt,
         .k_scale = tensor.scale("k_scale", given.k_scale_tensor, given.k_scale),
         .v_scale = tensor.scale("v_scale", given.v_scale_tensor, given.v_scale),
         .slots = to_slots(given.slots),
         .head_dim = given.head_dim,
         .rope_dim = given.rope_dim},
        stream);
  });
}

kjit_status kjit_topk_v1(kjit_runtime* runtime, const kjit_topk_args* args, kjit_stream stream) {
  return guarded([&] { ops::topk_v1(unwrap(runtime), to_topk({"topk_v1"}, args), stream); });
}

kjit_status kjit_topk_v2(kjit_runtime* runtime, const kjit_topk_args* args, const kjit_tensor* plan,
                         kjit_stream stream) {
  return guarded([&] {
    const Tensors tensor{"topk_v2"};
    ops::topk_v2(unwrap(runtime), to_topk(tensor, args), tensor.optional("plan", plan), stream);
  });
}

kjit_status kjit_plan_topk_v2(kjit_runtime* runtime, const kjit_tensor* seq_lens, const kjit_tensor* plan,
                              int64_t static_threshold, kjit_stream stream) {
  return guarded([&] {
    const Tensors tensor{"plan_topk_v2"};
    ops::plan_topk_v2(unwrap(runtime), {tensor("seq_lens", seq_lens), tensor("plan", plan), static_threshold}, stream);
  });
}

kjit_status kjit_can_use_topk(kjit_runtime* runtime, int64_t topk, int64_t version, int32_t arch) {
  return guarded([&] { require(ops::can_use_topk(unwrap(runtime), topk, version, to_target(arch))); });
}
