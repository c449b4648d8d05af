#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/act_and_mul.hpp"

namespace kjit::testing {

using enum ops::Activation;

TEST_CASE("act_and_mul is right for every finite gate value", "[act_and_mul]") {
  ActivationCall call({.tokens = 1,
                       .width = 65536,
                       .activation = GENERATE(kSilu, kGelu, kGeluTanh),
                       .arithmetic = GENERATE(ops::Arithmetic::kKjit, ops::Arithmetic::kSglang),
                       .dtype = GENERATE(bf16, fp16)});
  auto* gates = call.arena.host<std::uint16_t>(call.args.x);
  for (std::uint32_t code = 0; code < 65536; ++code) {
    if (std::isfinite(FloatFormat::of(call.args.x.dtype).decode(code))) gates[code] = static_cast<std::uint16_t>(code);
  }
  CHECK(call.run() == "");
}

TEST_CASE("act_and_mul matches the reference on random layouts", "[act_and_mul][sanitizer]") {
  for (std::uint64_t round = 0; round < 60; ++round) {
    Random random(5000 + round);
    const std::int64_t grain = random.pick({1, 8, 8});
    CAPTURE(round);
    CHECK(ActivationCall({.tokens = random.between(0, 9),
                          .width = grain * random.between(1, 300),
                          .activation = random.pick({kSilu, kGelu, kGeluTanh}),
                          .dtype = random.pick({bf16, fp16}),
                          .gap = grain * random.between(0, 2),
                          .offset = grain * random.between(0, 2)})
              .run() == "");
  }
}

TEST_CASE("act_and_mul may write over either half of x", "[act_and_mul][sanitizer]") {
  ActivationCall call({.tokens = GENERATE(3, 401), .width = 1000});
  call.args.out = columns(call.args.x, GENERATE(0, 1000), 1000);
  CHECK(call.run() == "");
}

TEST_CASE("act_and_mul names a bad argument, and writes nothing", "[act_and_mul]") {
  ActivationCall call({.width = 64});
  auto& [x, out, activation, arithmetic] = call.args;
  CHECK(refusal(call, x.shape[1], 127) == "act_and_mul: x has width 127, expected an even one");
  CHECK(refusal(call, out.shape[1], 32) == "act_and_mul: out has shape [3, 32], expected [3, 64] to match half of x");
  CHECK_THAT(refusal(call, out.data, x.data), mentions("act_and_mul: out starts where x does"));
  CHECK_THAT(refusal(call, x.dtype, fp32), mentions("act_and_mul: x has dtype fp32"));
  CHECK_THAT(refusal(call, out.dtype, fp16), mentions("act_and_mul: out has dtype fp16"));
  CHECK_THAT(refusal(call, out.strides[0], 0), mentions("act_and_mul: out "));
  CHECK_THAT(refusal(call, activation, static_cast<ops::Activation>(3)), mentions("act_and_mul: activation"));
}

}  // namespace kjit::testing
