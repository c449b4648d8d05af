// Each built-in's arguments, in the order in which kjit/_ops.py passes them.

#include "kjit/kjit.hpp"
#include "python/call.hpp"
#include "python/methods.hpp"

namespace kjit::python {
namespace {

struct StoreCache {
  static constexpr const char* kSchema =
      "store_cache(Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor indices, SymInt size_limit, "
      "SymInt reserved_skip_index, bool skip_negative, SymInt row_bytes, SymInt v_row_bytes, SymInt num_split) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::store_cache, ops::StoreCacheArgs{.k = in.tensor(),
                                                        .v = in.tensor(),
                                                        .k_cache = in.output(),
                                                        .v_cache = in.output(),
                                                        .indices = in.tensor(),
                                                        .slots = in.slots(),
                                                        .row_bytes = in.integer(),
                                                        .v_row_bytes = in.integer(),
                                                        .num_split = in.integer()});
  }
};

struct CanUseStoreCache {
  static constexpr const char* kSchema = "can_use_store_cache(int size, int v_row_bytes, str? arch) -> bool";

  static Ref call(Call& in) {
    const auto row_bytes = in.integer();
    return in.ask(ops::can_use_store_cache, row_bytes, in.integer());
  }
};

struct StoreKvIndex {
  static constexpr const char* kSchema =
      "store_kv_index(Tensor k, Tensor v, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor idx_k, Tensor(c!) "
      "idx_k_cache, Tensor? idx_v, Tensor(d!)? idx_v_cache, Tensor indices, SymInt size_limit, SymInt "
      "reserved_skip_index, bool skip_negative, SymInt num_kv_heads, SymInt head_bytes) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::store_kv_index, ops::StoreKvIndexArgs{.k = in.tensor(),
                                                             .v = in.tensor(),
                                                             .k_cache = in.output(),
                                                             .v_cache = in.output(),
                                                             .idx_k = in.tensor(),
                                                             .idx_k_cache = in.output(),
                                                             .idx_v = in.optional_tensor(),
                                                             .idx_v_cache = in.optional_output(),
                                                             .indices = in.tensor(),
                                                             .slots = in.slots(),
                                                             .num_kv_heads = in.integer(),
                                                             .head_bytes = in.integer()});
  }
};

struct CanUseStoreKvIndex {
  static constexpr const char* kSchema = "can_use_store_kv_index(int head_bytes, str? arch) -> bool";

  static Ref call(Call& in) { return in.ask(ops::can_use_store_kv_index, in.integer()); }
};

struct QknormRope {
  static constexpr const char* kSchema =
      "qknorm_rope(Tensor(a!) q, Tensor(b!) k, Tensor q_weight, Tensor k_weight, Tensor cos_sin_cache, Tensor "
      "positions, bool is_neox, float eps, bool round_norm_before_rope, SymInt head_dim, SymInt rope_dim) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::qknorm_rope, ops::QknormRopeArgs{.q = in.output(),
                                                        .k = in.output(),
                                                        .q_weight = in.tensor(),
                                                        .k_weight = in.tensor(),
                                                        .cos_sin_cache = in.tensor(),
                                                        .positions = in.tensor(),
                                                        .is_neox = in.flag(),
                                                        .eps = in.real(),
                                                        .round_norm_before_rope = in.flag(),
                                                        .head_dim = in.integer(),
                                                        .rope_dim = in.integer()});
  }
};

struct CanUseQknormRope {
  static constexpr const char* kSchema =
      "can_use_qknorm_rope(int head_dim, int rope_dim, bool is_neox, ScalarType dtype, ScalarType cache_dtype, bool "
      "round_norm_before_rope, str? arch) -> bool";

  static Ref call(Call& in) {
    return in.ask(ops::can_use_qknorm_rope, ops::QknormRopeKey{.head_dim = in.integer(),
                                                               .rope_dim = in.integer(),
                                                               .is_neox = in.flag(),
                                                               .dtype = in.dtype(),
                                                               .cache_dtype = in.dtype(),
                                                               .round_norm_before_rope = in.flag()});
  }
};

struct QknormRopeStore {
  static constexpr const char* kSchema =
      "qknorm_rope_store(Tensor(a!) q, Tensor(b!) k, Tensor v, Tensor? q_weight, Tensor? k_weight, Tensor "
      "cos_sin_cache, Tensor positions, Tensor(c!) k_cache, Tensor(d!) v_cache, Tensor indices, bool is_neox, str "
      "norm, float eps, ScalarType? kv_dtype, Tensor? k_scale, float k_scale_number, Tensor? v_scale, float "
      "v_scale_number, SymInt size_limit, SymInt reserved_skip_index, bool skip_negative, SymInt head_dim, SymInt "
      "rope_dim) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::qknorm_rope_store, ops::QknormRopeStoreArgs{.q = in.output(),
                                                                   .k = in.output(),
                                                                   .v = in.tensor(),
                                                                   .q_weight = in.optional_tensor(),
                                                                   .k_weight = in.optional_tensor(),
                                                                   .cos_sin_cache = in.tensor(),
                                                                   .positions = in.tensor(),
                                                                   .k_cache = in.output(),
                                                                   .v_cache = in.output(),
                                                                   .indices = in.tensor(),
                                                                   .is_neox = in.flag(),
                                                                   .norm = ops::parse_norm(in.word()),
                                                                   .eps = in.real(),
                                                                   .kv_dtype = in.optional_dtype(),
                                                                   .k_scale = in.scale(),
                                                                   .v_scale = in.scale(),
                                                                   .slots = in.slots(),
                                                                   .head_dim = in.integer(),
                                                                   .rope_dim = in.integer()});
  }
};

struct CanUseQknormRopeStore {
  static constexpr const char* kSchema =
      "can_use_qknorm_rope_store(int head_dim, int rope_dim, bool is_neox, ScalarType dtype, ScalarType? kv_dtype, str "
      "norm, str? arch) -> bool";

  static Ref call(Call& in) {
    return in.ask(ops::can_use_qknorm_rope_store, ops::QknormRopeStoreKey{.head_dim = in.integer(),
                                                                          .rope_dim = in.integer(),
                                                                          .is_neox = in.flag(),
                                                                          .dtype = in.dtype(),
                                                                          .kv_dtype = in.optional_dtype(),
                                                                          .norm = ops::parse_norm(in.word())});
  }
};

ops::TopkArgs read_topk(Call& in) {
  return {.scores = in.tensor(),
          .seq_lens = in.tensor(),
          .page_tables = in.tensor(),
          .out_page_indices = in.output(),
          .page_size = in.integer(),
          .out_raw_indices = in.optional_output(),
          .sorted = in.flag()};
}

struct TopkV1 {
  static constexpr const char* kSchema =
      "topk_v1(Tensor scores, Tensor seq_lens, Tensor page_tables, Tensor(a!) out_page_indices, SymInt page_size, "
      "Tensor(b!)? out_raw_indices, bool sorted) -> ()";

  static Ref call(Call& in) { return in.run(ops::topk_v1, read_topk(in)); }
};

struct TopkV2 {
  static constexpr const char* kSchema =
      "topk_v2(Tensor scores, Tensor seq_lens, Tensor page_tables, Tensor(a!) out_page_indices, SymInt page_size, "
      "Tensor(b!)? out_raw_indices, bool sorted, Tensor? plan) -> ()";

  static Ref call(Call& in) {
    const ops::TopkArgs args = read_topk(in);
    return in.run(ops::topk_v2, args, in.optional_tensor());
  }
};

struct PlanTopkV2 {
  static constexpr const char* kSchema =
      "plan_topk_v2(Tensor seq_lens, Tensor(a!) plan, SymInt static_threshold) -> ()";

  static Ref call(Call& in) {
    return in.run(ops::plan_topk_v2,
                  ops::TopkPlanArgs{.seq_lens = in.tensor(), .plan = in.output(), .static_threshold = in.integer()});
  }
};

struct CanUseTopk {
  static constexpr const char* kSchema = "can_use_topk(int topk, int version, str? arch) -> bool";

  static Ref call(Call& in) {
    const auto topk = in.integer();
    return in.ask(ops::can_use_topk, topk, in.integer());
  }
};

template <class... Ops>
std::vector<PyMethodDef> definitions() {
  return {Binding<Ops>::definition()...};
}

}  // namespace

std::vector<PyMethodDef> op_methods() {
  return definitions<StoreCache, CanUseStoreCache, StoreKvIndex, CanUseStoreKvIndex, QknormRope, CanUseQknormRope,
                     QknormRopeStore, CanUseQknormRopeStore, TopkV1, TopkV2, PlanTopkV2, CanUseTopk>();
}

}  // namespace kjit::python
