// Why did this recompile?

#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

using Phrases = std::vector<std::string>;

struct Edited : Stocked {
  Edited() {
    write_file(dir / "project.cuh", "#include \"util.h\"\n__global__ void kernel(int* out) { *out = kValue; }");
    edit_header(1);
    CHECK(inspect(project, kSm80).differences.empty());
  }

  void edit_header(int value) const {
    write_file(dir / "util.h", "constexpr int kValue = " + std::to_string(value) + ";");
  }

  Declaration project{.name = "project", .file = dir / "project.cuh", .entries = {"kernel"}, .defines = {"TILE=1"}};
};

TEST_CASE_METHOD(Edited, "a miss names what differs from the nearest entry") {
  Target target = kSm80;
  Phrases expected;
  SECTION("a header") {
    edit_header(2);
    expected = {"source util.h changed"};
  }
  SECTION("a new header") {
    write_file(dir / "util.h", "#include \"value.h\"");
    write_file(dir / "value.h", "constexpr int kValue = 1;");
    expected = {"source util.h changed", "source value.h added"};
  }
  SECTION("an option") {
    project.defines = {"TILE=2"};
    expected = {"option -DTILE=1 removed", "option -DTILE=2 added"};
  }
  SECTION("the target") {
    target = kSm90;
    expected = {"target was sm_80, is sm_90"};
  }
  CHECK(inspect(project, target).differences == expected);
  CHECK(log.count("since the nearest entry: " + expected.front(), LogLevel::kInfo) == 1);
  CHECK(inspect(project, target).differences.empty());
}

TEST_CASE_METHOD(Stocked, "a miss names another compiler, or another build of the same") {
  put(relabelled(1, {11, 8}));
  const Inspection first = Runtime(config).inspect(fill(1), kSm90);
  CHECK(first.differences == Phrases{"compiler was NVRTC 11.8, is " + first.compiler});

  const std::string version = first.compiler.substr(first.compiler.find(' '));
  put(relabelled(2, {std::stoi(version), std::stoi(version.substr(version.find('.') + 1))}));
  CHECK(Runtime(config).inspect(fill(2), kSm90).differences ==
        Phrases{"compiler was another build of " + first.compiler});
}

TEST_CASE_METHOD(Stocked, "other values of the parameters explain nothing") {
  dispatch(1);
  CHECK(Runtime(config).inspect(fill(2), kSm90).differences.empty());
}

TEST_CASE_METHOD(Edited, "the nearest entry is for the same target, and then has the fewest differences") {
  project.options = {"--use_fast_math"};
  inspect(project, kSm80);
  project.options.clear();
  edit_header(2);
  inspect(project, kSm90);
  CHECK(inspect(project, kSm80).differences == Phrases{"source util.h changed"});
}

TEST_CASE_METHOD(Edited, "a host that can't compile says how its bundle is out of date") {
  cache::export_bundle(config, dir / "bundle");
  config.cache_dir = dir / "pod";
  config.cache_read_dirs = {dir / "bundle"};
  config.nvrtc_library = dir / "libnvrtc.so.13";
  config.no_compile = GENERATE(true, false);
  edit_header(2);
  CHECK_THAT(
      error_of(config.no_compile ? ErrorKind::kNotCached : ErrorKind::kToolchain, [&] { inspect(project, kSm80); }),
      mentions("project for sm_80 is not cached (since the nearest entry: source util.h changed)"));
}

TEST_CASE_METHOD(Stocked, "a fleet whose KJIT_PDL differs from its build host's is told so") {
  Declaration early = plain_declaration("__global__ void kernel() {}");
  early.params = {pdl()};
  inspect(early);
  config.pdl = false;
  config.no_compile = true;
  CHECK_THAT(error_of(ErrorKind::kNotCached, [&] { inspect(early); }), mentions("option -DKJIT_USE_PDL removed"));
}

TEST_CASE_METHOD(Edited, "gc brings entries that were copied in into the index") {
  REQUIRE(fs::remove(config.cache_dir / "v1/kjit-index"));
  cache::gc(config);
  edit_header(2);
  CHECK(inspect(project, kSm80).differences == Phrases{"source util.h changed"});
}

}  // namespace
}  // namespace kjit::testing
