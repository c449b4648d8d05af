#include "spec/expression.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"

// NOLINTBEGIN(misc-no-recursion): an expression is a tree, of at most kMostNodes.

namespace kjit {
namespace {

using enum Expression::Operator;
using Operator = Expression::Operator;

constexpr std::size_t kMostNodes = 256;

struct Infix {
  std::string_view mark;
  Operator op;
  int level;  ///< A higher one binds tighter.
};

constexpr int kComparisons = 3;
constexpr int kUnary = 7;
constexpr std::array<Infix, 16> kInfixes{{{"or", kOr, 1},
                                          {"and", kAnd, 2},
                                          {"==", kEqual, kComparisons},
                                          {"!=", kNotEqual, kComparisons},
                                          {"<", kLess, kComparisons},
                                          {"<=", kLessEqual, kComparisons},
                                          {">", kGreater, kComparisons},
                                          {">=", kGreaterEqual, kComparisons},
                                          {"<<", kShiftLeft, 4},
                                          {">>", kShiftRight, 4},
                                          {"+", kAdd, 5},
                                          {"-", kSubtract, 5},
                                          {"*", kMultiply, 6},
                                          {"/", kDivide, 6},
                                          {"//", kFloorDivide, 6},
                                          {"%", kModulo, 6}}};

struct Function {
  std::string_view name;
  Operator op;
  bool is_binary;
};

constexpr std::array<Function, 6> kFunctions{{{"min", kMin, true},
                                              {"max", kMax, true},
                                              {"cdiv", kCeilDivide, true},
                                              {"next_pow2", kNextPowerOfTwo, false},
                                              {"sqrt", kSqrt, false},
                                              {"sizeof", kSizeOf, false}}};

bool compares(Operator op) { return op >= kEqual && op <= kGreaterEqual; }

template <class T>
std::int64_t compare(Operator op, T a, T b) {
  const std::array answers{a == b, a != b, (a < b), (a <= b), (a > b), (a >= b)};
  return answers[static_cast<std::size_t>(op) - static_cast<std::size_t>(kEqual)];
}

/// Empty where there is no such number.
std::optional<double> on_reals(Operator op, double a, double b) {
  if (op == kDivide) return b != 0 ? std::optional(a / b) : std::nullopt;
  if (op == kSqrt) return a >= 0 ? std::optional(std::sqrt(a)) : std::nullopt;
  if (op == kMin || op == kMax) return op == kMin ? std::min(a, b) : std::max(a, b);
  return op == kAdd ? a + b : op == kSubtract ? a - b : a * b;
}

std::optional<std::int64_t> divide(Operator op, std::int64_t a, std::int64_t b) {
  if (b == 0 || (b == -1 && a == INT64_MIN)) return std::nullopt;
  const std::int64_t rest = a % b;
  const bool is_below = rest != 0 && (rest < 0) != (b < 0);
  if (op == kModulo) return is_below ? rest + b : rest;
  return a / b - (is_below ? 1 : 0) + (op == kCeilDivide && rest != 0 ? 1 : 0);
}

std::optional<std::int64_t> on_integers(Operator op, std::int64_t a, std::int64_t b) {
  constexpr std::int64_t kLargestPower = std::int64_t{1} << 62U;
  std::int64_t result = 0;
  const auto unless = [&](bool overflowed) { return overflowed ? std::nullopt : std::optional(result); };
  switch (op) {
    case kAdd:
      return unless(__builtin_add_overflow(a, b, &result));
    case kSubtract:
      return unless(__builtin_sub_overflow(a, b, &result));
    case kMultiply:
      return unless(__builtin_mul_overflow(a, b, &result));
    case kShiftLeft:
      return unless(b < 0 || b > 62 || __builtin_mul_overflow(a, std::int64_t{1} << b, &result));
    case kShiftRight:
      return b < 0 ? std::nullopt : std::optional(a >> std::min<std::int64_t>(b, 63));
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    case kNextPowerOfTwo:
      if (a > kLargestPower) return std::nullopt;
      return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(a, 1))));
    case kSizeOf:
      return size_of(static_cast<DType>(a));
    default:
      return divide(op, a, b);
  }
}

}  // namespace

/// Each method reads one rule of the grammar, and gives the index of its node.
class Expression::Parser {
 public:
  Parser(Tokens& tokens, const Declaration& declaration, const Scope& scope, std::vector<Node>& nodes)
      : tokens_(&tokens), declaration_(&declaration), scope_(&scope), nodes_(&nodes) {}

  std::uint16_t conditional() {
    std::uint16_t yes = binary(1);
    if (!tokens_->take("if")) return yes;
    const std::uint16_t condition = truth(binary(1));
    tokens_->expect("else");
    std::uint16_t no = conditional();
    const bool real = balance(yes, no, false);
    return add({.op = kIf, .is_real = real, .left = yes, .right = no, .value = condition});
  }

 private:
  std::uint16_t binary(int level) {
    if (++reads_ > 2 * kMostNodes) tokens_->fail("the expression is too long");
    std::uint16_t left = 0;
    if (level <= kComparisons && tokens_->take("not")) {
      left = truth(binary(kComparisons));
      left = add({.op = kNot, .left = left, .right = left});
    } else if (tokens_->take("-")) {
      left = add({.value = -1});
      left = combine(kMultiply, left, binary(kUnary));
    } else {
      left = operand();
    }

    std::optional<std::uint16_t> compared;  // As in Python, a < b < c is a < b and b < c.
    while (true) {
      const auto* infix = std::ranges::find(kInfixes, tokens_->peek(), &Infix::mark);
      if (infix == kInfixes.end() || infix->level < level) return left;
      tokens_->next();
      const std::uint16_t right = tokens_->peek().starts_with('\'') ? word_of(left) : binary(infix->level + 1);
      if (compares(infix->op) && compared) {
        left = combine(kAnd, left, combine(infix->op, *compared, right));
      } else {
        left = combine(infix->op, left, right);
      }
      compared = compares(infix->op) ? std::optional(right) : std::nullopt;
    }
  }

  std::uint16_t operand() {
    if (tokens_->take("(")) return closed_by(")");
    if (tokens_->take("{")) return parameter();
    if (const auto variable = *scope_ ? (*scope_)(*tokens_) : std::nullopt) {
      return add({.op = kSlot, .is_real = variable->is_real, .value = static_cast<std::int64_t>(variable->slot)});
    }
    const std::string_view word = tokens_->peek();
    if (!word.empty() && is_digit(word.front())) return number();
    tokens_->identifier("a value");
    if (word == "True" || word == "true") return add({.value = 1});
    if (word == "False" || word == "false") return add({.value = 0});
    if (const auto* function = std::ranges::find(kFunctions, word, &Function::name); function != kFunctions.end()) {
      tokens_->expect("(");
      const std::uint16_t first = closed_by(function->is_binary ? "," : ")");
      return combine(function->op, first, function->is_binary ? closed_by(")") : first);
    }
    for (const DTypeNames& names : all_dtypes()) {
      if (word == names.name || word == names.torch_name) return add({.value = Value(names.dtype).number});
    }
    const bool is_param = std::ranges::count(declaration_->params, word, &Param::name) > 0;
    tokens_->fail(kjit::text("unknown name '{}'{}", excerpt(word),
                             is_param ? kjit::text("; the template's parameter is written {{{}}}", word) : ""));
  }

  std::uint16_t closed_by(std::string_view mark) {
    const std::uint16_t inner = conditional();
    tokens_->expect(mark);
    return inner;
  }

  std::uint16_t parameter() {
    const std::size_t index = param_index(*declaration_, tokens_->identifier("a parameter's name"));
    tokens_->expect("}");
    const Param& param = declaration_->params[index];
    if (param.name() == "pdl") tokens_->fail("{pdl} has no value until the target is known");
    // Its slot holds its place in the list, which is not the value that C++ gives its word.
    const bool is_compared = (tokens_->peek() == "==" || tokens_->peek() == "!=") && tokens_->peek(1).starts_with('\'');
    if (param.kind() == ParamKind::kChoice && !is_compared) {
      tokens_->fail(kjit::text("{{{0}}} is a choice and has no number; compare it, as in {{{0}}} == '{1}'",
                               param.name(), param.format(0)));
    }
    return add({.op = kSlot, .is_real = param.kind() == ParamKind::kFloat, .value = static_cast<std::int64_t>(index)});
  }

  std::uint16_t number() {
    const std::string_view word = tokens_->peek();
    Node node{.is_real = !std::ranges::all_of(word, is_digit)};
    double real = 0;
    const auto [end, error] = node.is_real ? std::from_chars(word.begin(), word.end(), real)
                                           : std::from_chars(word.begin(), word.end(), node.value);
    if (error != std::errc() || end != word.end()) tokens_->fail_expected("a decimal number that fits 64 bits");
    tokens_->next();
    if (node.is_real) node.value = std::bit_cast<std::int64_t>(real);
    return add(node);
  }

  /// A quoted word is a value of the choice that it is compared with.
  std::uint16_t word_of(std::uint16_t choice) {
    const Node node = (*nodes_)[choice];
    const std::string_view quoted = tokens_->peek();
    if (node.op != kSlot || node.value >= std::ssize(declaration_->params) || !quoted.substr(1).ends_with('\'')) {
      tokens_->fail_expected("a number, since a 'word' can only be compared with a {parameter},");
    }
    tokens_->next();
    const Param& param = declaration_->params[static_cast<std::size_t>(node.value)];
    try {
      return add({.is_real = node.is_real, .value = param.parse(quoted.substr(1, quoted.size() - 2))});
    } catch (const Error& error) {
      tokens_->fail(error.what());
    }
  }

  std::uint16_t combine(Operator op, std::uint16_t left, std::uint16_t right) {
    if (op == kOr || op == kAnd) return add({.op = op, .left = truth(left), .right = truth(right)});
    const bool real = balance(left, right, op == kDivide || op == kSqrt);
    if (real && op >= kFloorDivide) tokens_->fail("//, %, shifts, cdiv and next_pow2 take integers, not floats");
    return add({.op = op, .is_real = real && !compares(op), .on_reals = real, .left = left, .right = right});
  }

  /// Makes both real if either is, and says whether they are.
  bool balance(std::uint16_t& left, std::uint16_t& right, bool real) {
    if (!real && !(*nodes_)[left].is_real && !(*nodes_)[right].is_real) return false;
    for (std::uint16_t* side : {&left, &right}) {
      if (!(*nodes_)[*side].is_real) *side = add({.op = kToReal, .is_real = true, .left = *side, .right = *side});
    }
    return true;
  }

  std::uint16_t truth(std::uint16_t node) { return (*nodes_)[node].is_real ? combine(kNotEqual, node, add({})) : node; }

  std::uint16_t add(const Node& node) {
    if (nodes_->size() == kMostNodes) tokens_->fail("the expression is too long");
    nodes_->push_back(node);
    return static_cast<std::uint16_t>(nodes_->size() - 1);
  }

  Tokens* tokens_;
  const Declaration* declaration_;
  const Scope* scope_;
  std::vector<Node>* nodes_;
  std::size_t reads_ = 0;  ///< Bounds the depth, since a bracket makes no node.
};

Expression::Expression(Tokens& tokens, const Declaration& declaration, const Scope& scope)
    : subject_(tokens.subject()) {
  const std::string_view start = tokens.rest();
  Parser(tokens, declaration, scope, nodes_).conditional();
  text_ = tokens.since(start);
}

std::int64_t Expression::apply(const Node& node, const std::int64_t* slots) const {
  const auto at = [&](std::int64_t index) { return evaluate(nodes_[static_cast<std::size_t>(index)], slots); };
  if (node.op == kIf) return at(at(node.value) != 0 ? node.left : node.right);
  const std::int64_t a = at(node.left);
  if (node.op == kOr) return a != 0 ? a : at(node.right);
  if (node.op == kAnd) return a == 0 ? a : at(node.right);
  if (node.op == kNot) return a == 0 ? 1 : 0;
  if (node.op == kToReal) return std::bit_cast<std::int64_t>(static_cast<double>(a));
  const std::int64_t b = node.right == node.left ? a : at(node.right);

  const auto x = std::bit_cast<double>(a);
  const auto y = std::bit_cast<double>(b);
  if (compares(node.op)) return node.on_reals ? compare(node.op, x, y) : compare(node.op, a, b);
  if (node.on_reals) {
    const std::optional<double> result = on_reals(node.op, x, y);
    if (result && (std::isfinite(*result) || !std::isfinite(x) || !std::isfinite(y))) {
      return std::bit_cast<std::int64_t>(*result);
    }
  } else if (const auto result = on_integers(node.op, a, b)) {
    return *result;
  }
  const bool divides = node.op == kDivide ? y == 0 : node.op >= kFloorDivide && node.op <= kCeilDivide && b == 0;
  fail(ErrorKind::kInvalidArgument, "{}: '{}' {}", subject_, text_, divides ? "divides by zero" : "goes out of range");
}

}  // namespace kjit

// NOLINTEND(misc-no-recursion)
