#include "plan/plans.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

Plan plan_of(const std::string& bytes) {
  const TempDir dir;
  return plan_manifest(write_file(dir / "run.manifest", bytes));
}

std::string refusal(const std::string& bytes) {
  return rejection([&] { plan_of(bytes); });
}

/// "4,8,12".
std::string widths(int count) {
  std::string list = "4";
  for (int index = 2; index <= count; ++index) list += "," + std::to_string(4 * index);
  return list;
}

}  // namespace

TEST_CASE("a manifest of format 1 still opens") {
  const Fixture fixture;
  const Path file = write_file(fixture.dir / "old", read_file(build_directory() / "tests/format-1.manifest"));
  write_file(fixture.dir / "kernels/scale.cuh", "#include <extra.h>");
  write_file(fixture.dir / "third party/extra.h", "__global__ void scale() {}");
  const Plan plan = plan_manifest(file);
  CHECK(
      texts_of(plan) ==
      Texts{
          "store_cache row_bytes=2048", "store_cache row_bytes=384 v_row_bytes=256 pdl=false",
          "store_kv_index head_bytes=128", "store_kv_index head_bytes=256",
          "qknorm_rope head_dim=128 rope_dim=64 is_neox=false dtype=fp16 cache_dtype=fp16 round_norm_before_rope=true",
          "qknorm_rope_store head_dim=256 kv_dtype=fp8_e4m3 norm=gemma", "topk_v1 topk=512", "topk_v2",
          "fill value=7 mode=add dtype=fp32 wide=true", "scale"});
  CHECK(plan.origins().front() == file.string() + ":3");

  Runtime runtime(fixture.config);
  const Inspection fill = runtime.inspect(plan.specs().at(8), kSm90);
  CHECK(fill.spec.declaration().source.ends_with("// \"\\\"\r\n"));
  CHECK(fill.target == "sm_90a");
  CHECK(fill.entries.at(0).expression == "fill<7, Mode::add, float, true>");
  CHECK(answer(runtime.can_use(plan.specs().at(9), kSm90)) == "yes");
}

TEST_CASE("a manifest reads the same however it was saved") {
  const std::string end = GENERATE("\n", "\r\n", "\r");
  const std::string messy =
      "\xEF\xBB\xBF# ours\n\n  kjit-manifest\t1  \nstore_cache  row_bytes = 512 , 1024 # it's fine\n\t\n"
      "\xEF\xBB\xBFkjit-manifest 1\nqknorm_rope\xC2\xA0head_dim=64 is_neox=False dtype=torch.float16\n"
      "qknorm_rope dtype='bfloat16' is_neox=True head_dim=\"64\"\nstore_cache row_bytes=512";
  CHECK(texts_of(plan_of(replaced(messy, "\n", end))) == Texts{"store_cache row_bytes=512",
                                                               "store_cache row_bytes=1024", "qknorm_rope head_dim=64",
                                                               "qknorm_rope head_dim=64 is_neox=false dtype=fp16"});
}

TEST_CASE("a template may follow its uses, repeat, and share a name") {
  const std::string first = "template k@a --source=one --entry=k\n";
  const Plan plan = plan_of("k@a\nk@b\n" + first + "template k@b --source=two --entry=k\n" + first);
  REQUIRE(plan.specs().size() == 2);
  CHECK(plan.specs()[0].declaration().source == "one");
  CHECK(plan.specs()[1].declaration().source == "two");
}

TEST_CASE("a bad line is refused by file, line and cause") {
  const auto [line, words] = GENERATE(table<std::string, std::string>({
      {"kjit-manifest 2", "another format; this kjit reads 'kjit-manifest 1'"},
      {"store_cash row_bytes=4", "unknown kernel 'store_cash'"},
      {"store_cache", "row_bytes is missing"},
      {"store_cache 2048", "'2048' is not name=value"},
      {"store_cache row_bytes=4 row_bytes=8", "row_bytes is given twice"},
      {"store_cache row_bytes=2k", "row_bytes=2k is not a multiple of 4"},
      {"store_cache row_bytes=\"4", "a \" is not closed"},
      {"row_bytes=4", "is not a kernel's name"},
      {"k@gone n=1", "no template line declares k@gone"},
      {"k n='1>();evil<1' word=a", "is not an integer"},
      {"k n=1 word='a>();evil<a'", "is not a or b"},
      {"template k --source=other --entry=k", "line 1 declares k differently"},
      {"template j --source=s --entry=j --param=w:choice:a;b", "lists identifiers"},
      {"template j --source=s --entry=j --param=n", "is not NAME:integer"},
      {"template j --source=s --entry=j --option=-I/", "would bypass the cache key"},
      {"template j --source=s --file=f --entry=j", "one --file or one --source"},
      {R"(template j --file="C:\kernels")", "\\k is not"},
      {"template j --source=s --entry", "'--entry' is not a flag with a value"},
      {"template j --sauce=s", "'--sauce' is not --file"},
      {"template", "needs a name"},
  }));
  CHECK_THAT(refusal("template k --source=s --entry=k --param=n:integer --param=word:choice:a,b\r\n\r\n" + line),
             mentions("run.manifest:3: ") && mentions(words));
}

TEST_CASE("a manifest past the limits, or not text, is refused") {
  const std::string square = "store_cache row_bytes=" + widths(256) + " v_row_bytes=" + widths(256);
  CHECK(plan_of(square + "\n" + square).specs().size() == 65536);
  CHECK_THAT(refusal(square + "\ntopk_v2"), mentions(":2: the manifest expands to more than 65536"));
  CHECK_THAT(refusal(square + " pdl=0,1"), mentions(":1: ") && mentions("more than 65536"));
  CHECK_THAT(refusal(std::string((16U << 20U) + 1, '\n')), mentions("past the limit of 16777216"));
  CHECK_THAT(refusal(std::string("\xFF\xFEt\0", 4)), mentions("run.manifest is UTF-16"));
  CHECK_THAT(rejection([] { plan_manifest(TempDir().path()); }), mentions("is not a regular file"));
}

}  // namespace kjit::testing
