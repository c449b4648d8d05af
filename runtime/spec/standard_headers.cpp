#include "spec/standard_headers.hpp"

#include <algorithm>

namespace kjit {
namespace {

using Kind = StandardHeader::Kind;

struct Row {
  std::string_view names;  ///< Each between spaces.
  StandardHeader header;
};

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): joins literals.
#define KJIT_LIBCUDACXX(name)                                                                                     \
  Row {                                                                                                           \
    " " name " ",                                                                                                 \
        {Kind::kLibcudacxx, "kjit/std/" name, "#include <kjit/std/libcudacxx.h>\n#include <cuda/std/" name ">\n"} \
  }

constexpr std::array kRows{
    Row{" cstdint stdint.h cstddef stddef.h climits limits.h cmath math.h cstdlib stdlib.h cstdio"
        " stdio.h cstring string.h memory.h malloc.h cstdarg stdarg.h stdbool.h ctime time.h sys/types.h new"
        " initializer_list ",
        {Kind::kOwn, "kjit/std/base.h"}},
    Row{" cinttypes inttypes.h ", {Kind::kOwn, "kjit/std/inttypes.h"}},
    Row{" cfloat float.h ", {Kind::kOwn, "kjit/std/float.h"}},
    Row{" cassert assert.h ", {Kind::kOwn, "kjit/std/assert.h"}},
    Row{" algorithm ", {Kind::kLibcudacxx, "kjit/std/algorithm.h"}},
    KJIT_LIBCUDACXX("array"),
    KJIT_LIBCUDACXX("bit"),
    KJIT_LIBCUDACXX("complex"),
    KJIT_LIBCUDACXX("concepts"),
    KJIT_LIBCUDACXX("functional"),
    KJIT_LIBCUDACXX("iterator"),
    KJIT_LIBCUDACXX("limits"),
    KJIT_LIBCUDACXX("numbers"),
    KJIT_LIBCUDACXX("numeric"),
    KJIT_LIBCUDACXX("optional"),
    KJIT_LIBCUDACXX("ratio"),
    KJIT_LIBCUDACXX("source_location"),
    KJIT_LIBCUDACXX("span"),
    KJIT_LIBCUDACXX("tuple"),
    KJIT_LIBCUDACXX("type_traits"),
    KJIT_LIBCUDACXX("utility"),
    KJIT_LIBCUDACXX("variant"),
    Row{" any atomic barrier bitset cctype cerrno cfenv charconv chrono clocale codecvt compare condition_variable"
        " csetjmp csignal ctype.h cwchar deque dlfcn.h errno.h exception execution fcntl.h filesystem format"
        " forward_list fstream future iomanip ios iosfwd iostream istream latch list locale map memory memory_resource"
        " mutex ostream pthread.h queue random ranges regex semaphore set shared_mutex signal.h sstream stack stdexcept"
        " streambuf string string_view sys/mman.h sys/stat.h sys/time.h system_error thread typeindex typeinfo unistd.h"
        " unordered_map unordered_set valarray vector version getopt.h omp.h cuda_profiler_api.h ",
        {Kind::kHostOnly, "kjit/std/host_only.h"}},
    Row{" cuda.h ", {Kind::kToolkit, "kjit/std/cuda.h"}},
    // NVRTC has what device code takes from these built in.
    Row{" cuda_runtime.h cuda_runtime_api.h builtin_types.h device_launch_parameters.h driver_types.h vector_types.h"
        " vector_functions.h ",
        {Kind::kToolkit, "kjit/std/base.h"}},
};
#undef KJIT_LIBCUDACXX

// Places in kImplicitHeaders.
constexpr std::size_t kStdint = 2;
constexpr std::size_t kPdl = 4;
constexpr std::size_t kBase = 5;
constexpr std::size_t kTraits = 6;

/// In the order of kImplicitHeaders.
constexpr std::array<std::string_view, kTraits> kImplicitNames{
    " INFINITY NAN HUGE_VAL HUGE_VALF M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI"
    " M_SQRT2 M_SQRT1_2 ",
    " CHAR_BIT SCHAR_MIN SCHAR_MAX UCHAR_MAX CHAR_MIN CHAR_MAX SHRT_MIN SHRT_MAX USHRT_MAX INT_MIN INT_MAX UINT_MAX"
    " LONG_MIN LONG_MAX ULONG_MAX LLONG_MIN LLONG_MAX ULLONG_MAX ",
    " int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t ",
    " ushort uint ulong ssize_t ",
    " cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion ",
    " offsetof ",
};

/// What base.h puts in std, other than the integers and the math functions' forms for float.
constexpr std::string_view kInBase =
    " size_t ptrdiff_t nullptr_t byte memcpy memset printf abs labs llabs acos acosh asin asinh atan atan2 atanh cbrt"
    " ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb isfinite"
    " isinf isnan ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow"
    " remainder remquo rint round scalbn signbit sin sinh sqrt tan tanh tgamma trunc ";

bool lists(std::string_view names, std::string_view name) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return false;
  for (std::size_t at = names.find(name); at != std::string_view::npos; at = names.find(name, at + 1)) {
    if (names[at - 1] == ' ' && names[at + name.size()] == ' ') return true;
  }
  return false;
}

}  // namespace

std::optional<StandardHeader> find_standard_header(std::string_view name) {
  const auto* row = std::ranges::find_if(kRows, [&](const Row& one) { return lists(one.names, name); });
  return row != kRows.end() ? std::optional(row->header) : std::nullopt;
}

ImplicitHeaders implicit_header_for(std::string_view word) {
  // This is asked of every word of a template, and few get past here.
  const bool is_macro = word.size() >= 3 && word.size() <= 10 && word[0] < 'a' && word[2] < 'a';
  const bool is_type = word.size() >= 4 && (word[0] == 'u' || word.ends_with("_t"));
  const bool is_call = word.starts_with("cuda") || word == "offsetof";
  ImplicitHeaders found;
  for (std::size_t index = 0; (is_macro || is_type || is_call) && index < kImplicitNames.size(); ++index) {
    found[index] = lists(kImplicitNames.at(index), word);
  }
  return found;
}

ImplicitHeaders implicit_header_for_std(std::string_view word) {
  if (lists(kInBase, word) || (word.ends_with('f') && lists(kInBase, word.substr(0, word.size() - 1)))) {
    return ImplicitHeaders().set(kBase);
  }
  if (word.ends_with("_t") || word.ends_with("_v")) word.remove_suffix(2);
  const bool is_trait =
      word.starts_with("is_") || word.starts_with("remove_") || word.ends_with("_sequence") ||
      lists(
          " enable_if conditional void decay common_type make_signed make_unsigned integral_constant bool_constant"
          " true_type false_type declval pair make_pair swap numeric_limits min max ",
          word);
  return ImplicitHeaders().set(kTraits, is_trait);
}

ImplicitHeaders implicit_headers_against(std::string_view word) {
  ImplicitHeaders found = implicit_header_for(word);
  // base.h includes the files before pdl.h, and libcu++ declares the integers too.
  return found.set(kBase, word == "std" || (found.any() && !found[kPdl])).set(kTraits, found[kStdint]);
}

}  // namespace kjit
