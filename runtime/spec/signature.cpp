#include "spec/signature.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/text_file.hpp"
#include "spec/dtype.hpp"

namespace kjit {
namespace {

/// No parameter has this code, since its size is 0.
constexpr std::uint32_t kLayoutMark = 0xFFFF0000;
constexpr std::uint32_t kArrayBit = 1U << 31U;

// This text is in every key, so to change a byte of it makes every cached template a miss.
constexpr std::string_view kKindIn20 = R"(
template <class T> constexpr unsigned kind = __is_enum(T) ? kUnsigned : kStruct;
template <class T> requires(!__is_class(T) && !__is_union(T) && !__is_enum(T))
constexpr unsigned kind<T> = T(0.5) != T(0) ? kFloat : T(-1) < T(0) ? kSigned : kUnsigned;)";

constexpr std::string_view kKindIn17 = R"(
template <class T, bool = __is_class(T) || __is_union(T) || __is_enum(T)>
constexpr unsigned kind = __is_enum(T) ? kUnsigned : kStruct;
template <class T> constexpr unsigned kind<T, false> = T(0.5) != T(0) ? kFloat : T(-1) < T(0) ? kSigned : kUnsigned;)";

constexpr std::string_view kTraits = R"(
template <> constexpr unsigned kind<bool> = kBool;
template <class T> constexpr unsigned element = 0;
template <class T> constexpr unsigned element<const T> = element<T>;
template <class T> struct Code { static constexpr unsigned value = sizeof(T) | kind<T> << 16; };
template <class T> struct Code<T*> { static constexpr unsigned value = 8 | kPointer << 16 | element<T> << 24; };
template <unsigned...> struct Codes {};
)";

constexpr std::string_view kWithoutFields =
    "template <class... Args> __device__ Codes<Code<Args>::value...> codes(void (*)(Args...));\n";

// From here on, $ stands for kjit_, which keeps a name clear of the template's macros.
// A struct has at least as many members as it takes initializers. A function's type drops const and __restrict__.
constexpr std::string_view kFieldTraits = R"(
template <class $T> constexpr unsigned $detail = __is_class($T) ? element<$T> << 24 : 0;
template <class $T> constexpr unsigned $detail<const $T*> = $const;
struct $Any { template <class $T> __device__ operator $T() const; };
template <class, class $T, class... $A> struct $Count { enum : unsigned { $value = sizeof...($A) }; };
template <class $T, class... $A>
struct $Count<decltype(void($T{{$A()}..., {$Any()}})), $T, $A...> : $Count<void, $T, $A..., $Any> {};
template <class $T, bool = __is_aggregate($T)> struct $Members : $Count<void, $T> {};
template <class $T> struct $Members<$T, false> { enum : unsigned { $value = 0 }; };
template <class> struct $Bare;
template <class $T> struct $Bare<void($T)> { using $type = $T; };
struct $Absent { using $type = void; enum : unsigned { $code = 0, $offset = 0, $members = 0 }; };
template <class $T, unsigned $at> struct $Field {
  using $type = typename $Bare<void($T)>::$type;
  enum : unsigned { $code = Code<$type>::value | $detail<$type>, $offset = $at, $members = $Members<$type>::$value };
};
template <class $T, unsigned long $n, unsigned $at> struct $Field<$T[$n], $at> {
  using $type = $T[$n];
  enum : unsigned { $code = sizeof($type) | kStruct << 16, $offset = $at, $members = $n | $array };
};
template <class $T, unsigned> struct $Item : $Absent {};
template <class $T, unsigned long $n, unsigned $i> struct $Item<$T[$n], $i> : $Field<$T, $i * sizeof($T)> {};
template <unsigned, class...> struct $Argument : $Absent {};
template <unsigned $i, class $T, class... $A> struct $Argument<$i, $T, $A...> : $Argument<$i - 1, $A...> {};
template <class $T, class... $A> struct $Argument<0, $T, $A...> : $Field<$T, 0> {};
)";

// NVRTC's only offsetof is its front end's __INTADDR__.
constexpr std::string_view kMember = R"(
template <class $T, class = void> struct $Member{0} : $Absent {{}};
template <class $T> struct $Member{0}<$T, decltype(void(&(($T*)0)->{1}))>
    : $Field<decltype((($T*)0)->{1}), __INTADDR__(&(($T*)0)->{1})> {{}};
)";

constexpr std::string_view kWithFields = R"(
template <class... $A> struct $Layout {{
{0}  using $type = Codes<(Code<$A>::value | $detail<$A>)..., {2}u{1}, {2}u>;
}};
template <class... $A> __device__ typename $Layout<$A...>::$type codes(void (*)($A...));
)";

std::string prefixed(std::string_view code) {
  std::string full;
  for (const char c : code) full += c == '$' ? std::string_view("kjit_") : std::string_view(&c, 1);
  return full;
}

/// One of `Declaration::fields`: an argument's place, or a name or an index within an earlier field.
struct FieldPath {
  std::optional<std::size_t> parent;
  std::string_view step;
};

std::optional<FieldPath> read_field(std::span<const std::string> fields, std::size_t index) {
  const auto is_index = [](std::string_view word) {
    return word.size() < 6 && parse_integer(word) >= 0 && (word == "0" || word.front() > '0');
  };
  const std::string_view path = fields[index];
  const std::size_t mark = path.find_last_of(".[");
  if (mark == std::string_view::npos) return is_index(path) ? std::optional(FieldPath{{}, path}) : std::nullopt;
  const auto parent = static_cast<std::size_t>(std::ranges::find(fields, path.substr(0, mark)) - fields.begin());
  std::string_view step = path.substr(mark + 1);
  const bool is_item = path[mark] == '[' && step.ends_with(']');
  if (is_item) step.remove_suffix(1);
  if (parent >= index || !(is_item ? is_index(step) : path[mark] == '.' && is_identifier(step))) return std::nullopt;
  return FieldPath{parent, step};
}

std::string layout_source(std::span<const std::string> fields) {
  std::string members;
  std::string aliases;
  std::string codes;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto [parent, step] = read_field(fields, index).value();
    std::string type = text("$Argument<{}, $A...>", step);
    if (parent && is_identifier(step)) {
      members += text(kMember, index, step);
      type = text("$Member{}<typename $F{}::$type>", index, *parent);
    } else if (parent) {
      type = text("$Item<typename $F{}::$type, {}>", *parent, step);
    }
    aliases += text("  using $F{} = {};\n", index, type);
    codes += text(", $F{0}::$code, $F{0}::$offset, $F{0}::$members", index);
  }
  return prefixed(text("enum : unsigned {{ $array = {}u, $const = {}u }};{}{}{}", kArrayBit, kConstBit, kFieldTraits,
                       members, text(kWithFields, aliases, codes, kLayoutMark)));
}

/// The parameters' types in a mangled name, last first, as in "float const*". Empty if it isn't mangled.
std::vector<std::string> demangled_parameters(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  std::string_view rest = plain ? plain.get() : "";
  if (!rest.ends_with(')')) return {};
  rest.remove_suffix(1);
  std::vector<std::string> types;
  int depth = 0;
  for (std::size_t at = rest.size(); at-- > 0 && depth >= 0;) {
    const char c = rest[at];
    depth += c == ')' || c == '>' ? 1 : c == '(' || c == '<' ? -1 : 0;
    if (depth > 0 || (depth == 0 && c != ',')) continue;
    types.emplace_back(trim(rest.substr(at + 1)));
    rest = rest.substr(0, at);
  }
  return types;
}

}  // namespace

void validate_fields(const Declaration& declaration) {
  for (std::size_t index = 0; index < declaration.fields.size(); ++index) {
    if (read_field(declaration.fields, index)) continue;
    fail(ErrorKind::kInvalidArgument, "{}: field '{}' is not an argument's place, or an earlier field and .NAME or [N]",
         declaration.name, excerpt(declaration.fields[index]));
  }
}

std::string signature_source(std::span<const std::string> fields, bool is_cpp17) {
  std::string declarations;
  std::string elements;
  const auto name_element = [&](std::string_view type, DType dtype) {
    elements += text("template <> constexpr unsigned element<{}> = {};\n", type, static_cast<unsigned>(dtype));
  };
  // Pointers to the other types are how kernels move raw bytes, so any tensor may stand for them.
  for (const DType dtype : {DType::kFp32, DType::kFp64, DType::kInt32, DType::kInt64})
    name_element(find_dtype(dtype)->type, dtype);
  name_element("long long", DType::kInt64);
  for (const DTypeNames& names : all_dtypes()) {
    if (names.toolkit_type.empty() || is_microscaling(names.dtype)) continue;
    const std::string_view own = names.type.substr(names.type.rfind(':') + 1);
    declarations += text("struct {};\nnamespace kjit {{ struct {}; }}\n", names.toolkit_type, own);
    name_element(names.toolkit_type, names.dtype);
    name_element(names.type, names.dtype);
  }
  const auto number = [](ArgKind kind) { return static_cast<unsigned>(kind); };
  // Enumerators, since NVRTC would put constants in the cubin, under names that hold its process id.
  return text(
      "{}namespace kjit_signature {{\n"
      "enum : unsigned {{ kPointer = {}, kSigned = {}, kUnsigned = {}, kFloat = {}, kBool = {}, kStruct = {} }};"
      "{}{}{}template <class> __device__ char of;\n{}}}\n",
      declarations, number(ArgKind::kPointer), number(ArgKind::kSigned), number(ArgKind::kUnsigned),
      number(ArgKind::kFloat), number(ArgKind::kBool), number(ArgKind::kStruct), is_cpp17 ? kKindIn17 : kKindIn20,
      kTraits, fields.empty() ? std::string(kWithoutFields) : layout_source(fields), elements);
}

std::string signature_expression(std::string_view entry) {
  return text("&kjit_signature::of<decltype(kjit_signature::codes({}))>", entry);
}

std::vector<std::uint32_t> signature_codes(std::string_view lowered_name) {
  // An unsigned template argument is mangled as Lj<number>E.
  std::vector<std::uint32_t> codes;
  for (auto start = lowered_name.find("Lj"); start != std::string_view::npos; start = lowered_name.find("Lj")) {
    lowered_name.remove_prefix(start + 2);
    const auto code = parse_integer(lowered_name.substr(0, lowered_name.find('E')));
    if (!code) fail(ErrorKind::kToolchain, "cannot read a kernel's signature from NVRTC's name '{}'", lowered_name);
    codes.push_back(static_cast<std::uint32_t>(*code));
  }
  return codes;
}

std::vector<std::uint32_t> detailed_codes(std::vector<std::uint32_t> codes, const std::string& symbol) {
  const std::vector<std::string> types = demangled_parameters(symbol);
  const auto end = std::ranges::find_if(codes, [](std::uint32_t code) { return decode_arg_type(code).size == 0; });
  if (std::ssize(types) != end - codes.begin()) return codes;
  for (auto code = end; const std::string& type : types) {
    --code;
    if (type.ends_with(" const*")) *code |= kConstBit;
    for (const DType dtype : {fp16, bf16}) {
      const DTypeNames& names = *find_dtype(dtype);
      if (type == names.type || type == names.toolkit_type) *code |= static_cast<std::uint32_t>(dtype) << 24U;
    }
  }
  return codes;
}

ArgType decode_arg_type(std::uint32_t code) {
  ArgType type{.kind = static_cast<ArgKind>(code >> 16U & 0x7FU), .size = code & 0xFFFFU};
  if (const std::uint32_t element = code >> 24U; element != 0) type.element = static_cast<DType>(element);
  return type;
}

std::vector<FieldLayout> decode_fields(std::span<const std::uint32_t> codes, std::size_t count) {
  if (count == 0) return {};
  codes = {std::ranges::find(codes, kLayoutMark), codes.end()};
  if (codes.size() < 3 * count + 2) fail(ErrorKind::kToolchain, "NVRTC reported no layout for a struct argument");
  std::vector<FieldLayout> fields;
  for (codes = codes.subspan(1); fields.size() < count; codes = codes.subspan(3)) {
    fields.push_back({decode_arg_type(codes[0]), codes[1], codes[2] & ~kArrayBit, (codes[2] & kArrayBit) != 0,
                      points_to_const(codes[0])});
  }
  return fields;
}

std::string describe(const ArgType& type) {
  switch (type.kind) {
    case ArgKind::kPointer:
      return type.element ? text("a pointer to {}", name_of(*type.element)) : "a pointer";
    case ArgKind::kSigned:
      return text("an int{}", type.size * 8);
    case ArgKind::kUnsigned:
      return text("a uint{}", type.size * 8);
    case ArgKind::kFloat:
      return type.size == sizeof(float) ? "a float" : "a double";
    case ArgKind::kBool:
      return "a bool";
    case ArgKind::kStruct:
      break;
  }
  return text("a struct of {} bytes", type.size);
}

}  // namespace kjit
