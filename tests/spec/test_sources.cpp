// Ordinary source is read as a compiler reads it, and a user's names stay names.

#include "spec/directives.hpp"
#include "spec/embedded.hpp"
#include "spec/sources.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using Names = std::vector<std::string>;

const std::string kKernel = "\n__global__ void kernel(int* out) { *out = 1; }\n";

Names headers_in(std::string_view source, Scan scan = Scan::kDirectives) {
  Names names;
  for (const Mention& mention : read_directives(source, scan).headers) names.push_back(mention.name);
  return names;
}

TEST_CASE("a header is found however its directive is spelled") {
  for (const char* source :
       {"#include\"a.h\"", "  #\tinclude <a.h> // b", "#include /* tile */ \"a.h\"",
        "/* x */ # /* y\n */ include <a.h>", "#include \\\n  \"a.h\"", "#include \\\r\n<a.h>",
        "#inc\\\nlude \"a\\\n.h\"", "%:include <a.h>", "#if __has_include ( /**/ <a.h>)",
        "#error don't\n#include <a.h>", "int n = 1'000; /* '\n */\n#include <a.h>",
        "char c = '\"'; auto s = \"/*\\\"\";\n#include <a.h>", "auto s = R\"x(/* )\" )x\";\n#include <a.h>"}) {
    CAPTURE(source);
    CHECK(headers_in(source) == Names{"a.h"});
  }
  CHECK(headers_in("#include <a//b.h>\n#include <c/*d.h>\n#include <e.h>") == Names{"a//b.h", "c/*d.h", "e.h"});
}

TEST_CASE("a comment or a literal names no header") {
  for (const char* source : {"// #include <a.h>", "/*\n#include <a.h>\n*/", "// more \\\n#include <a.h>",
                             "auto s = \"#include <a.h>\";", "auto s = u8R\"(\n#include <a.h>\n)\";",
                             "/*\n#include <a.h>", "#include <a.h\n>", "#include_next <a.h>", "#include \"a.h\\"}) {
    CAPTURE(source);
    CHECK(headers_in(source).empty());
  }
}

TEST_CASE("a branch that NVRTC never takes names no header") {
  const auto taken = [](const std::string& opening) {
    return headers_in(opening +
                      "\n#if A\n#else\n#include <if>\n#endif\n#else\n#include <else>\n#endif\n#include <after>");
  };
  for (const char* never : {"#if 0", "#if 0 // off\r", "#ifndef __CUDACC_RTC__", "#if A && !defined(__CUDACC_RTC__)"}) {
    CHECK(taken(never) == Names{"else", "after"});
  }
  for (const char* always : {"#ifdef __CUDACC_RTC__", "#if defined ( __CUDACC_RTC__ )", "#if 0\n#elif 1"}) {
    CHECK(taken(always) == Names{"if", "after"});
  }
  for (const char* maybe :
       {"#ifdef A", "#if 0 /* */ || A", "#if !(A && 0 && B)", "#if 0 \\\n + A", "#if A ? B : C && 0"}) {
    CHECK(taken(maybe) == Names{"if", "else", "after"});
  }
}

TEST_CASE("the short scan of an embedded kernel finds what the whole one does") {
  for (const EmbeddedFile& file : embedded_kernels()) {
    if (file.name.starts_with("std/")) continue;
    CAPTURE(file.name);
    CHECK(headers_in(file.text, Scan::kLineStarts) == headers_in(file.text));
    CHECK(read_directives(file.text, Scan::kLineStarts).macros == read_directives(file.text).macros);
  }
}

// A scan that went back over what it had read would take many minutes.
TEST_CASE("a scan is linear in the size of the source") {
  for (const char* piece : {"#include <", "__has_include(<", "R\"(", "/*", "1'", "\\ ", "#\\\n", "\"\\", "#if ",
                            "#define A(B", "typedef "}) {
    std::string source;
    while (source.size() < 1'000'000) source += piece;
    CHECK(read_directives(source, Scan::kWords).headers.empty());
  }
}

TEST_CASE_METHOD(Fixture, "a continued include builds, and errors after it name the right line") {
  write_file(dir / "a.h", "constexpr int kValue = 1;");
  const Path file =
      write_file(dir / "main.cuh", "#include /* tile */ \"a\\\n.h\"\nstatic_assert(kValue == 2);" + kKernel);
  CHECK_THAT(error_of(ErrorKind::kCompile, [&] { inspect({.name = "main", .file = file, .entries = {"kernel"}}); }),
             mentions("main.cuh(3): error: static assertion failed"));
}

TEST_CASE_METHOD(Fixture, "a computed include reaches a header that a comment beside it names") {
  write_file(dir / "tile.h", "");
  const Path file =
      write_file(dir / "main.cuh", "// #include \"tile.h\"\n#define QUOTE(x) #x\n#include QUOTE(tile.h)" + kKernel);
  CHECK_NOTHROW(inspect({.name = "main", .file = file, .entries = {"kernel"}}));
}

TEST_CASE_METHOD(Fixture, "a computed include reaches the header that its macro names") {
  write_file(dir / "include/lib/a.h", "#pragma once\nconstexpr int kA = 1;");
  write_file(dir / "include/b.h", "#include STD(cfloat)");
  write_file(dir / "sub/tile.h", "constexpr int kTile = 2;");
  const Path file = write_file(dir / "main.cuh", R"(
    #define LIB(header) <lib/header>
    #define STD(header) <header>
    #include <a.h>
    #include LIB(a.h)
    #include STD( b.h )
    #include TILE
    static_assert(kA + kTile + FLT_DIG == 9);)" + kKernel);
  CHECK_NOTHROW(inspect({.name = "main",
                         .file = file,
                         .entries = {"kernel"},
                         .defines = {"TILE=\"sub/../sub/tile.h\""},
                         .include_dirs = {dir / "include/lib", dir / "include"}}));
}

TEST_CASE("only the template's own live include counts for a dtype's spelling") {
  const TempDir toolkit;
  write_file(toolkit / "cuda_bf16.h", "");
  write_file(toolkit / "cuda/std/limits", "#include <cuda_bf16.h>");
  const SearchPath search{.kernel_dirs = {}, .toolkit_dirs = {toolkit.path()}};
  const auto counts = [&](const char* source) {
    return SourceSet(plain_declaration(source), search).contains("cuda_bf16.h");
  };
  CHECK(counts("#include <limits>\n#include <cuda_bf16.h>"));
  for (const char* source : {"// #include <cuda_bf16.h>\n#include COMPUTED", "#if 0\n#include <cuda_bf16.h>\n#endif",
                             "#ifndef __CUDACC_RTC__\n#include <cuda_bf16.h>\n#endif", "#include <limits>"}) {
    CAPTURE(source);
    CHECK_FALSE(counts(source));
  }
}

TEST_CASE("the C headers need no toolkit, and are never taken from a folder that it shares with the host's") {
  const TempDir usr_include;
  write_file(usr_include / "stdint.h", "#error the host's");
  const Declaration ported = plain_declaration("#include <stdint.h>\n#include <cuda.h>\n#include <cuda_runtime.h>");
  const SearchPath search{.kernel_dirs = {}, .toolkit_dirs = {usr_include.path()}};
  const SourceSet sources(ported, search);
  CHECK(std::ranges::count(sources.files(), "kjit/std/cuda.h", &Source::name) == 1);
  for (const Source& source : sources.files()) CHECK(source.path.empty());
}

TEST_CASE_METHOD(Fixture, "a comment doesn't change a dtype's spelling") {
  const Template typed(
      {.name = "typed",
       .source = "// #include <cuda_bf16.h>\ntemplate <class E> __global__ void k(E* x) { *x = E(1.F); }",
       .entries = {"k<{dtype}>"},
       .params = {dtype("dtype")}});
  const Inspection built = Runtime(config).inspect(typed(bf16), kSm90);
  CHECK(built.entries.at(0).expression == "k<kjit::Bf16>");
  CHECK(std::ranges::count(built.sources, "cuda_bf16.h", &Inspection::Source::name) == 0);
}

TEST_CASE_METHOD(Fixture, "a template may use CUB, whose includes are computed") {
  CHECK_NOTHROW(inspect(plain_declaration(R"(#include <cub/warp/warp_reduce.cuh>
    __global__ void kernel(int* out) {
      __shared__ cub::WarpReduce<int>::TempStorage scratch;
      *out = cub::WarpReduce<int>(scratch).Sum(out[threadIdx.x]);
    })")));
}

TEST_CASE_METHOD(Fixture, "a template's macros don't reach kjit's own code, and keep their values") {
  Declaration tiled{
      .name = "tiled",
      .source = "template <int kTile, class E> __global__ void k(E*, float) { static_assert(kTile == 256); }",
      .entries = {"k<Args, {dtype}>"},
      .params = {dtype("dtype")}};
  SECTION("in the source") {
    tiled.source = "#define T 256\n#define Args T\n#define value 1\n#define codes 2\n" + tiled.source;
  }
  SECTION("as defines") { tiled.defines = {"Args=256", "Code", "of=3"}; }
  SECTION("as options") { tiled.options = {"-DArgs=256", "--define-macro=Code=4"}; }
  Runtime runtime(config);
  const Kernel kernel = runtime.kernel(runtime.add(tiled)(bf16));
  REQUIRE(kernel.signature().size() == 2);
  CHECK(kernel.signature()[0].element == bf16);
  CHECK(kernel.signature()[1].kind == ArgKind::kFloat);
}

TEST_CASE_METHOD(Fixture, "a file's name stays a name") {
  const std::string name =
      GENERATE("a->b.cuh", "x.cuh>\n#error injected\n#include <y", "kjit-unit.cu", "say \"a\".cuh");
  CAPTURE(name);
  Declaration named{.name = "named", .file = write_file(dir / name, kKernel), .entries = {"kernel"}};
  CHECK_NOTHROW(inspect(named));
  named.options = {"-lineinfo"};
  CHECK_NOTHROW(inspect(named));
}

TEST_CASE_METHOD(Fixture, "and so does a header's") {
  write_file(dir / "a>b.h", "#include \"kjit-unit.cu\"");
  write_file(dir / "kjit-unit.cu", kKernel);
  CHECK_NOTHROW(
      inspect({.name = "main", .file = write_file(dir / "main.cuh", "#include \"a>b.h\""), .entries = {"kernel"}}));
}

TEST_CASE_METHOD(Fixture, "an entry may run over several lines") {
  const Declaration wrapped{
      .name = "wrapped", .source = "template <int, int> __global__ void k() {}", .entries = {"k<1,\n 2>"}};
  CHECK(inspect(wrapped).entries.at(0).symbol == "_Z1kILi1ELi2EEvv");
}

TEST_CASE_METHOD(Fixture, "a line table names the real files, and one key gives one cubin from any folder") {
  const Path header = write_file(dir / "src/sub/body.h", kKernel);
  const Template lined({.name = "lined",
                        .file = write_file(dir / "src/main.cuh", "#include \"sub/body.h\""),
                        .entries = {"kernel"},
                        .options = {GENERATE("-lineinfo", "-G")}});
  CHECK_THAT(Runtime(config).ptx(lined(), kSm90), mentions('"' + fs::canonical(header).string() + '"'));
  const std::string cubin = Runtime(config).inspect(lined(), kSm90).cubin;
  CHECK(cubin.find(fs::current_path().string() + '\0') == std::string::npos);
}

TEST_CASE_METHOD(Fixture, "a template's paths may start at the home folder") {
  write_file(dir / "home/include/body.h", kKernel);
  write_file(dir / "home/main.cuh", "#include <body.h>");
  const ScopedEnvironment home(Environment{{"HOME", dir / "home"}});
  CHECK_NOTHROW(
      inspect({.name = "main", .file = "~/main.cuh", .entries = {"kernel"}, .include_dirs = {"$HOME/include"}}));
  CHECK_THAT(rejection([&] { inspect({.name = "main", .file = "$SRC/main.cuh", .entries = {"kernel"}}); }),
             mentions("cannot expand $SRC"));
}

}  // namespace
}  // namespace kjit::testing
