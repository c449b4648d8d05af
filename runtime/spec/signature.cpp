#include "spec/signature.hpp"

#include "base/format.hpp"
#include "base/strings.hpp"
#include "spec/dtype.hpp"

namespace kjit {
namespace {

constexpr std::string_view kTraits = R"(
template <class T> constexpr unsigned kind = __is_enum(T) ? kUnsigned : kStruct;
template <class T> requires(!__is_class(T) && !__is_union(T) && !__is_enum(T))
constexpr unsigned kind<T> = T(0.5) != T(0) ? kFloat : T(-1) < T(0) ? kSigned : kUnsigned;
template <> constexpr unsigned kind<bool> = kBool;
template <class T> constexpr unsigned element = 0;
template <class T> constexpr unsigned element<const T> = element<T>;
template <class T> struct Code { static constexpr unsigned value = sizeof(T) | kind<T> << 16; };
template <class T> struct Code<T*> { static constexpr unsigned value = 8 | kPointer << 16 | element<T> << 24; };
template <unsigned...> struct Codes {};
template <class... Args> __device__ Codes<Code<Args>::value...> codes(void (*)(Args...));
template <class> __device__ char of;
)";

}  // namespace

std::string signature_source() {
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
    if (names.toolkit_type.empty()) continue;
    const std::string_view own = names.type.substr(names.type.rfind(':') + 1);
    declarations += text("struct {};\nnamespace kjit {{ struct {}; }}\n", names.toolkit_type, own);
    name_element(names.toolkit_type, names.dtype);
    name_element(names.type, names.dtype);
  }
  const auto number = [](ArgKind kind) { return static_cast<unsigned>(kind); };
  // Enumerators, since NVRTC would put constants in the cubin, under names that hold its process id.
  return text(
      "{}namespace kjit_signature {{\n"
      "enum : unsigned {{ kPointer = {}, kSigned = {}, kUnsigned = {}, kFloat = {}, kBool = {}, kStruct = {} "
      "}};{}{}}}\n",
      declarations, number(ArgKind::kPointer), number(ArgKind::kSigned), number(ArgKind::kUnsigned),
      number(ArgKind::kFloat), number(ArgKind::kBool), number(ArgKind::kStruct), kTraits, elements);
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

ArgType decode_arg_type(std::uint32_t code) {
  ArgType type{.kind = static_cast<ArgKind>(code >> 16U & 0xFFU), .size = code & 0xFFFFU};
  if (const std::uint32_t element = code >> 24U; element != 0) type.element = static_cast<DType>(element);
  return type;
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
