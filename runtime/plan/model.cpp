// Describes a model to each op, which lists the specs that it needs.

#include "base/format.hpp"
#include "ops/op.hpp"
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

void add_layers(const ModelConfig& config, const Count& head_dim, const std::optional<ops::Layers::Cache>& cache,
                ops::Model& model) {
  model.dtype = config.dtype();
  for (const Count& rope_dim : config.rope_dims(head_dim)) {
    model.attention.push_back({head_dim, rope_dim, config.neox(), config.norms(), cache});
  }
}

Plan plan_for(const ModelConfig& config) {
  Plan plan;
  ops::Model model;
  const auto [attention, from] = config.attention();
  if (attention == Attention::kLatent) {
    plan.note(text("no KV store and no RoPE: {} means latent attention", from));
  } else if (attention == Attention::kUncached) {
    add_layers(config, config.head_dim(), std::nullopt, model);
  } else {
    for (const Pool& pool : config.pools()) {
      add_layers(config, pool.head_dim, {{pool.rank_heads, pool.v_head_dim, config.kv_dtype()}}, model);
    }
    if (const std::optional<Count> dim = config.index_dim()) model.index = {*dim, config.kv_dtype()};
  }
  model.topk = config.topk();

  for (const ops::Op& op : ops::all_ops()) {
    ops::Needs needs(op.kernel(), plan);
    op.plan(model, needs);
  }
  return plan;
}

}  // namespace

Plan read_model(std::string_view bytes, const Path& file, const ModelOptions& options) {
  validate(options);
  const JsonValue json = parse_json(bytes, file);
  try {
    return plan_for(ModelConfig(json, options));
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file, error.what());
  }
}

}  // namespace kjit
