#include "kjit/ops/qknorm_rope.hpp"

#include "ops/rope.hpp"

namespace kjit::ops {
namespace {

Spec spec_of(const QknormRopeKey& key) {
  return qknorm_rope_template()(key.head_dim, key.rope_dim, key.is_neox, key.dtype, key.cache_dtype,
                                key.round_norm_before_rope);
}

}  // namespace

const Template& qknorm_rope_template() {
  static const Template* const kTemplate = immortal({
      .name = "qknorm_rope",
      .entries = rope_entries("qknorm_rope",
                              std::string("{dtype}, {cache_dtype}, ") + kRopeLayout + ", {round_norm_before_rope}"),
      .params = rope_params({dtype("cache_dtype").one_of({fp32, fp16, bf16}).defaults_to(fp32),
                             boolean("round_norm_before_rope").defaults_to(false)}),
      .rules = {rope_fits_head(),
                {"{cache_dtype} is neither fp32 nor {dtype}",
                 [](const Spec& spec) {
                   return spec.dtype("cache_dtype") != fp32 && spec["cache_dtype"] != spec["dtype"];
                 }}},
      .summary = "Per-head RMSNorm and RoPE, in place on q and k",
      .common = {"head_dim=64,128,256 is_neox=true,false dtype=bf16,fp16", "head_dim=128 rope_dim=64,96",
                 "head_dim=256 rope_dim=64"},
  });
  return *kTemplate;
}

Support can_use_qknorm_rope(Runtime& runtime, const QknormRopeKey& key, std::optional<Target> target) {
  return runtime.can_use(spec_of(key), target);
}

void qknorm_rope(Runtime& runtime, const QknormRopeArgs& args, Stream stream) {
  Matcher match("qknorm_rope");
  kernels::RopeParams params{};
  RopeCall call(match, args, params);
  call.weights(args.q_weight, args.k_weight);
  if (call.tokens().size == 0) return;

  const Spec spec = spec_of({call.head_dim(), call.rope_dim(), args.is_neox, args.q.dtype, args.cos_sin_cache.dtype,
                             args.round_norm_before_rope});
  call.launch(runtime.kernel(spec, match.device()), {&params.q, &params.k}, params, stream);
}

}  // namespace kjit::ops
