// What is out of Python's reach. The rest is in python/test_tuning.py.

#include "kjit/tuning.hpp"

#include <thread>

#include "base/waiting.hpp"
#include "cache/record.hpp"
#include "kjit/cache.hpp"
#include "support/fixture.hpp"
#include "tune/outputs.hpp"

namespace kjit::testing {
namespace {

/// What is said of a tensor of one element with these bits, where the default gave those.
std::string difference(DType dtype, std::uint64_t got, std::uint64_t wanted, std::optional<double> tolerance = {}) {
  const auto image = [&](std::uint64_t bits) {
    return Outputs::Image{{reinterpret_cast<const char*>(&bits), static_cast<std::size_t>(size_of(dtype))}};
  };
  const std::array<Example::Output, 1> outputs{{{"y", Tensor::dense(&got, dtype, {1})}}};
  return Outputs(outputs).compare(image(got), image(wanted), tolerance);
}

TEST_CASE("outputs are compared as the numbers that their dtype makes them") {
  CHECK(difference(fp16, 0x7BFF, 0xC100) == "y[0] is 65504, but -2.5 from the default");
  CHECK(difference(fp16, 0x0001, 0x7C00) == "y[0] is 5.960464e-08, but inf from the default");
  CHECK(difference(bf16, 0x3FC0, 0x7FC0) == "y[0] is 1.5, but nan from the default");
  CHECK(difference(fp8_e4m3, 0x7E, 0x7F) == "y[0] is 448, but nan from the default");
  CHECK(difference(fp8_e5m2, 0x7B, 0x01) == "y[0] is 57344, but 1.525879e-05 from the default");
  CHECK(difference(int32, 0xFFFFFFFF, 0, 100) == "y[0] is -1, but 0 from the default");

  CHECK(difference(bf16, 0x3F81, 0x3F80).empty());
  CHECK_FALSE(difference(bf16, 0x3F81, 0x3F80, 0).empty());
  CHECK(difference(fp32, 0x7FC00001, 0xFFC00000, 0).empty());
  CHECK(difference(fp32, 0x80000000, 0, 0).empty());
}

TEST_CASE("views that interleave share a region, and each has only its own elements") {
  const std::string memory = "abcdefghijkl";
  const std::array<Example::Output, 2> views{{{"k", Tensor::strided(&memory[2], uint8, {3, 2}, {4, 1})},
                                              {"q", Tensor::strided(&memory[8], uint8, {3}, {-4})}}};
  const Outputs outputs(views);
  REQUIRE(outputs.regions().size() == 1);
  CHECK(outputs.regions()[0].bytes == memory.size());

  Outputs::Image image{memory};
  outputs.clear(image, 1, {memory}, {memory});
  CHECK(image[0] == std::string("\0bcd\0fgh\0jkl", memory.size()));
  CHECK(outputs.compare({"aXcdeXghiXkl"}, {memory}, {}).empty());
  CHECK(outputs.compare({"abcdefgXijkl"}, {memory}, {}) == "k[1, 1] is 88, but 104 from the default");
}

TEST_CASE("a record with any byte changed or missing is refused") {
  const std::string whole = encode_record({.contest = {{1, 2}, {3, 4}, 0, "H200", {12}}, .choice = "block=64"});
  CHECK(decode_record(whole).choice == "block=64");
  for (std::size_t place = 0; place < whole.size(); ++place) {
    std::string changed = whole;
    ++changed[place];
    CHECK_THROWS_AS(decode_record(changed), Error);
    CHECK_THROWS_AS(decode_record(whole.substr(0, place)), Error);
  }
}

TEST_CASE("a parameter can't default to one that tuning may change") {
  const Declaration declaration{
      .name = "k",
      .source = "//",
      .entries = {"k"},
      .params = {integer("rows").tunable({32, 64}), integer("columns").defaults_like("rows")}};
  CHECK_THAT(error_of(ErrorKind::kInvalidArgument, [&] { const Template made(declaration); }),
             mentions("k: columns can't default to rows"));
}

TEST_CASE_METHOD(Fixture, "a tuning that is cut short leaves the tensors as they were, and records nothing") {
  bool is_cancelled = false;
  config.cancelled = [&] { return is_cancelled; };
  std::function<void()> trouble;
  ErrorKind kind = ErrorKind::kCancelled;
  std::string words = "cancelled";
  SECTION("by Ctrl-C") {
    trouble = [&] {
      if (!std::exchange(is_cancelled, true)) std::this_thread::sleep_for(kWaitStep);
    };
  }
  SECTION("by a candidate's fault") {
    trouble = [] { fake_cuda_fail("cuStreamSynchronize", 710, 2); };
    kind = ErrorKind::kDriver;
    words = "k block=64 faulted while it was being tuned";
  }

  Runtime runtime(config);
  const Spec spec = runtime.add({.name = "k",
                                 .source = "__global__ void k() {}",
                                 .entries = {"k"},
                                 .params = {integer("block").tunable({32, 64})}})();
  int count = 5;
  const auto launch = [&](const Tuned& candidate, Stream /*stream*/) {
    ++count;
    if (candidate.spec["block"] == 64) trouble();
  };
  const std::array examples{
      Example{.spec = spec, .outputs = {{"count", Tensor::dense(&count, int32, {})}}, .launch = launch}};
  CHECK_THAT(error_of(kind, [&] { runtime.tune(examples, {}); }), mentions(words));
  CHECK(count == 5);
  CHECK(cache::winners(config).empty());
}

}  // namespace
}  // namespace kjit::testing
