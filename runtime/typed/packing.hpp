#pragma once

#include <cstdint>
#include <vector>

#include "typed/frame.hpp"

namespace kjit::typed {

/// Where each part of a form's `args` goes among one kernel's parameters, and as what type.
class Packing {
 public:
  /// Throws unless the parts fit the signature and the layout that the compiler reported.
  Packing(const Form& form, const Kernel& kernel);

  void launch(Runtime& runtime, const Kernel& kernel, const Launch& config, const Frame& frame) const;

 private:
  struct Place {
    const Part* part = nullptr;
    ArgType type;
    std::size_t offset = 0;  ///< Among the bytes of all the arguments.
    bool is_read_only = false;
  };

  void check_fit(const Place& place) const;
  void check_apart() const;
  void check_written() const;
  void store_value(const Place& place, const Frame& frame, std::byte* to) const;
  void* address_of(const Place& place, const Kernel& kernel, const Frame& frame) const;
  [[noreturn, gnu::cold]] void fail(const Part& part, const std::string& problem) const;

  const Form* form_;
  std::vector<Place> arguments_;
  std::vector<Place> leaves_;
  std::size_t zeroed_bytes_ = 0;
};

}  // namespace kjit::typed
