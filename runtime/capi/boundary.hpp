#pragma once

// What every function of the C ABI does on the way in and out.

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "kjit/kjit.h"
#include "kjit/runtime.hpp"

// NOLINTBEGIN(readability-identifier-naming): the C header names these. A kjit_template is a kjit::Template.
struct kjit_runtime {
  kjit::Runtime runtime;
};
struct kjit_spec {
  kjit::Spec spec;
};
// NOLINTEND(readability-identifier-naming)

namespace kjit::capi {

/// Keeps the message of the exception being handled for kjit_last_error.
kjit_status report_exception() noexcept;

template <class Body>
kjit_status guarded(Body body) noexcept {
  try {
    body();
    return KJIT_OK;
  } catch (...) {
    return report_exception();
  }
}

/// Throws "name problem".
[[noreturn]] void reject(std::string_view name, std::string_view problem);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) reject(name, "is null");
  return *pointer;
}

template <class T>
std::span<T> array(T* first, std::size_t count, const char* name) {
  return count != 0 ? std::span<T>(&required(first, name), count) : std::span<T>();
}

/// How many bytes the caller's version of a struct has.
template <class T>
std::size_t size_of_struct(const T* given, const char* name) {
  constexpr std::size_t kLargest = 4096;
  const std::size_t size = required(given, name).struct_size;
  if (size < sizeof(size) || size > kLargest) reject(name, "has a wrong struct_size; set it to the struct's sizeof");
  return size;
}

/// A struct from a program built with any version of the header. An older one lacks fields, which become zero. A newer
/// one has more, and is refused only if it uses them.
///
/// For this to hold, fields are only ever appended, and no struct ends in padding.
template <class T>
T current_version(const T* given, const char* name) {
  const std::span bytes(reinterpret_cast<const char*>(given), size_of_struct(given, name));
  const std::size_t known = std::min(bytes.size(), sizeof(T));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    reject(name, "sets a field that this version of kjit does not have");
  }
  T copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

inline std::string to_string(const char* text) { return text != nullptr ? text : ""; }

/// A list that ends with a null.
template <class T>
std::span<const T* const> to_list(const T* const* list) {
  std::size_t count = 0;
  while (list != nullptr && list[count] != nullptr) ++count;
  return {list, count};
}

inline Runtime& unwrap(kjit_runtime* handle) { return required(handle, "runtime").runtime; }
inline const Spec& unwrap(const kjit_spec* handle) { return required(handle, "spec").spec; }

inline std::optional<Target> to_target(std::int32_t arch) {
  return arch != 0 ? std::optional(Target{arch}) : std::nullopt;
}

/// Makes a no into a status.
inline void require(const Support& support) {
  if (!support) throw Error(ErrorKind::kUnsupported, support.reason());
}

}  // namespace kjit::capi
