#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "support/fixture.hpp"

namespace kjit::testing {

/// For an op's host side. `Op` has `call()`, which is valid until a test changes an argument.
template <class Op>
struct OpFixture : Fixture {
  using Sizes = std::initializer_list<std::int64_t>;

  /// The host never reads a tensor, so they can all share a few bytes.
  Tensor dense(DType dtype, Sizes shape, int device = kCurrentDevice) const {
    return Tensor::dense(memory.data(), dtype, shape, device);
  }
  Tensor strided(DType dtype, Sizes shape, Sizes strides) const {
    return Tensor::strided(memory.data(), dtype, shape, strides);
  }

  /// The error for a call with one argument changed. It also checks that nothing was built or launched.
  template <class Argument, class Value>
  std::string refusal(Argument& argument, const Value& value, ErrorKind kind = ErrorKind::kInvalidArgument) {
    const Argument valid = argument;
    argument = value;
    const std::string message = error_of(kind, [&] { static_cast<Op*>(this)->call(); });
    argument = valid;
    CHECK(fake_cuda_launch_count() == 0);
    CHECK(runtime.stats().compiles == 0);
    return message;
  }

  alignas(16) std::array<char, 48> memory{};
  Runtime runtime{config};
  Stream stream = reinterpret_cast<Stream>(&memory);

 private:
  friend Op;
  OpFixture() = default;
};

}  // namespace kjit::testing
