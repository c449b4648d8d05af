// What goes into a key, seen from outside: whether a new runtime finds the last one's build.

#include "support/fixture.hpp"
#include "support/nvrtc_copy.hpp"

namespace kjit::testing {
namespace {

class ScopedDirectory {
 public:
  explicit ScopedDirectory(const Path& path) { fs::current_path(path); }
  ScopedDirectory(const ScopedDirectory&) = delete;
  ScopedDirectory& operator=(const ScopedDirectory&) = delete;
  ~ScopedDirectory() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
  }

 private:
  Path before_ = fs::current_path();
};

/// A template on disk that reaches its one constant through two headers.
struct Project : Fixture {
  Project() {
    write_file(dir / "src/main.cuh", "#include \"sub/outer.h\"\n__global__ void kernel(int* out) { *out = kValue; }");
    write_file(dir / "src/sub/outer.h", "#  include <inner.h>");
    write_file(dir / "src/include/inner.h", "constexpr int kValue = 1;");
  }

  static Declaration at(const Path& root) {
    return {.name = "project", .file = root / "main.cuh", .entries = {"kernel"}, .include_dirs = {root / "include"}};
  }

  Declaration project = at(dir / "src");
};

TEST_CASE_METHOD(Project, "a change to any input is a miss, and the old entry stays") {
  const Inspection first = inspect(project);
  REQUIRE_FALSE(first.was_cached);
  const Declaration original = project;
  Target target = kSm90;

  SECTION("a nested header, with its size and time kept") {
    const Path inner = dir / "src/include/inner.h";
    const fs::file_time_type time = fs::last_write_time(inner);
    fs::last_write_time(write_file(inner, "constexpr int kValue = 2;"), time);
    CHECK(inspect(project).cubin != first.cubin);
    write_file(inner, "constexpr int kValue = 3;");
  }
  SECTION("a header that comes to shadow another") {
    write_file(dir / "front/inner.h", "constexpr int kValue = 2;");
    project.include_dirs.insert(project.include_dirs.begin(), dir / "front");
  }
  SECTION("an option") { project.options = {"--use_fast_math"}; }
  SECTION("a define") { project.defines = {"UNUSED=1"}; }
  SECTION("an entry") { project.entries = {"::kernel"}; }
  SECTION("the target") { target = kSm80; }
  SECTION("an arch-specific target") { project.arch_specific = true; }

  const Inspection second = inspect(project, target);
  CHECK_FALSE(second.was_cached);
  CHECK(second.key != first.key);
  write_file(dir / "src/include/inner.h", "constexpr int kValue = 1;");
  CHECK(inspect(original).was_cached);
}

TEST_CASE_METHOD(Project, "another build of the compiler is a miss, and a moved one is not") {
  const Inspection first = inspect(project);
  config.nvrtc_library = copy_nvrtc(config, dir / "moved/lib");
  CHECK(inspect(project).was_cached);

  make_another_build(config.nvrtc_library);
  const Inspection second = inspect(project);
  CHECK_FALSE(second.was_cached);
  CHECK(second.compiler == first.compiler);
  CHECK(second.key == first.key);
  CHECK(cache_files().size() == 2);
}

TEST_CASE_METHOD(Project, "moving the cache and the templates and touching every file compiles nothing") {
  inspect(project);
  CHECK(read_file(cache_files().at(0)).find(dir.path().string()) == std::string::npos);
  fs::rename(dir / "src", dir / "elsewhere");
  fs::rename(config.cache_dir, dir / "moved-cache");
  config.cache_dir = dir / "moved-cache";
  for (const Path& file : files_under(dir.path())) {
    fs::last_write_time(file, fs::last_write_time(file) + std::chrono::hours(1));
  }
  CHECK(inspect(at(dir / "elsewhere")).was_cached);
}

TEST_CASE_METHOD(Project, "two headers with one name stay apart") {
  write_file(dir / "src/detail.h", "constexpr int kMine = 1;");
  write_file(dir / "src/include/library.h", "#include \"detail.h\"");
  write_file(dir / "src/include/detail.h", "constexpr int kTheirs = 2;");
  write_file(project.file, R"(#include "detail.h"
    #include <library.h>
    static_assert(kMine == 1 && kTheirs == 2);
    __global__ void kernel() {})");
  const std::string key = inspect(project).key;
  write_file(dir / "src/include/detail.h", "constexpr int kTheirs = 1 + 1;");
  CHECK(inspect(project).key != key);
}

TEST_CASE_METHOD(Project, "a header reached by several routes, or by itself, is read once") {
  write_file(dir / "src/include/inner.h", "#pragma once\n#include \"inner.h\"\nconstexpr int kValue = 1;");
  fs::create_symlink(dir / "src/include/inner.h", dir / "src/link.h");
  write_file(dir / "src/sub/outer.h", "#include <inner.h>\n#include \"../include/inner.h\"\n#include \"../link.h\"");
  CHECK_NOTHROW(inspect(project));
}

TEST_CASE_METHOD(Project, "a header that __has_include finds later is a miss") {
  write_file(dir / "src/sub/outer.h", "constexpr int kValue = 0\n#if __has_include(<extra.h>)\n+ 1\n#endif\n;");
  const Inspection without = inspect(project);
  write_file(dir / "src/include/extra.h", "");
  CHECK(inspect(project).cubin != without.cubin);
}

TEST_CASE_METHOD(Project, "a header named by its absolute path is in the key") {
  const std::string header = write_file(dir / "outside.h", "constexpr int kValue = 1;");
  write_file(dir / "src/sub/outer.h", "#include \"" + header + "\"");
  const Inspection first = inspect(project);
  write_file(header, "constexpr int kValue = 2;");
  CHECK(inspect(project).cubin != first.cubin);
}

TEST_CASE_METHOD(Project, "the compiler can't read a header that is outside the key") {
  project.defines = {"HEADER=\"" + write_file(dir / "outside.h", "constexpr int kValue = 1;").string() + "\""};
  write_file(dir / "src/sub/outer.h", "#include HEADER");
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(project); }),
             mentions("outside.h") && mentions("outside the cache key"));
}

TEST_CASE_METHOD(Fixture, "the working directory is never searched for headers") {
  write_file(dir / "here.h", "constexpr int kValue = 1;");
  const ScopedDirectory inside(dir.path());
  for (const std::string include : {"\"here.h\"", "<here.h>", "\"./here.h\""}) {
    const Declaration plain = plain_declaration("#include " + include + "\n__global__ void kernel() {}");
    CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(plain); }), mentions("here.h"));
  }
}

TEST_CASE_METHOD(Project, "relative paths keep their meaning after a chdir") {
  std::optional<ScopedDirectory> inside(dir.path());
  config.cache_dir = "relative-cache";
  Runtime runtime(config);
  const Template& added = runtime.add(at("src"));
  inside.reset();
  CHECK(answer(runtime.can_use(added(), kSm90)) == "yes");
  CHECK_FALSE(files_under(dir / "relative-cache").empty());
}

TEST_CASE_METHOD(Project, "a source that is not text is refused by name") {
  write_file(dir / "src/include/inner.h", std::string("i\0n\0t\0", 6));
  CHECK_THAT(rejection([&] { inspect(project); }), mentions("inner.h holds a NUL byte"));
}

TEST_CASE_METHOD(Project, "a byte order mark and CRLF line ends are accepted") {
  write_file(dir / "src/sub/outer.h", "\xEF\xBB\xBF#include <inner.h>\r\n");
  CHECK_NOTHROW(inspect(project));
}

TEST_CASE_METHOD(Fixture, "parameters reach the source as defines and as template arguments") {
  Runtime runtime(config);
  const Template& both =
      runtime.add({.name = "both",
                   .source = R"(enum Mode { slow, fast };
         static_assert(WIDTH == -64 && MODE == fast && sizeof(ELEMENT) == 2 && FLAG == 1);
         template <int kWidth, class T, bool kFlag> __global__ void first() { static_assert(kWidth == -64 && kFlag); }
         extern "C" __global__ void second() {})",
                   .entries = {"first<{width}, {dtype}, {flag}>", "second"},
                   .params = {integer("width"), choice("mode", {"slow", "fast"}), dtype("dtype"), boolean("flag")},
                   .defines = {"WIDTH={width}", "MODE={mode}", "ELEMENT={dtype}", "FLAG"}});
  const Inspection built = runtime.inspect(both(-64, "fast", bf16, true), kSm90);
  REQUIRE(built.entries.size() == 2);
  CHECK(built.entries[0].expression == "first<-64, kjit::Bf16, true>");
  CHECK(built.entries[1].symbol == "second");
  CHECK_THAT(answer(runtime.can_use(both(-64, "slow", bf16, true), kSm90)), mentions("static assertion failed"));
}

TEST_CASE_METHOD(Fixture, "a template may use cuda_bf16.h, which then is in its key") {
  Runtime runtime(config);
  const Template& twice =
      runtime.add({.name = "twice",
                   .source = "#include <cuda_bf16.h>\ntemplate <class T> __global__ void twice(T* x) "
                             "{ *x = __float2bfloat16(2 * __bfloat162float(*x)); }",
                   .entries = {"twice<{dtype}>"},
                   .params = {dtype("dtype")}});
  const Inspection built = runtime.inspect(twice(bf16), kSm90);
  CHECK_THAT(built.entries.at(0).symbol, mentions("__nv_bfloat16"));
  CHECK(std::ranges::count(built.sources, "cuda_bf16.hpp", &Inspection::Source::name) == 1);
  CHECK(runtime.kernel(twice(bf16)).signature()[0].element == bf16);
}

TEST_CASE_METHOD(Fixture, "the kernel path overrides embedded files, one by one") {
  const Declaration user = plain_declaration("#include <kjit/prelude.cuh>\n__global__ void kernel(kjit::u32*) {}");
  inspect(user);
  config.kernel_path = {dir / "absent", dir / "kernels"};
  CHECK(inspect(user).was_cached);
  write_file(dir / "kernels/common/types.h", "#error from the kernel path");
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect(user); }), mentions("from the kernel path"));
}

TEST_CASE_METHOD(Fixture, "a template's file is looked for along the kernel path") {
  const Declaration mine{.name = "mine", .file = "mine.cuh", .entries = {"kernel"}};
  CHECK_THAT(error_of(ErrorKind::kIo, [&] { inspect(mine); }), mentions("mine.cuh") && mentions("KJIT_KERNEL_PATH"));
  config.kernel_path = {write_file(dir / "kernels/mine.cuh", "__global__ void kernel() {}").parent_path()};
  CHECK_NOTHROW(inspect(mine));
}

}  // namespace
}  // namespace kjit::testing
