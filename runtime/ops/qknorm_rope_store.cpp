#include "kjit/ops/qknorm_rope_store.hpp"

#include <cmath>

#include "kernels/qknorm_rope_store_params.h"
#include "ops/cache.hpp"
#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

/// A row's bytes are counted in 32 bits.
constexpr std::int64_t kMaxRowElements = std::int64_t{1} << 29U;

bool is_fp8(DType dtype) { return dtype == fp8_e4m3 || dtype == fp8_e5m2; }

/// The key doesn't name the table's dtype, so there is one for each. A third for small batches would gain nothing.
std::vector<std::string> entries() {
  const std::string start = std::string("kjit::kernels::qknorm_rope_store<{dtype}, {kv_dtype}, ") + kRopeLayout +
                            ", kjit::kernels::Norm::{norm}, kjit::kernels::Arithmetic::{arithmetic}, ";
  return {start + "4, kjit::kernels::HeadsEntry::kBatch>", start + "2, kjit::kernels::HeadsEntry::kBatch>",
          start + "0, kjit::kernels::HeadsEntry::kUnaligned>"};
}

Spec spec_of(const QknormRopeStoreKey& key) {
  return qknorm_rope_store_template()(key.head_dim, key.rope_dim, key.is_neox, key.dtype,
                                      key.kv_dtype.value_or(key.dtype), word_of(key.norm), kPdlByTarget,
                                      word_of(key.arithmetic));
}

/// By the first cache that is written.
DType kv_dtype_of(Matcher& match, const QknormRopeStoreArgs& args) {
  const bool has_k = !is_absent(args.k);
  const bool has_v = !is_absent(args.v);
  if (!has_k && !has_v) return args.kv_dtype.value_or(args.q.dtype);
  const char* name = has_k ? "k_cache" : "v_cache";
  const Tensor& first = has_k ? args.k_cache : args.v_cache;
  require(match, name, first);
  const Match cache = match(name, first);
  if (!args.kv_dtype) {
    if (first.dtype == uint8) match.fail(text("{} has dtype uint8, expected kv_dtype to say which fp8 it holds", name));
    cache.dtype({args.q.dtype, fp8_e4m3, fp8_e5m2});
  } else if (is_fp8(*args.kv_dtype)) {
    cache.dtype({*args.kv_dtype, uint8});
  } else {
    cache.dtype({*args.kv_dtype});
  }
  if (has_v) {
    require(match, "v_cache", args.v_cache);
    match("v_cache", args.v_cache).dtype_of(name, first);
  }
  return args.kv_dtype.value_or(first.dtype);
}

void set_scale(Matcher& match, const char* name, const Scale& scale, DType kv_dtype, kernels::HeadCache& cache) {
  if (const Tensor* tensor = std::get_if<Tensor>(&scale)) {
    const Match matched = match(name, *tensor);
    matched.dtype({fp32});
    if (tensor->rank > 0) matched.shape({1});
    cache.device_scale = static_cast<const float*>(tensor->data);
  } else {
    cache.scale = std::get<float>(scale);
    if (!std::isfinite(cache.scale) || cache.scale <= 0) {
      match.fail(std::string(name) + " is " + std::to_string(cache.scale) + ", expected a positive finite number");
    }
  }
  if (!is_fp8(kv_dtype) && (cache.device_scale != nullptr || cache.scale != 1)) {
    match.fail(std::string(name) + " is given for a " + std::string(name_of(kv_dtype)) +
               " cache, expected 1: only fp8 is scaled");
  }
}

void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    if (!layers.cache || !layers.rotates()) continue;
    const auto& [heads, v_head_dim, kv_dtype] = *layers.cache;
    if (v_head_dim.value != layers.head_dim.value) {
      needs.note(text("no qknorm_rope_store: {} differs from {}", v_head_dim.from, layers.head_dim.from));
      continue;
    }
    const auto add = [&](std::string_view norm, const std::string& arithmetic) {
      needs.add(text("{} kv_dtype={} norm={} {}", rope_assignments(layers, model.dtype.value), name_of(kv_dtype.value),
                     norm, arithmetic),
                {layers.head_dim.from, layers.rope_dim.from, model.dtype.from, kv_dtype.from, layers.is_neox.from,
                 layers.norms.from});
    };
    for (const std::string& norm : layers.norms.value) add(norm, arithmetics(layers.head_dim.value));
    add("none", "arithmetic=sglang");  // For SGLang's own RoPE and store, which may follow a separate norm.
  }
}

}  // namespace

Norm parse_norm(std::string_view text) {
  Norm norm{};
  Word(norm).set(text, "qknorm_rope_store", "norm");
  return norm;
}

const Template& qknorm_rope_store_template() {
  static const Template* const kTemplate = immortal({
      .name = "qknorm_rope_store",
      .entries = entries(),
      .params = rope_params({dtype("kv_dtype").one_of({fp16, bf16, fp8_e4m3, fp8_e5m2}).defaults_like("dtype"),
                             choice_of<Norm>("norm"), pdl(), choice_of<Arithmetic>("arithmetic")}),
      .rules = {rope_fits_head(),
                sglang_has_head([](const Spec& spec) { return static_cast<Norm>(spec["norm"]) != Norm::kNone; }),
                {"{kv_dtype} is neither fp8 nor {dtype}",
                 [](const Spec& spec) {
                   return !is_fp8(spec.dtype("kv_dtype")) && spec["kv_dtype"] != spec["dtype"];
                 }}},
      .summary = "QK-norm, RoPE and the KV store, with optional fp8 quantization, in one launch",
      .common = {"head_dim=64,128 kv_dtype=bf16,fp8_e4m3 norm=rms,none", "head_dim=128,256 rope_dim=64 norm=gemma",
                 "head_dim=256 norm=gemma", "head_dim=128 kv_dtype=bf16,fp8_e4m3 arithmetic=sglang"},
  });
  return *kTemplate;
}

Support can_use_qknorm_rope_store(Runtime& runtime, const QknormRopeStoreKey& key, std::optional<Target> target) {
  return runtime.can_use(spec_of(key), target);
}

void qknorm_rope_store(Runtime& runtime, const QknormRopeStoreArgs& args, Stream stream) {
  Matcher match("qknorm_rope_store");
  kernels::QknormRopeStoreParams params{};
  HeadsCall call(match, args.q, args.k, params.rope);
  call.angles(args.cos_sin_cache, args.positions);
  call.check_dims(args.head_dim, args.rope_dim);
  params.rope.eps = checked_eps(match, args.eps);
  if (!is_absent(args.v)) call.values(args.v);
  if (!is_absent(args.v_cache)) require(match, "v", args.v);
  params.table_is_fp32 = args.cos_sin_cache.dtype == fp32;
  if (args.norm != Norm::kNone) call.weights(args.q_weight.value_or(Tensor{}), args.k_weight.value_or(Tensor{}));

  const DType kv_dtype = kv_dtype_of(match, args);
  Extent width{call.kv_heads() * call.head_dim(), is_absent(args.k) ? "v" : "k"};
  if (width.size > kMaxRowElements) match.fail(text("{} has more than 2^29 elements for each token", width.source));
  std::int64_t slots = INT64_MAX;
  const auto head_cache = [&](const char* name, const Tensor& tensor, const char* scale_name, const Scale& scale) {
    kernels::HeadCache cache{cache_of(match, name, tensor, width, call.alignment()), nullptr, 1.0F};
    Extent head_dim{call.head_dim(), "q"};
    if (is_paged(tensor)) match(name, tensor).shape({kAnySize, kAnySize, kAnySize, head_dim});
    set_scale(match, scale_name, scale, kv_dtype, cache);
    slots = std::min(slots, slot_count(tensor));
    return cache;
  };
  if (!is_absent(args.k)) params.k_cache = head_cache("k_cache", args.k_cache, "k_scale", args.k_scale);
  if (!is_absent(args.v)) params.v_cache = head_cache("v_cache", args.v_cache, "v_scale", args.v_scale);
  if (!is_absent(args.k) || !is_absent(args.v)) {
    require(match, "indices", args.indices);
    params.slots = slots_of(match, args.indices, call.tokens(), args.slots, {slots});
  }
  if (call.is_empty()) return;
  if (params.slots.count == 0) params.slots.indices = params.rope.positions;

  const Spec spec =
      spec_of({call.head_dim(), call.rope_dim(), args.is_neox, args.q.dtype, kv_dtype, args.norm, args.arithmetic});
  call.launch(runtime.kernel(spec, match.device()), call.head_dim(), params, stream, params.table_is_fp32 ? 0 : 1);
}

Op qknorm_rope_store_op() {
  using A = QknormRopeStoreArgs;
  using K = QknormRopeStoreKey;
  const Function apply = call<A, qknorm_rope_store>(
      "qknorm_rope_store", "`qknorm_rope`, then `store_cache` of k and v, in one launch.",
      {out<&A::q>("q"),
       out<&A::k>("k").or_absent(),
       in<&A::v>("v").or_absent(),
       in<&A::q_weight>("q_weight"),
       in<&A::k_weight>("k_weight"),
       in<&A::cos_sin_cache>("cos_sin_cache"),
       in<&A::positions>("positions"),
       out<&A::k_cache>("k_cache").or_absent(),
       out<&A::v_cache>("v_cache").or_absent(),
       in<&A::indices>("indices").or_absent(),
       in<&A::is_neox>("is_neox").required(),
       in<&A::norm>("norm", R"("gemma" has a gain of `1 + weight`, and "none" takes no weights.)"),
       in<&A::eps>("eps"),
       in<&A::kv_dtype>("kv_dtype", "Defaults to the caches' dtype. Name it for fp8 that is held as uint8."),
       in<&A::k_scale>("k_scale", "Divides k on its way to fp8: a number, or one fp32 element on the device."),
       in<&A::v_scale>("v_scale"),
       in<&A::slots>("slots"),
       in<&A::head_dim>("head_dim"),
       in<&A::rope_dim>("rope_dim"),
       in<&A::arithmetic>("arithmetic", kArithmeticDoc)});
  const Function can_use = query<K, can_use_qknorm_rope_store>(
      "can_use_qknorm_rope_store", "Whether `qknorm_rope_store` takes this layout.",
      {in<&K::head_dim>("head_dim").required(), in<&K::rope_dim>("rope_dim").required(),
       in<&K::is_neox>("is_neox").required(), in<&K::dtype>("dtype").required(),
       in<&K::kv_dtype>("kv_dtype", "Defaults to `dtype`."), in<&K::norm>("norm"), in<&K::arithmetic>("arithmetic")});
  return {qknorm_rope_store_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
