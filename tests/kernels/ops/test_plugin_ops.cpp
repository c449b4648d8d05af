#include "kernels/harness/refusal.hpp"
#include "support/catch.hpp"
#include "workloads/ops/plugin.hpp"

namespace kjit::testing {

TEST_CASE("clamp_position takes the least and greatest lengths", "[clamp_position][sanitizer]") {
  ClampCall call({.tokens = 5});
  call.arena.set_integers(call.lengths, std::vector<std::int64_t>{INT64_MIN, 0, 1, std::int64_t{1} << 32, INT64_MAX});
  CHECK(call.run() == "");
  CHECK(ClampCall({.tokens = 0}).run() == "");
  CHECK(refusal(call, call.out.shape[0], 4) == "clamp_position: out has shape [4], expected [5] to match seq_lens");
  CHECK_THAT(refusal(call, call.out.strides[0], 0), mentions("clamp_position: out "));
}

TEST_CASE("copy_fields is right at every size", "[copy_fields][sanitizer]") {
  CHECK(FieldsCall({GENERATE(0, 1, 2, 8, 255, 257, 1024)}).run() == "");
}

TEST_CASE("copy_fields refuses a bad descriptor and fields that overlap, and writes nothing", "[copy_fields]") {
  enum Number : std::uint8_t { kSource, kTarget, kRows, kColumns, kSourceStride, kTargetStride, kKind, kPerField };
  FieldsCall call({});
  std::vector<std::int64_t>& numbers = call.descriptor;
  const auto second = [&](Number number) -> std::int64_t& { return numbers.at(std::size_t{kPerField} + number); };
  for (const auto& [number, value] :
       std::initializer_list<std::pair<Number, std::int64_t>>{{kSource, 0},
                                                              {kTarget, second(kTarget) + 1},
                                                              {kRows, -1},
                                                              {kColumns, INT64_MAX},
                                                              {kSourceStride, -7},
                                                              {kTargetStride, 6},
                                                              {kKind, 6}}) {
    CHECK(refusal(call, second(number), value) ==
          "copy_fields: descriptor has a bad address, size, stride or kind in field 1");
  }
  for (const std::int64_t target : {numbers[kSource] + 2, numbers[kTarget] + 2, second(kSource) + 2}) {
    CHECK(refusal(call, second(kTarget), target) == "copy_fields: descriptor has fields that overlap");
  }
  CHECK_THAT(refusal(call, numbers, std::vector<std::int64_t>(8)), mentions("7 numbers for each"));
  CHECK_THAT(refusal(call, numbers, std::vector<std::int64_t>(std::size_t{17} * kPerField)),
             mentions("at most 16 fields"));
}

}  // namespace kjit::testing
