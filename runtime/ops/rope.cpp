#include "kjit/ops/rope.hpp"

#include "ops/heads.hpp"

namespace kjit::ops {
namespace {

Spec spec_of(const RopeKey& key) { return rope_template()(key.rope_dim, key.is_neox, key.dtype, key.cache_dtype); }

void plan(const Model& model, Needs& needs) {
  for (const Layers& layers : model.attention) {
    if (!layers.rotates()) continue;
    needs.add(text("rope_dim={} is_neox={} dtype={}", layers.rope_dim.value, layers.is_neox.value,
                   name_of(model.dtype.value)),
              {layers.rope_dim.from, layers.is_neox.from, model.dtype.from});
  }
}

}  // namespace

/// To the kernel, a head is its rotated part alone.
const Template& rope_template() {
  static const Template* const kTemplate = immortal({
      .name = "rope",
      .source = "#include <kjit/qknorm_rope.cuh>\n",
      .entries = head_entries("qknorm_rope",
                              "{dtype}, {cache_dtype}, kjit::kernels::HeadLayout<{rope_dim}, {rope_dim}, {is_neox}>, " +
                                  text_steps("none", "kjit")),
      .params = {rope_dim_param(), boolean("is_neox").defaults_to(true), half_dtype(), table_dtype_param()},
      .rules = {table_suits_heads()},
      .summary = "RoPE, in place on q and k",
      .common = {"rope_dim=64,128", "rope_dim=64 is_neox=false"},
  });
  return *kTemplate;
}

Support can_use_rope(Runtime& runtime, const RopeKey& key, std::optional<Target> target) {
  return runtime.can_use(spec_of(key), target);
}

void rope(Runtime& runtime, const RopeArgs& args, Stream stream) {
  Matcher match("rope");
  kernels::RopeParams params{};
  HeadsCall call(match, args.q, args.k, params);
  call.angles(args.cos_sin_cache, args.positions);
  if (call.rope_dim() > call.head_dim()) {
    match.fail(
        text("cos_sin_cache has width {}, expected at most q's head_dim of {}", call.rope_dim(), call.head_dim()));
  }
  if (call.is_empty()) return;

  const Spec spec = spec_of({call.rope_dim(), args.is_neox, args.q.dtype, args.cos_sin_cache.dtype});
  call.launch(runtime.kernel(spec, match.device()), call.rope_dim(), params, stream);
}

Op rope_op() {
  using A = RopeArgs;
  using K = RopeKey;
  const Function apply =
      call<A, rope>("rope", "RoPE on the first `rope_dim` elements of each head of q and k, in place.",
                    {out<&A::q>("q", "fp16 or bf16 `[tokens, heads, head_dim]`."), out<&A::k>("k").or_absent(),
                     in<&A::cos_sin_cache>("cos_sin_cache", kTableDoc), in<&A::positions>("positions"),
                     in<&A::is_neox>("is_neox").required()});
  const Function can_use =
      query<K, can_use_rope>("can_use_rope", "Whether `rope` takes this layout.",
                             {in<&K::rope_dim>("rope_dim").required(), in<&K::is_neox>("is_neox"),
                              in<&K::dtype>("dtype"), in<&K::cache_dtype>("cache_dtype", "That of cos_sin_cache.")});
  return {rope_template, {apply, can_use}, plan};
}

}  // namespace kjit::ops
