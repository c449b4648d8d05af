#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace kjit::typed {

/// Room for many, at the cost of only those that are added. The caller keeps within the capacity.
template <class T, std::size_t kCapacity>
class StackVector {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  StackVector() {}  // NOLINT(*-member-init, *-use-equals-default): the items start as raw storage.

  template <class... Args>
  T& emplace_back(Args&&... args) {
    return *std::construct_at(&items_[size_++], std::forward<Args>(args)...);
  }

  std::span<T> all() { return {items_.data(), size_}; }

 private:
  union {
    std::array<T, kCapacity> items_;  // NOLINT(readability-identifier-naming): it is private to the class.
  };
  std::size_t size_ = 0;
};

}  // namespace kjit::typed
