#include "kjit/ops/qknorm_rope.hpp"

#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

Spec spec_of(const QknormRopeKey& key) {
  return qknorm_rope_template()(key.head_dim, key.rope_dim, key.is_neox, key.dtype, key.cache_dtype,
                                key.round_norm_before_rope, kPdlByTarget, word_of(key.arithmetic));
}

/// In those cases SGLang's bits depend on which products its compiler happens to fuse.
bool has_no_fixed_bits(const Spec& spec) {
  return is_sglang(spec) && spec.dtype("cache_dtype") != fp32 && spec["is_neox"] != spec["round_norm_before_rope"];
}

/// The server picks the table's dtype and the rounding. It can serve a Gemma norm by passing 1 + w.
void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    if (!layers.may_norm() || !layers.rotates()) continue;
    const auto& [dtype, from] = model.dtype;
    const std::string layout = rope_assignments(layers, dtype);
    const std::initializer_list<std::string_view> sources{layers.head_dim.from, layers.rope_dim.from, from,
                                                          layers.is_neox.from, layers.norms.from};
    needs.add(text("{} cache_dtype=fp32,{} round_norm_before_rope=0,1", layout, name_of(dtype)), sources);
    // SGLang's diffusion models call it in several ways, and of its text models only Beam does.
    const std::string both = arithmetics(layers.head_dim.value);
    if (layers.cache) {
      needs.add(text("{} round_norm_before_rope=1 {}", layout, both), sources);
      continue;
    }
    needs.add(text("{} round_norm_before_rope=0,1 {}", layout, both), sources);
    needs.add(
        text("{} cache_dtype={} round_norm_before_rope={} {}", layout, name_of(dtype), layers.is_neox.value, both),
        sources);
  }
}

}  // namespace

const Template& qknorm_rope_template() {
  static const Template* const kTemplate = immortal({
      .name = "qknorm_rope",
      .entries =
          head_entries("qknorm_rope", std::string("{dtype}, {cache_dtype}, ") + kRopeLayout +
                                          ", kjit::kernels::DiffusionSteps<kjit::kernels::Arithmetic::{arithmetic}, "
                                          "{round_norm_before_rope}, {cache_dtype}>"),
      .params = rope_params({table_dtype_param(), boolean("round_norm_before_rope").defaults_to(false), pdl(),
                             choice_of<Arithmetic>("arithmetic")}),
      .rules = {rope_fits_head(),
                table_suits_heads(),
                sglang_has_head(),
                {"{arithmetic} needs an fp32 table for {is_neox} with {round_norm_before_rope}", has_no_fixed_bits}},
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
  HeadsCall call(match, args.q, args.k, params);
  call.angles(args.cos_sin_cache, args.positions);
  call.check_dims(args.head_dim, args.rope_dim);
  call.weights(args.q_weight, args.k_weight);
  params.eps = checked_eps(match, args.eps);
  if (call.is_empty()) return;

  const Spec spec = spec_of({call.head_dim(), call.rope_dim(), args.is_neox, args.q.dtype, args.cos_sin_cache.dtype,
                             args.round_norm_before_rope, args.arithmetic});
  call.launch(runtime.kernel(spec, match.device()), call.head_dim(), params, stream);
}

Op qknorm_rope_op() {
  using A = QknormRopeArgs;
  using K = QknormRopeKey;
  const Function apply = call<A, qknorm_rope>(
      "qknorm_rope", "RMSNorm on each head of q and k, then RoPE on its first `rope_dim` elements, in place.",
      {out<&A::q>("q", "fp16 or bf16 `[tokens, heads, head_dim]`."), out<&A::k>("k").or_absent(),
       in<&A::q_weight>("q_weight"), in<&A::k_weight>("k_weight").or_absent(),
       in<&A::cos_sin_cache>("cos_sin_cache", kTableDoc), in<&A::positions>("positions"),
       in<&A::is_neox>("is_neox").required(), in<&A::eps>("eps"),
       in<&A::round_norm_before_rope>("round_norm_before_rope", "Round each step to q's dtype, as separate ops would."),
       in<&A::head_dim>("head_dim", "If not 0, what q must have."),
       in<&A::rope_dim>("rope_dim", "If not 0, what cos_sin_cache must have."),
       in<&A::arithmetic>("arithmetic", kArithmeticDoc)});
  const Function can_use = query<K, can_use_qknorm_rope>(
      "can_use_qknorm_rope", "Whether `qknorm_rope` takes this layout.",
      {in<&K::head_dim>("head_dim").required(), in<&K::rope_dim>("rope_dim").required(),
       in<&K::is_neox>("is_neox").required(), in<&K::dtype>("dtype").required(),
       in<&K::cache_dtype>("cache_dtype", "That of cos_sin_cache."),
       in<&K::round_norm_before_rope>("round_norm_before_rope"), in<&K::arithmetic>("arithmetic")});
  return {qknorm_rope_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
