"""Source and options that were written for nvcc. Most checks are static_asserts."""

import math
import re
import sys
from pathlib import Path

import pytest

import kjit

KERNEL = "\n__global__ void k(float* out) { *out = 1; }\n"
ROOT = Path(__file__).parents[2]
LANGUAGES = ["-std=c++17", "-std=c++20"]


def refusal(source, **declaration):
    return kjit.load_jit("ported", source=source, entries=["k"], **declaration)().refusal(90)


def includes(names):
    return "".join(f"#include <{name}>\n" for name in names.split())


def test_constants_have_their_values():
    double = sys.float_info
    values = {"M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_1_PI": 1 / math.pi}
    values |= {"M_2_PI": 2 / math.pi, "M_2_SQRTPI": 2 / math.sqrt(math.pi), "M_E": math.e}
    values |= {"M_LN2": math.log(2), "M_LN10": math.log(10), "M_LOG2E": math.log2(math.e)}
    values |= {"M_LOG10E": math.log10(math.e), "M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5)}
    values |= {"DBL_MAX": double.max, "DBL_MIN": double.min, "DBL_EPSILON": double.epsilon}
    values |= {"FLT_MAX": 2.0**128 - 2.0**104, "FLT_MIN": 2.0**-126, "FLT_EPSILON": 2.0**-23}
    for bits in 8, 16, 32, 64:
        values |= {f"INT{bits}_MAX": 2 ** (bits - 1) - 1, f"INT{bits}_MIN + 1": 1 - 2 ** (bits - 1)}
        values |= {f"UINT{bits}_MAX": f"{2**bits - 1}U", f"sizeof(std::int{bits}_t)": bits // 8}
    checks = "".join(f"static_assert({name} == {value});\n" for name, value in values.items())
    assert refusal(includes("cstdint stdint.h cfloat float.h climits limits.h cmath math.h") + checks + KERNEL) is None


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_c_headers_work(language):
    source = """
        struct Pair { char a; std::int64_t b; };
        static_assert(offsetof(Pair, b) == 8 && INFINITY > FLT_MAX && sizeof(CUtensorMap) == 128);
        static_assert(std::to_integer<int>(std::byte{6} >> 1 | std::byte{8}) == 11);
        static_assert(sizeof(std::sqrt(2.F)) == 4 && sizeof(sqrt(2)) == 8 && sizeof(pow(2.F, 0.5)) == 8);
        __global__ void k(float* out, std::size_t n, ushort s) {
          assert(n > 0);
          std::memcpy(out, out + 1, 4);
          __builtin_memcpy(out + 1, out + 2, 4);
          *out = std::isnan(*out) ? NAN : std::fmax(std::abs(*out), 0.0) / std::sqrt(n) + std::pow(*out, s);
        }"""
    headers = includes("cstddef stddef.h cfloat cassert assert.h cmath cstring cstdio cuda.h cuda_runtime.h")
    assert refusal(headers + source, options=[language]) is None


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_cxx_headers_are_those_of_libcudacxx(language):
    source = """
        static_assert(std::is_same_v<std::make_unsigned_t<int64_t>, cuda::std::uint64_t>);
        static_assert(std::numeric_limits<int>::max() == INT_MAX && std::clamp(7, 0, std::min(3, 5)) == 3);
        static_assert(std::has_single_bit(64U) && std::make_index_sequence<3>::size() == 3);
        #if __cplusplus > 201703
        static_assert(std::integral<int>);
        #endif
        __global__ void k(float* out) {
          std::array<float, 2> pair{out[0], out[1]};
          std::swap(pair[0], pair[1]);
          auto [first, second] = std::make_tuple(std::move(pair[0]), 2);
          *out = std::exp(first) + cuda::std::sqrt(first) + std::sqrt(second) - INFINITY;
        }"""
    headers = includes("cmath type_traits limits utility bit concepts array tuple algorithm cuda/std/cmath")
    assert refusal(headers + source, options=[language]) is None


def test_what_nvcc_declares_unasked_needs_no_include():
    source = "__global__ void k(float* out, ushort n, uint32_t m) { *out = n + m < INT_MAX ? -INFINITY : M_PI; }"
    assert refusal(source) is None
    assert refusal(source + "static_assert(std::is_same_v<uint, unsigned> && std::min(2, 3) == 2);") is None


def test_nor_does_any_math_function_of_std():
    names = re.findall(r"KJIT_WITH_F\((?!name)(\w+)\)", (ROOT / "kernels/std/math.h").read_text())
    assert {"sqrt", "exp", "fmax"} < set(names)
    for name in [*names, "sqrtf", "isnan", "abs", "size_t"]:
        template = kjit.load_jit("ported", source=f"using std::{name};" + KERNEL, entries=["k"])
        assert "kjit/std/base.h" in template().source(90), name
    assert refusal("__global__ void k(float* out, std::size_t n) { *out = std::exp(*out) / std::sqrt(n); }") is None
    assert (
        refusal("struct A { int a, b; }; static_assert(offsetof(A, b) == 4 && sizeof(ssize_t) == 8);" + KERNEL) is None
    )


def test_the_runtimes_calls_for_dependent_launch_work():
    source = "__global__ void k() { cudaGridDependencySynchronize(); cudaTriggerProgrammaticLaunchCompletion(); }"
    ptx = kjit.load_jit("ported", source=source, entries=["k"])().ptx(90)
    assert re.findall(r"griddepcontrol\.(\w+)", ptx) == ["wait", "launch_dependents"]


def test_sizes_and_64_bit_integers_mix_as_on_the_host():
    source = """
        __global__ void k(int64_t* out, size_t size, uint64_t count) {
          static_assert(decltype(min(*out, 1L))(-1) < 0 && decltype(max(size, count))(-1) > 0);
          printf("%" PRId64 " %" PRIu64, min(*out, 1L), max(size, count));
        }"""
    assert refusal(includes("cinttypes") + source) is None


def test_cubs_umbrella_header_gives_its_device_code():
    source = "__global__ void k(float* p) { cub::BlockScan<float, 64>().InclusiveSum(*p, *p); }"
    assert refusal(includes("cub/cub.cuh") + source) is None


def test_a_library_of_ones_own_is_not_mixed_with_the_toolkits(tmp_path):
    for name in ("cuda/std/version", "cub/cub.cuh"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("constexpr int kMine = 1;")
    source = "#include <cub/cub.cuh>\n#if __has_include(<cuda/std/tuple>)\n#error mixed\n#endif\nstatic_assert(kMine);"
    assert refusal(source + KERNEL, include_dirs=[tmp_path]) is None


def test_what_a_copy_of_libcudacxx_declares_is_not_the_templates_own(tmp_path):
    (tmp_path / "cuda/std").mkdir(parents=True)
    (tmp_path / "cuda/std/version").write_text("namespace cuda::std { using uint8_t = unsigned char; }")
    assert refusal("#include <cuda/std/version>\nuint32_t a;" + KERNEL, include_dirs=[tmp_path]) is None


def test_an_include_may_be_made_of_several_macros(tmp_path):
    (tmp_path / "lib/sm90").mkdir(parents=True)
    (tmp_path / "lib/sm90/tile.h").write_text("constexpr int kTile = 90;")
    source = """
        #define SELF SELF/SELF
        #define FOLDER lib/ARCH  // as Thrust does
        #define TILE <FOLDER/tile.h>
        #define CHOSEN TILE
        #include CHOSEN
        #ifdef NEVER
        #include SELF
        #endif
        static_assert(kTile == 90);"""
    assert refusal(source + KERNEL, defines=["ARCH=sm90"], include_dirs=[tmp_path]) is None


def test_a_comment_beside_a_computed_include_changes_no_type(tmp_path):
    (tmp_path / "other.h").write_text("#include <cstdint>")
    source = "// #include <other.h>\n#ifdef A\n#include A\n#endif\ntemplate <class> __global__ void k() {}"
    declared = {"entries": ["k<{dtype}>"], "params": [kjit.dtype("dtype")], "include_dirs": [tmp_path]}
    assert "k<long>" in kjit.load_jit("ported", source=source, **declared)(dtype="int64").source(90)


@pytest.mark.parametrize(
    ("source", "defines"),
    [
        ("typedef long int64_t; int64_t a; static_assert(sizeof(INT_MAX) == 4);", []),
        ("typedef long int64_t; namespace std { struct true_type {}; } std::true_type a;", []),
        ("using ulong = unsigned long long; ulong a;", []),
        ("void cudaGridDependencySynchronize() {} void f() { cudaGridDependencySynchronize(); }", []),
        ("namespace std { float sqrt(float x) { return x; } } auto f() { return std::sqrt(1); }", []),
        ("constexpr float INFINITY = 1e30F; static_assert(INFINITY < 1e31F);", []),
        ("#define M_PI 3\nstatic_assert(M_PI == 3);", []),
        ("static_assert(M_PI == 3); uint8_t a;", ["M_PI=3", "uint8_t=char"]),
    ],
)
def test_a_template_may_declare_those_names_itself(source, defines):
    assert refusal(source + KERNEL, defines=defines) is None


def test_the_stand_in_for_cuda_h_has_a_tensor_map():
    source = "#include <kjit/std/cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap map) {}"
    assert refusal(source + "static_assert(sizeof(CUtensorMap) == 128 && alignof(CUtensorMap) % 64 == 0);") is None


def test_ndebug_in_the_source_turns_assert_off():
    assert refusal("#define NDEBUG\n#include <cassert>\n__global__ void k() { assert(undeclared); }") is None


def test_a_templates_own_header_comes_before_the_standard_one(tmp_path):
    (tmp_path / "cstdint").write_text("typedef long int64_t; constexpr int kMine = 1;")
    assert refusal("#include <cstdint>\nstatic_assert(kMine);" + KERNEL, include_dirs=[tmp_path]) is None


def test_short_macros_leave_the_standard_headers_alone():
    macros = "".join(f"#define {name} 256\n" for name in ["T", "x", "b", "type", "name", "Right", "op", "bits", "n"])
    assert refusal(macros + includes("cmath cfloat cstdint") + "auto f(int i) { return sqrt(i); }" + KERNEL) is None


def test_a_host_only_header_may_be_included():
    source = """
        #if __has_include(<filesystem>)
        #error code that asks would go on to use it
        #endif
        #ifndef __CUDACC_RTC__
        void report(const std::vector<std::string>& lines) { std::cout << lines[0]; }
        #endif"""
    assert refusal(includes("iostream vector string stdexcept") + source + KERNEL) is None


@pytest.mark.parametrize(
    "code",
    [
        "void f() { std::cout << 1; }",
        "void f() { throw 1; }",
        "__host__ void f() {}",
        "void f() { cudaDeviceReset(); }",
        'void f() { fprintf(stderr, "no"); }',
    ],
)
def test_host_code_is_an_error_that_says_what_to_do(code):
    assert "put host code inside #ifndef __CUDACC_RTC__" in refusal(includes("iostream") + KERNEL + code)


def test_other_errors_of_a_port_say_what_to_do():
    assert "include it inside #ifndef __CUDACC_RTC__" in refusal(includes("torch/extension.h") + KERNEL)
    assert "#include <cmath>" in refusal("float f(int n) { return sqrt(n); }" + KERNEL)


def test_other_errors_say_nothing_of_host_code():
    assert "host code" not in refusal(includes("iostream") + KERNEL + "int a = b;")


@pytest.mark.parametrize("language", LANGUAGES)
def test_short_macros_leave_the_prelude_alone(language):
    source = """
        #define T 256
        #define bits T
        #include <kjit/prelude.cuh>
        __global__ void k(kjit::Bf16* out) { static_assert(bits + value == 257); *out = float(*out) + 1; }"""
    assert refusal(source, defines=["value=1", "x=2", "size=3"], options=[language]) is None


def test_the_manuals_example_builds():
    file = ROOT / "docs/examples/porting/logsumexp.cu"
    assert kjit.load_jit("example", file=file, entries=["logsumexp<__half, 256>"])().refusal(90) is None


def test_nvccs_options_are_taken():
    options = ["-O3", "--expt-relaxed-constexpr", "--expt-extended-lambda", "-Xcompiler", "-fPIC", "--threads=4", "-g"]
    options += ["-Xptxas -O3,--warn-on-spills", "-U__CUDA_NO_HALF_OPERATORS__", "--use_fast_math", "--std=c++17"]
    options += ["--default-stream", "per-thread", "-m64", "-Wall", "-lcuda", "-ftemplate-backtrace-limit=0"]
    assert refusal("static_assert(__cplusplus == 201703);" + KERNEL, options=options) is None
    assert "--no-such-flag" in refusal(KERNEL, options=["-O3", "--no-such-flag"])
    assert "no-such-flag" in refusal(KERNEL, options=["-Xptxas=-O3,--no-such-flag"])


@pytest.mark.parametrize("options", ["-O3 --use_fast_math", "-Xcompiler -fPIC -DTILE=2"])
def test_an_option_is_not_dropped_with_an_ignored_one_in_the_same_string(options):
    assert "give each option as a string of its own" in refusal(KERNEL, options=[options])
