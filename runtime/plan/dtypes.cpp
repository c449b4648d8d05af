// The dtypes that a server may pick for a model's activations and for its KV cache.

#include "base/format.hpp"
#include "base/strings.hpp"
#include "plan/model_config.hpp"

namespace kjit {
namespace {

Sourced<DType> implied(DType dtype, std::string_view reason) {
  return {dtype, text("{}, so {}", reason, name_of(dtype))};
}

/// fp32, fp16 or bf16, if the field holds one of them.
std::optional<DType> float_dtype(const Field& field) {
  try {
    const DType dtype = parse_dtype(field.word().value);
    if (dtype == fp32 || dtype == fp16 || dtype == bf16) return dtype;
  } catch (const Error&) {
    return std::nullopt;  // The caller's message names the field, and only the dtypes that it may hold.
  }
  return std::nullopt;
}

/// The dtype that SGLang uses for some models whatever their configs say.
std::optional<Sourced<DType>> imposed_dtype(const ModelConfig& config) {
  const auto [family, family_from] = config.family();
  if (family.attention == Attention::kUncached) return implied(bf16, family_from);
  const auto [name, from] = config.architecture();
  if (starts_with_any(name, "gptoss pixtral mistrallarge")) return implied(bf16, from);
  if (name.starts_with("llava") && name.ends_with("forcausallm")) return implied(fp16, from);
  return std::nullopt;
}

/// Gemma overflows fp16.
bool is_gemma(const ModelConfig& config) {
  const std::optional<Field> type = config.inherited({"model_type"});
  return (type ? type->word().value : config.architecture().value).starts_with("gemma");
}

}  // namespace

std::vector<Sourced<DType>> activation_dtypes(const ModelConfig& config) {
  if (const std::optional<DType> given = config.options().dtype) return {{*given, text("--dtype {}", name_of(*given))}};

  // Sections may disagree, and which of them counts depends on the model.
  const DType narrowed = is_gemma(config) ? bf16 : fp16;
  std::vector<Sourced<DType>> dtypes;
  for (const Field& section : config.sections()) {
    const std::optional<Field> field = section.first_of({"dtype", "torch_dtype"});
    if (!field) continue;
    const std::optional<DType> stated = float_dtype(*field);
    if (!stated && dtypes.empty()) field->reject("bfloat16, float16 or float32; or give --dtype");
    if (!stated) continue;
    const std::string from = field->word().from;
    add_distinct(dtypes, stated == fp32 ? implied(narrowed, from) : Sourced<DType>{*stated, from});
  }
  const bool is_stated = !dtypes.empty();
  if (const std::optional<Sourced<DType>> imposed = imposed_dtype(config)) add_distinct(dtypes, *imposed);
  // SGLang takes no dtype for float32. Other servers look at the weights, which are mostly bf16.
  if (!is_stated) {
    for (const DType dtype : {narrowed, bf16})
      add_distinct(dtypes, {dtype, text("no dtype, so maybe {}", name_of(dtype))});
  }
  return dtypes;
}

std::optional<std::string> fp8_cache_request(const Field& quantization) {
  if (!quantization.is_object()) return std::nullopt;
  for (const std::string_view name : {"kv_cache_quant_algo", "kv_cache_scheme"}) {
    const std::optional<Field> field = quantization[name];
    if (!field) continue;
    if (field->is_object()) {
      const std::optional<Field> type = (*field)["type"];
      const std::optional<Field> bits = (*field)["num_bits"];
      if (type && bits && type->word().value == "float" && bits->count().value == 8) return bits->word().from;
    } else if (const auto [word, from] = field->word(); lowercase(word).starts_with("fp8")) {
      return from;
    }
  }
  const std::optional<Field> inner = quantization["quantization"];
  return inner ? fp8_cache_request(*inner) : std::nullopt;
}

std::vector<Sourced<DType>> cache_dtypes(const ModelConfig& config, const Sourced<DType>& activations,
                                         const std::optional<std::string>& request) {
  if (const std::optional<DType> given = config.options().kv_dtype) {
    return {{*given, text("--kv-dtype {}", name_of(*given))}};
  }
  // Whether a server heeds the checkpoint depends on the quantization method and on the GPU.
  std::vector<Sourced<DType>> dtypes{activations};
  for (const Field& section : config.sections()) {
    const std::optional<Field> quantization = section.first_of({"quantization_config", "compression_config"});
    if (const auto from = quantization ? fp8_cache_request(*quantization) : std::nullopt) {
      add_distinct(dtypes, {fp8_e4m3, *from});
    }
  }
  if (request) add_distinct(dtypes, {fp8_e4m3, *request});
  if (const auto [name, from] = config.architecture(); name.starts_with("musespark")) {
    add_distinct(dtypes, implied(fp8_e4m3, from));
  }
  // SGLang picks fp8 for sparse latent attention on Blackwell, and for some such models on any GPU.
  if (const std::optional<Count> topk = config.topk(); topk && config.attention().value == Attention::kLatent) {
    add_distinct(dtypes, implied(fp8_e4m3, topk->from));
  }
  return dtypes;
}

}  // namespace kjit
