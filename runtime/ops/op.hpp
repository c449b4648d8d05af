#pragma once

// An op's one declaration. The C and Python bindings, the planner and `kjit list` read it at run time, and
// tools/generate writes from it all that has to be text.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "kjit/ops/options.hpp"
#include "kjit/runtime.hpp"
#include "ops/list.hpp"
#include "ops/words.hpp"

namespace kjit::ops {

/// A member of some op's arguments. These are all the types that the bindings convert.
using Place = std::variant<Tensor*, std::optional<Tensor>*, std::int64_t*, float*, bool*, DType*, std::optional<DType>*,
                           Word, Scale*, SlotOptions*>;

/// One argument. Its default is the one in its C++ struct. C says "the default" with a zero, so a flag that defaults to
/// true must be required.
struct Field {
  const char* name;
  Place (*place)(void* arguments);
  const char* doc = "";
  bool is_written = false;
  bool is_required = false;  ///< As a `Tensor` always is.
  bool may_be_absent = false;
  const char* new_shape = nullptr;
  const char* new_dtype = nullptr;

  /// Its C++ default is not one for Python.
  constexpr Field required() const { return with(&Field::is_required, true); }
  /// For a `Tensor` that may be left as it was constructed: null in C, and None in Python.
  constexpr Field or_absent() const { return with(&Field::may_be_absent, true); }
  /// An output that Python returns, and makes like the first argument if it is not given. `shape` is in Python.
  constexpr Field or_new(const char* shape, const char* dtype = nullptr) const {
    return with(&Field::new_shape, shape).with(&Field::new_dtype, dtype);
  }

 private:
  template <class T>
  constexpr Field with(T Field::* member, T value) const {
    Field changed = *this;
    changed.*member = value;
    return changed;
  }
};

template <class Args, class T>
Place place_in(void* arguments, T Args::* member) {
  T& value = static_cast<Args*>(arguments)->*member;
  if constexpr (std::is_enum_v<T> && !std::is_same_v<T, DType>) {
    return Word(value);
  } else {
    return &value;
  }
}

template <auto Member>
constexpr Field in(const char* name, const char* doc = "") {
  return {name, [](void* arguments) { return place_in(arguments, Member); }, doc};
}

/// A tensor that the op writes, and perhaps reads.
template <auto Member>
constexpr Field out(const char* name, const char* doc = "") {
  return {name, in<Member>(name).place, doc, true};
}

/// A call of an op, or its can-use query, with the type of its arguments erased.
struct Function {
  const char* name;
  const char* doc;
  /// In the order of the torch schema and the C struct, so a new one goes last.
  std::vector<Field> fields;
  void (*construct)(void* arguments);
  void (*run)(Runtime&, const void* arguments, Stream) = nullptr;
  Support (*ask)(Runtime&, const void* arguments, std::optional<Target>) = nullptr;
};

/// A function's struct of arguments, on the stack. It starts with its defaults.
class Arguments {
 public:
  static constexpr std::size_t kMaxBytes = 2048;

  explicit Arguments(const Function& function) { function.construct(data()); }  // NOLINT(*-member-init)

  void* data() { return bytes_.data(); }
  Place operator[](const Field& field) { return field.place(data()); }

 private:
  alignas(std::max_align_t) std::array<std::byte, kMaxBytes> bytes_;
};

template <class Args>
void construct(void* arguments) {
  static_assert(sizeof(Args) <= Arguments::kMaxBytes && std::is_trivially_destructible_v<Args>);
  new (arguments) Args;
}

template <class Args, void (*Run)(Runtime&, const Args&, Stream)>
Function call(const char* name, const char* doc, std::vector<Field> fields) {
  return {name, doc, std::move(fields), construct<Args>, [](Runtime& runtime, const void* arguments, Stream stream) {
            Run(runtime, *static_cast<const Args*>(arguments), stream);
          }};
}

template <class Key, Support (*Ask)(Runtime&, const Key&, std::optional<Target>)>
Function query(const char* name, const char* doc, std::vector<Field> fields) {
  const auto ask = [](Runtime& runtime, const void* key, std::optional<Target> target) {
    return Ask(runtime, *static_cast<const Key*>(key), target);
  };
  return {name, doc, std::move(fields), construct<Key>, nullptr, ask};
}

struct Model;
class Needs;

struct Op {
  const Template& (*kernel)();
  std::vector<Function> functions;
  void (*plan)(const Model& model, Needs& needs);
  /// False for an op that only the SGLang plugin calls. It has no name in C++, C or `kjit`.
  bool is_public = true;
};

#define KJIT_DECLARE_OP(name) Op name##_op();
KJIT_FOR_EACH_OP(KJIT_DECLARE_OP)
#undef KJIT_DECLARE_OP

/// Exported for kjit's own extension and command, and no part of the API. They live as long as the process.
KJIT_API std::span<const Op> all_ops();

inline const Function& function_named(std::string_view name) {
  for (const Op& op : all_ops()) {
    const auto found = std::ranges::find(op.functions, name, &Function::name);
    if (found != op.functions.end()) return *found;
  }
  throw std::logic_error("no op declares " + std::string(name));
}

}  // namespace kjit::ops
