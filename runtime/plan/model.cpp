// From a model's shapes to every key that its server can ask for. Where the server chooses, as between the fused
// prologue and separate ops, all its choices are there.

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "kjit/ops/registry.hpp"
#include "plan/model_config.hpp"
#include "plan/readers.hpp"

namespace kjit {
namespace {

void validate(const ModelOptions& options) {
  const auto check_count = [](std::string_view flag, std::optional<std::int64_t> value) {
    if (!value || (*value >= 1 && *value <= kMaxCount)) return;
    fail(ErrorKind::kInvalidArgument, "{} is {}, expected an integer from 1 to {}", flag, *value, kMaxCount);
  };
  check_count("--tp", options.tp);
  check_count("--head-dim", options.head_dim);
  check_count("--kv-heads", options.kv_heads);
  check_count("--rope-dim", options.rope_dim);
  check_count("--index-dim", options.index_dim);
  if (const DType dtype = options.dtype.value_or(bf16); dtype != bf16 && dtype != fp16) {
    fail(ErrorKind::kInvalidArgument, "--dtype is {}, expected bf16 or fp16", name_of(dtype));
  }
  if (const DType kv = options.kv_dtype.value_or(bf16); kv != bf16 && kv != fp16 && kv != fp8_e4m3 && kv != fp8_e5m2) {
    fail(ErrorKind::kInvalidArgument, "--kv-dtype is {}, expected bf16, fp16, fp8_e4m3 or fp8_e5m2", name_of(kv));
  }
  if (const std::string norm = options.norm.value_or("rms"); norm != "rms" && norm != "gemma" && norm != "none") {
    fail(ErrorKind::kInvalidArgument, "--norm is '{}', expected rms, gemma or none", norm);
  }
}

class ModelPlanner {
 public:
  explicit ModelPlanner(const ModelConfig& model) : model_(&model) {}

  Plan plan() && {
    const auto [attention, from] = model_->attention();
    if (attention == Attention::kLatent) {
      plan_.note(text("no KV store and no RoPE: {} means latent attention", from));
    } else if (attention == Attention::kUncached) {
      add_rope(model_->head_dim(), false);
    } else {
      for (const Pool& pool : model_->pools()) add_pool(pool);
      add_index_store();
    }
    add_topk();
    return std::move(plan_);
  }

 private:
  using Sources = std::initializer_list<std::string_view>;

  void add_pool(const Pool& pool) {
    const auto& [head, v_head, heads] = pool;
    const Sourced<DType> kv = model_->kv_dtype();
    const auto bytes = [&](const Count& dim) { return pool.rank_heads.value * dim.value * size_of(kv.value); };
    const Sources sources{heads.from, head.from, v_head.from, kv.from};
    add("store_cache", text("row_bytes={} v_row_bytes={}", bytes(head), bytes(v_head)), sources);
    // What `can_use_store_cache` is asked when it is given only K's width.
    add("store_cache", text("row_bytes={}", bytes(head)), {heads.from, head.from, kv.from});

    const bool can_fuse = head.value == v_head.value;
    if (!can_fuse) plan_.note(text("no qknorm_rope_store: {} differs from {}", v_head.from, head.from));
    add_rope(head, can_fuse);
  }

  void add_rope(const Count& head, bool with_store) {
    const Sourced<DType> dtype = model_->dtype();
    const Sourced<DType> kv = model_->kv_dtype();
    const Sourced<bool> neox = model_->neox();
    const Sourced<std::vector<std::string>> norms = model_->norms();
    for (const Count& rope : model_->rope_dims(head)) {
      const std::string layout =
          text("head_dim={} rope_dim={} is_neox={} dtype={}", head.value, rope.value, neox.value, name_of(dtype.value));
      // The server picks the table's dtype and the rounding. It can serve a Gemma norm by passing 1 + w.
      if (norms.value != std::vector<std::string>{"none"}) {
        add("qknorm_rope", text("{} cache_dtype=fp32,{} round_norm_before_rope=0,1", layout, name_of(dtype.value)),
            {head.from, rope.from, dtype.from, neox.from, norms.from});
      }
      if (!with_store) continue;
      for (const std::string& norm : norms.value) {
        add("qknorm_rope_store", text("{} kv_dtype={} norm={}", layout, name_of(kv.value), norm),
            {head.from, rope.from, dtype.from, kv.from, neox.from, norms.from});
      }
    }
  }

  void add_index_store() {
    const std::optional<Count> dim = model_->index_dim();
    if (!dim) return;
    const Sourced<DType> kv = model_->kv_dtype();
    add("store_kv_index", text("head_bytes={}", dim->value * size_of(kv.value)), {dim->from, kv.from});
  }

  void add_topk() {
    const std::optional<Count> topk = model_->topk();
    if (!topk) return;
    add("topk_v2", "", {topk->from});
    if (const Spec v1 = ops::builtin("topk_v1")(topk->value); check(v1)) plan_.add(v1, topk->from);
  }

  /// A shape that an op refuses is no fault of the config: the server gets the same no, and takes another path.
  void add(std::string_view kernel, const std::string& assignments, Sources sources) {
    std::vector<std::string_view> distinct;
    for (const std::string_view source : sources) {
      if (!source.empty() && std::ranges::find(distinct, source) == distinct.end()) distinct.push_back(source);
    }
    const std::string origin = join(distinct, std::identity());
    for (const Spec& spec : ops::builtin(kernel).expand(assignments)) {
      const Support support = check(spec);
      if (support) {
        plan_.add(spec, origin);
      } else if (std::string note = "no " + support.reason(); std::ranges::count(plan_.notes(), note) == 0) {
        plan_.note(std::move(note));
      }
    }
  }

  const ModelConfig* model_;
  Plan plan_;
};

}  // namespace

Plan read_model(std::string_view bytes, const Path& file, const ModelOptions& options) {
  validate(options);
  const JsonValue json = parse_json(bytes, file);
  try {
    const ModelConfig model(json, options);
    return ModelPlanner(model).plan();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file, error.what());
  }
}

}  // namespace kjit
