#include "kjit/ops/registry.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

Declaration rope_declaration() {
  return {
      .name = "rope",
      .file = "no-such-file.cuh",
      .entries = {"rope<{head_dim}, {rope_dim}, {dtype}, {norm}, {neox}>"},
      .params = {integer("head_dim").multiple_of(8).range(8, 512), integer("rope_dim").defaults_like("head_dim"),
                 dtype("dtype").one_of({fp16, bf16}).defaults_to(bf16),
                 choice("norm", {"rms", "gemma", "none"}).defaults_to("rms"), boolean("neox").defaults_to(true), pdl()},
      .rules = {{"{rope_dim} exceeds {head_dim}",
                 [](const Spec& spec) { return spec["rope_dim"] > spec["head_dim"]; }}},
      .min_target = kSm80};
}

struct Rope {
  const Template rope{rope_declaration()};
};

std::vector<std::int64_t> values_of(const Spec& spec) { return {spec.values().begin(), spec.values().end()}; }

TEST_CASE_METHOD(Rope, "values left off take their defaults") {
  const Spec spec = rope(128);
  CHECK(spec["rope_dim"] == 128);
  CHECK(spec.dtype("dtype") == bf16);
  CHECK(spec["neox"] == 1);
  CHECK(spec.text() == "rope head_dim=128");
}

TEST_CASE_METHOD(Rope, "text and values name the same spec") {
  const Spec spec = rope(128, 64, fp16, "gemma", false, true);
  CHECK(spec.text() == "rope head_dim=128 rope_dim=64 dtype=fp16 norm=gemma neox=false pdl=true");
  CHECK(values_of(rope.parse("pdl=1 neox = no\tnorm=gemma dtype=torch.float16 rope_dim=64 head_dim=128")) ==
        values_of(spec));
}

TEST_CASE_METHOD(Rope, "comma lists expand to every combination") {
  std::vector<std::string> texts;
  for (const Spec& spec : rope.expand("head_dim=64, 128 neox=true,false")) texts.push_back(spec.text());
  CHECK(texts == std::vector<std::string>{"rope head_dim=64", "rope head_dim=64 neox=false", "rope head_dim=128",
                                          "rope head_dim=128 neox=false"});
}

TEST_CASE_METHOD(Rope, "lists that would expand without bound are refused") {
  std::string list = "8";
  for (int count = 0; count < 300; ++count) list += ",8";
  CHECK_THAT(rejection([&] { rope.expand("head_dim=" + list + " rope_dim=" + list); }), mentions("more than 65536"));
}

TEST_CASE_METHOD(Rope, "bad text is refused with the valid choices") {
  const auto parsing = [&](const char* words) { return rejection([&] { rope.parse(words); }); };
  CHECK(parsing("width=8") ==
        "rope: unknown parameter 'width'; it takes head_dim, rope_dim, dtype, norm, neox and pdl");
  CHECK(parsing("") == "rope: head_dim is missing; it is a multiple of 8 from 8 to 512");
  CHECK(parsing("head_dim=64 dtype=fp4") == "rope: dtype=fp4 is not fp16 or bf16");
  CHECK(parsing("head_dim=64 norm=layer") == "rope: norm=layer is not rms, gemma or none");
  CHECK(parsing("head_dim=64 neox=auto") == "rope: neox=auto is not true or false");
  CHECK_THAT(parsing("head_dim=64>();"), mentions("is not a multiple of 8"));
  CHECK_THAT(parsing("head_dim=99999999999999999999"), mentions("head_dim=99999999999999999999 is not"));
  CHECK_THAT(parsing("head_dim"), mentions("'head_dim' is not name=value"));
  CHECK_THAT(parsing("head_dim="), mentions("is not name=value"));
  CHECK_THAT(parsing("head_dim=64 head_dim=64"), mentions("head_dim is given twice"));
  CHECK_THAT(parsing("head_dim=64,128"), mentions("not a list"));
}

TEST_CASE_METHOD(Rope, "a value of the wrong kind is refused") {
  CHECK(rejection([&] { rope(bf16); }) == "rope: head_dim takes an integer, not a dtype");
  CHECK(rejection([&] { rope(64, 64, bf16, 1); }) == "rope: norm takes a word, not an integer");
  CHECK(rejection([&] { rope(64, 64, bf16, "rms", true, true, 1); }) == "rope: takes 6 values, not 7");
}

TEST_CASE_METHOD(Rope, "check gives a reason, and needs no file, compiler or GPU") {
  CHECK(answer(check(rope(8))) == "yes");
  CHECK(answer(check(rope(512, 2), kSm80)) == "yes");
  CHECK(answer(check(rope(0))) == "rope: head_dim=0 is not a multiple of 8 from 8 to 512");
  CHECK(answer(check(rope(100))) == "rope: head_dim=100 is not a multiple of 8 from 8 to 512");
  CHECK(answer(check(rope(520))) == "rope: head_dim=520 is not a multiple of 8 from 8 to 512");
  CHECK(answer(check(rope(64, 64, fp32))) == "rope: dtype=fp32 is not fp16 or bf16");
  CHECK(answer(check(rope(128, 160))) == "rope: rope_dim=160 exceeds head_dim=128");
  CHECK(answer(check(rope(64), Target{75})) == "rope: needs sm_80 or later, not sm_75");
  CHECK(answer(check(rope.parse("head_dim=64 pdl=true"), Target{89})) ==
        "rope: pdl=true needs sm_90 or later, not sm_89");
}

TEST_CASE_METHOD(Rope, "pdl is on from sm_90 unless it is turned off") {
  CHECK(rope(64).resolved(kSm90).uses_pdl());
  CHECK_FALSE(rope(64).resolved(Target{89}).uses_pdl());
  CHECK_FALSE(rope.parse("head_dim=64 pdl=false").resolved(kSm90).uses_pdl());
  CHECK_FALSE(rope.parse("head_dim=64 pdl=true").resolved(kSm90, false).uses_pdl());
  CHECK(rope(64).resolved(kSm90).text(kSm90) == "rope head_dim=64");
  CHECK(rope(64).resolved(kSm90, false).text(kSm90) == "rope head_dim=64 pdl=false");
}

TEST_CASE("a malformed declaration is refused when it is made") {
  const auto with = [](const std::function<void(Declaration&)>& change) {
    Declaration declaration = rope_declaration();
    change(declaration);
    return rejection([&] { const Template made(declaration); });
  };
  using D = Declaration;
  CHECK_THAT(with([](D& d) { d.name = "../rope"; }), mentions("not an identifier"));
  CHECK_THAT(with([](D& d) { d.source = "int x;"; }), mentions("either a file or a source"));
  CHECK_THAT(with([](D& d) { d.entries.clear(); }), mentions("at least one entry point"));
  CHECK_THAT(with([](D& d) { d.entries = {"rope<{width}>"}; }), mentions("unknown parameter 'width'"));
  CHECK_THAT(with([](D& d) { d.params.push_back(integer("neox")); }), mentions("declares neox twice"));
  CHECK_THAT(with([](D& d) { d.params[0] = d.params[0].defaults_to(3); }), mentions("the default head_dim=3"));
  CHECK_THAT(with([](D& d) { d.params[0] = d.params[0].defaults_like("rope_dim"); }), mentions("an earlier"));
  CHECK_THAT(with([](D& d) { d.params.resize(33, integer("n")); }), mentions("the most is 32"));
  CHECK_THAT(with([](D& d) { d.rules[0].refuses = nullptr; }), mentions("has no test"));
  CHECK_THAT(with([](D& d) { d.defines = {"-DX"}; }), mentions("not NAME or NAME=value"));
  for (const char* option : {"-I/usr/include", " --include-path=x", "--pre-include=x.h", "-arch=sm_80"}) {
    CHECK_THAT(with([&](D& d) { d.options = {option}; }), mentions("would bypass the cache key"));
  }
  CHECK_THAT(with([](D& d) { d.options = {"-std=c++14"}; }), mentions("compiled as C++20"));
}

TEST_CASE("a malformed parameter is refused when it is made") {
  CHECK_THAT(rejection([] { integer("two words"); }), mentions("not an identifier"));
  CHECK_THAT(rejection([] { integer("n").multiple_of(0); }), mentions("a step from 1"));
  CHECK_THAT(rejection([] { integer("n").range(2, 1); }), mentions("the least value first"));
  CHECK_THAT(rejection([] { choice("c", {"a>();"}); }), mentions("lists identifiers"));
}

TEST_CASE("an arch may be written in three ways") {
  for (const char* arch : {"sm_90", "90", "9.0", "SM_90a"}) CHECK(Target::parse(arch).sm == 90);
  for (const char* arch : {"sm_120", "120", "12.0"}) CHECK(Target::parse(arch).name() == "sm_120");
  for (const char* arch : {"", "hopper", "9", "sm_", "-90", "9.0.1", "9.10", "90.0.", "sm_90x", "12", "900"}) {
    CAPTURE(arch);
    CHECK_THAT(rejection([&] { Target::parse(arch); }), mentions("sm_90, 90 or 9.0"));
  }
}

TEST_CASE("dtypes go by kjit's names and PyTorch's") {
  CHECK(parse_dtype("torch.bfloat16") == bf16);
  CHECK(parse_dtype("Float8_E4M3FN") == fp8_e4m3);
  CHECK(parse_dtype("half") == fp16);
  CHECK(size_of(bf16) == 2);
  CHECK(size_of(int64) == 8);
  CHECK_THAT(rejection([] { parse_dtype("fp4"); }), mentions("unknown dtype 'fp4'") && mentions("bf16"));
}

TEST_CASE("an unknown kernel is refused with the known ones") {
  CHECK_THAT(rejection([] { ops::builtin("store_cash"); }), mentions("'store_cash'") && mentions("store_cache"));
}

}  // namespace
}  // namespace kjit::testing
