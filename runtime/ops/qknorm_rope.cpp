#include "kjit/ops/qknorm_rope.hpp"

#include "ops/rope.hpp"

namespace kjit::ops {
namespace {

Spec spec_of(const QknormRopeKey& key) {
  return qknorm_rope_template()(key.head_dim, key.rope_dim, key.is_neox, key.dtype, key.cache_dtype,
                                key.round_norm_before_rope);
}

/// The server picks the table's dtype and the rounding. It can serve a Gemma norm by passing 1 + w.
void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    if (!model.dtype || !layers.may_norm() || !layers.rotates()) continue;
    const auto& [dtype, from] = *model.dtype;
    needs.add(
        text("{} cache_dtype=fp32,{} round_norm_before_rope=0,1", rope_assignments(layers, dtype), name_of(dtype)),
        {layers.head_dim.from, layers.rope_dim.from, from, layers.is_neox.from, layers.norms.from});
  }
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

Op qknorm_rope_op() {
  using A = QknormRopeArgs;
  using K = QknormRopeKey;
  const Function apply = call<A, qknorm_rope>(
      "qknorm_rope", "RMSNorm on each head of q and k, then RoPE on its first `rope_dim` elements, in place.",
      {out<&A::q>("q", "fp16 or bf16 `[tokens, heads, head_dim]`."), out<&A::k>("k"), in<&A::q_weight>("q_weight"),
       in<&A::k_weight>("k_weight"),
       in<&A::cos_sin_cache>("cos_sin_cache", "fp32 or q's dtype, `[positions, rope_dim]`: cosines, then sines."),
       in<&A::positions>("positions"), in<&A::is_neox>("is_neox").required(), in<&A::eps>("eps"),
       in<&A::round_norm_before_rope>("round_norm_before_rope", "Round each step to q's dtype, as separate ops would."),
       in<&A::head_dim>("head_dim", "If not 0, what q must have."),
       in<&A::rope_dim>("rope_dim", "If not 0, what cos_sin_cache must have.")});
  const Function can_use =
      query<K, can_use_qknorm_rope>("can_use_qknorm_rope", "Whether `qknorm_rope` takes this layout.",
                                    {in<&K::head_dim>("head_dim").required(), in<&K::rope_dim>("rope_dim").required(),
                                     in<&K::is_neox>("is_neox").required(), in<&K::dtype>("dtype").required(),
                                     in<&K::cache_dtype>("cache_dtype", "That of cos_sin_cache."),
                                     in<&K::round_norm_before_rope>("round_norm_before_rope")});
  return {qknorm_rope_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
