#pragma once

// The arithmetic of rules and typed ops: a small part of Python's, on 64-bit integers and doubles. Names are resolved
// as an expression is read, so to evaluate one is to walk a few nodes over an array of slots. The first slots are the
// template's parameters, in their order. A slot holds an integer, or a double's bits.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kjit/template.hpp"
#include "spec/tokens.hpp"

namespace kjit {

class Expression {
 public:
  // clang-format off
  enum class Operator : std::uint8_t {
    kConstant, kSlot, kIf, kOr, kAnd, kNot, kToReal,
    kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
    kAdd, kSubtract, kMultiply, kDivide, kMin, kMax, kSqrt,
    kFloorDivide, kModulo, kCeilDivide, kShiftLeft, kShiftRight, kNextPowerOfTwo, kSizeOf,
  };
  // clang-format on

  struct Node {
    Operator op = Operator::kConstant;
    bool is_real = false;
    bool on_reals = false;  ///< Its operands are.
    std::uint16_t left = 0;
    std::uint16_t right = 0;
    std::int64_t value = 0;  ///< A constant, a slot, or the node that is an `if`'s condition.
  };

  struct Variable {
    std::size_t slot = 0;
    bool is_real = false;
  };
  /// Takes the variable that the tokens start with, if they do.
  using Scope = std::function<std::optional<Variable>(Tokens&)>;

  Expression() : Expression(0) {}
  explicit Expression(std::int64_t constant) : nodes_{{.value = constant}}, text_(std::to_string(constant)) {}
  /// Reads as far as the tokens make an expression.
  Expression(Tokens& tokens, const Declaration& declaration, const Scope& scope = {});

  bool is_real() const { return nodes_.back().is_real; }
  /// The root is the last.
  std::span<const Node> nodes() const { return nodes_; }
  /// As it was written.
  const std::string& text() const { return text_; }

  /// The value as a slot holds it. Throws for an overflow or a division by zero.
  std::int64_t operator()(const std::int64_t* slots) const { return evaluate(nodes_.back(), slots); }

  double real(const std::int64_t* slots) const {
    const std::int64_t value = (*this)(slots);
    return is_real() ? std::bit_cast<double>(value) : static_cast<double>(value);
  }

 private:
  class Parser;

  std::int64_t evaluate(const Node& node, const std::int64_t* slots) const {  // NOLINT(misc-no-recursion)
    if (node.op == Operator::kSlot) return slots[node.value];
    return node.op == Operator::kConstant ? node.value : apply(node, slots);
  }
  std::int64_t apply(const Node& node, const std::int64_t* slots) const;

  std::vector<Node> nodes_;
  std::string subject_;
  std::string text_;
};

}  // namespace kjit
