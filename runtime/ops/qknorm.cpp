#include "kjit/ops/qknorm.hpp"

#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

Spec spec_of(const QknormKey& key) {
  return qknorm_template()(key.head_dim, key.dtype, word_of(key.norm), word_of(key.arithmetic));
}

void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    for (const std::string& norm : layers.norms.value) {
      if (norm == "none") continue;
      const auto& [head_dim, from] = layers.head_dim;
      needs.add(
          text("head_dim={} dtype={} norm={} {}", head_dim, name_of(model.dtype.value), norm, arithmetics(head_dim)),
          {from, model.dtype.from, layers.norms.from});
    }
  }
}

}  // namespace

const Template& qknorm_template() {
  static const Template* const kTemplate = immortal({
      .name = "qknorm",
      .source = "#include <kjit/qknorm_rope.cuh>\n",
      .entries = head_entries("qknorm_rope", "{dtype}, float, kjit::kernels::HeadLayout<{head_dim}, 0, false>, " +
                                                 text_steps("{norm}", "{arithmetic}")),
      .params = {head_dim_param(), half_dtype(), choice_of<Norm>("norm").one_of({"rms", "gemma"}),
                 choice_of<Arithmetic>("arithmetic")},
      .rules = {sglang_has_head()},
      .summary = "Per-head RMSNorm, in place on q and k",
      .common = {"head_dim=128 arithmetic=kjit,sglang", "head_dim=256 norm=gemma arithmetic=sglang"},
  });
  return *kTemplate;
}

Support can_use_qknorm(Runtime& runtime, const QknormKey& key, std::optional<Target> target) {
  return runtime.can_use(spec_of(key), target);
}

void qknorm(Runtime& runtime, const QknormArgs& args, Stream stream) {
  Matcher match("qknorm");
  kernels::RopeParams params{};
  HeadsCall call(match, args.q, args.k, params);
  call.weights(args.q_weight, args.k_weight);
  params.eps = checked_eps(match, args.eps);
  if (call.is_empty()) return;

  const Spec spec = spec_of({call.head_dim(), args.q.dtype, args.norm, args.arithmetic});
  call.launch(runtime.kernel(spec, match.device()), call.head_dim(), params, stream);
}

Op qknorm_op() {
  using A = QknormArgs;
  using K = QknormKey;
  const Function apply =
      call<A, qknorm>("qknorm", "RMSNorm on each head of q and k, in place.",
                      {out<&A::q>("q", "fp16 or bf16 `[tokens, heads, head_dim]`."), out<&A::k>("k").or_absent(),
                       in<&A::q_weight>("q_weight"), in<&A::k_weight>("k_weight").or_absent(),
                       in<&A::norm>("norm", R"("gemma" has a gain of `1 + weight`. It can't be "none".)"),
                       in<&A::eps>("eps"), in<&A::arithmetic>("arithmetic", kArithmeticDoc)});
  const Function can_use = query<K, can_use_qknorm>("can_use_qknorm", "Whether `qknorm` takes this layout.",
                                                    {in<&K::head_dim>("head_dim").required(), in<&K::dtype>("dtype"),
                                                     in<&K::norm>("norm"), in<&K::arithmetic>("arithmetic")});
  return {qknorm_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
