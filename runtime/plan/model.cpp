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

void add_cached_layers(const ModelConfig& config, const Sourced<DType>& dtype, const Sourced<DType>& kv_dtype,
                       ops::Model& model) {
  for (const Pool& pool : pools_of(config)) {
    for (ops::Layers& layers : layers_of(config, pool.head_dim)) {
      layers.cache = {pool.rank_heads, pool.v_head_dim, kv_dtype};
      model.attention.push_back(std::move(layers));
    }
  }
  const std::optional<Count> index_dim = index_dim_of(config);
  if (!index_dim) return;
  model.index = {*index_dim, kv_dtype};
  // Where one launch can't store both, the index head is stored as a pool of its own, and may stay unquantized.
  for (const Sourced<DType>& index_dtype : {kv_dtype, dtype}) {
    model.attention.push_back({.head_dim = *index_dim,
                               .rope_dim = {0, ""},
                               .is_neox = {true, ""},
                               .norms = {{"none"}, ""},
                               .cache = {{{1, ""}, *index_dim, index_dtype}}});
  }
}

ops::Model describe(const ModelConfig& config, const Sourced<DType>& dtype, const Sourced<DType>& kv_dtype) {
  ops::Model model;
  model.dtype = dtype;
  model.generates = config.generates();
  model.topk = config.topk();
  if (model.topk) model.shares_index = shares_index(config);
  model.experts = experts_of(config);
  model.fp8_group = fp8_group_of(config);
  switch (config.attention().value) {
    case Attention::kPaged:
    case Attention::kSparse:
      add_cached_layers(config, dtype, kv_dtype, model);
      break;
    case Attention::kLatent:
      model.attention = latent_layers_of(config);
      model.latent = latent_of(config, kv_dtype);
      break;
    case Attention::kUncached:
      model.attention = layers_of(config, head_dim_of(config));
      break;
    case Attention::kNone:
      break;
  }
  for (ops::Layers& layers : vision_layers_of(config)) model.attention.push_back(std::move(layers));
  return model;
}

Plan plan_for(const ModelConfig& config, const std::optional<std::string>& fp8_request) {
  Plan plan;
  const auto [attention, from] = config.attention();
  if (attention == Attention::kNone) plan.note(text("no KV store and no RoPE: {} has no attention", from));

  for (const Sourced<DType>& dtype : activation_dtypes(config)) {
    for (const Sourced<DType>& kv_dtype : cache_dtypes(config, dtype, fp8_request)) {
      const ops::Model model = describe(config, dtype, kv_dtype);
      for (const ops::Op& op : ops::all_ops()) {
        ops::Needs needs(op.kernel(), plan);
        op.plan(model, needs);
      }
    }
  }
  for (std::string& doubt : doubts_about(config)) plan.note(std::move(doubt));
  return plan;
}

/// What `read` makes of a JSON file. Its errors name the file.
template <class Read>
auto read_json(std::string_view bytes, const Path& file, Read read) {
  const JsonValue json = parse_json(bytes, file);
  try {
    return read(json);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", file, error.what());
  }
}

}  // namespace

std::optional<std::string> read_quantization(std::string_view bytes, const Path& file) {
  const auto from = read_json(bytes, file, [](const JsonValue& json) { return fp8_cache_request(Field(json)); });
  return from ? std::optional(text("{} in {}", *from, file.filename())) : std::nullopt;
}

Plan read_model(std::string_view bytes, const Path& file, const ModelOptions& options,
                const std::optional<std::string>& fp8_request) {
  validate(options);
  return read_json(bytes, file,
                   [&](const JsonValue& json) { return plan_for(ModelConfig(json, options), fp8_request); });
}

}  // namespace kjit
