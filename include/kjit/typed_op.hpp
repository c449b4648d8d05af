#pragma once

// A template of your own as a function of tensors and scalars. See docs/typed-ops.md.
//
//   const kjit::TypedOp scale_(runtime, scale, {.signature = "x: {dtype}[rows, {width}] mut, factor: float",
//                                               .args = "x, x.stride(0), factor", .grid = "rows", .block = "128"});
//   scale_(stream, x, 0.5);

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "kjit/export.h"
#include "kjit/runtime.hpp"
#include "kjit/tensor.hpp"
#include "kjit/tuning.hpp"

namespace kjit {

struct OpDeclaration {
  std::string name{};       ///< For errors. Empty means the template's.
  std::string signature{};  ///< "x: {dtype}[rows, {width}], eps: float = 1e-6 -> y: fp32[rows]"
  std::string args{};       ///< What the kernel is passed: "x, x.stride(0), {eps, out = y}".
  std::string grid{};       ///< One to three expressions, and likewise the next two.
  std::string block{};
  std::string cluster{};
  std::string shared_bytes{};
  std::string entry{};    ///< The entry point's place in the template's declaration.
  std::string values{};   ///< For the parameters that the signature doesn't give: "has_bias = present(bias)".
  std::string require{};  ///< Further conditions: "rows % 8 == 0, eps > 0".
  std::optional<bool> cooperative{};
};

/// One argument of a call. It borrows a tensor or a word.
struct OpArg {
  enum class Kind : std::uint8_t { kAbsent, kTensor, kInteger, kFloat, kBool, kWord };

  /// An optional tensor that is left out, or a value that is left to its default.
  OpArg() = default;
  OpArg(std::nullopt_t /*absent*/) {}
  OpArg(const Tensor& given) : kind(Kind::kTensor), tensor(&given) {}
  OpArg(const std::optional<Tensor>& given) : OpArg(given ? OpArg(*given) : OpArg()) {}
  template <std::integral T>
  OpArg(T integer) : kind(Kind::kInteger), number(static_cast<std::int64_t>(integer)) {}
  template <std::floating_point T>
  OpArg(T real) : kind(Kind::kFloat), number(std::bit_cast<std::int64_t>(static_cast<double>(real))) {}
  OpArg(bool flag) : kind(Kind::kBool), number(flag ? 1 : 0) {}
  /// The value of a choice or dtype parameter.
  OpArg(std::string_view value) : kind(Kind::kWord), word(value) {}
  OpArg(const char* value) : OpArg(std::string_view(value)) {}
  OpArg(DType dtype) : OpArg(name_of(dtype)) {}
  OpArg(const void*) = delete;  // It would pass for a bool.

  Kind kind = Kind::kAbsent;
  const Tensor* tensor = nullptr;
  std::int64_t number = 0;  ///< An integer, or a double's bits.
  std::string_view word;
};

namespace typed {
struct Form;
class Caller;
}  // namespace typed

/// Copies share one op, which any thread may call for as long as the runtime lives.
class KJIT_API TypedOp {
 public:
  /// Reads the declaration, and compiles nothing. The template must outlive the op, as one from `Runtime::add` does.
  TypedOp(Runtime& runtime, const Template& kernel, const OpDeclaration& declaration);
  TypedOp(Runtime&, const Template&&, const OpDeclaration&) = delete;

  /// Takes the signature's inputs and then its outputs, and checks them all before it launches. Once the kernel is
  /// loaded this takes no lock and allocates nothing.
  void call(std::span<const OpArg> args, Stream stream = nullptr) const;
  template <class... Args>
  void operator()(Stream stream, const Args&... args) const {
    call(std::array<OpArg, sizeof...(Args)>{OpArg(args)...}, stream);
  }

  /// What the op's nth output must be for these inputs: a dense tensor that lacks only its memory.
  Tensor output(std::span<const OpArg> inputs, std::size_t index = 0) const;
  /// What a call with these inputs runs, before any tuning.
  Spec spec(std::span<const OpArg> inputs) const;
  /// The call, for `Runtime::tune`.
  Example example(std::span<const OpArg> args, Stream stream = nullptr) const;

  /// The template whose specs the op runs. An op that fills a struct has a copy of its own, which reports the layout.
  const Template& kernel_template() const;
  /// For kjit's own bindings.
  const typed::Form& form() const;

 private:
  std::shared_ptr<const typed::Caller> caller_;
};

}  // namespace kjit
