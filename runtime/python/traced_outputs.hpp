#pragma once

// torch.compile works out an output's shape from sizes that are only symbols. So the op's expressions are written out
// as Python, in which `a` is the list of its arguments. The functions that this calls are in kjit/_traced_ops.py.

#include <algorithm>
#include <string>

#include "typed/form.hpp"

// NOLINTBEGIN(misc-no-recursion): no expression of a form leads back to itself.

namespace kjit::python {

class TracedOutputs {
 public:
  explicit TracedOutputs(const typed::Form& form) : form_(&form) {}

  /// "(dtype, shape)", with the dtype as kjit's number for it.
  std::string source(const typed::Argument& output) const {
    std::string shape;
    for (const typed::Term& dim : output.pattern.dims) {
      shape +=
          shape.empty() && output.pattern.has_leading ? "*" + leading(output.leading_like) : source(dim.allowed[0]);
      shape += ", ";
    }
    return "(" + source(output.pattern.dtype.allowed[0]) + ", (" + shape + "))";
  }

 private:
  using Operator = Expression::Operator;
  using Kind = typed::Argument::Kind;

  static std::string argument(std::size_t place) { return "a[" + std::to_string(place) + "]"; }

  static std::string constant(std::int64_t value, bool is_real) {
    return (is_real ? "real(" : "(") + std::to_string(value) + ")";
  }

  /// PyTorch's symbols take no bool in a size or a sum.
  static std::string as_number(const std::string& truth) { return "(1 if " + truth + " else 0)"; }

  static std::string if_given(std::size_t place, const std::string& value, const std::string& otherwise) {
    return "(" + value + " if " + argument(place) + " is not None else " + otherwise + ")";
  }

  std::string leading(std::size_t place) const {
    const std::string others = std::to_string(form_->arguments[place].pattern.dims.size() - 1);
    return argument(place) + ".shape[:" + argument(place) + ".dim() - " + others + "]";
  }

  std::string source(const Expression& expression) const { return source(expression, expression.nodes().size() - 1); }

  std::string source(const Expression& expression, std::size_t index) const {
    // In the order of Operator, from kIf on. A, B and C stand for the operands.
    constexpr std::array<std::string_view, 25> kForms{
        "A if C else B", "A or B",      "A and B",      "not A",    "A * 1.0", "A == B", "A != B",
        "A < B",         "A <= B",      "A > B",        "A >= B",   "A + B",   "A - B",  "A * B",
        "A / B",         "min(A, B)",   "max(A, B)",    "A ** 0.5", "A // B",  "A % B",  "-(-A // B)",
        "A * 2 ** B",    "A // 2 ** B", "next_pow2(A)", "A & 15"};
    static_assert(kForms.size() == 1 + static_cast<int>(Operator::kSizeOf) - static_cast<int>(Operator::kIf));
    const Expression::Node& node = expression.nodes()[index];
    if (node.op == Operator::kConstant) return constant(node.value, node.is_real);
    if (node.op == Operator::kSlot) {
      const auto index_of_slot = static_cast<std::size_t>(node.value);
      return is_bool(index_of_slot) ? as_number(slot(index_of_slot)) : slot(index_of_slot);
    }
    std::string written = "(";
    for (const char c : kForms[static_cast<std::size_t>(node.op) - static_cast<std::size_t>(Operator::kIf)]) {
      const std::size_t operand = c == 'A' ? node.left : c == 'B' ? node.right : static_cast<std::size_t>(node.value);
      written += c >= 'A' && c <= 'C' ? source(expression, operand) : std::string(1, c);
    }
    const bool is_truth =
        node.op == Operator::kNot || (node.op >= Operator::kEqual && node.op <= Operator::kGreaterEqual);
    return is_truth ? as_number(written + ")") : written + ")";
  }

  bool is_bool(std::size_t slot) const {
    if (slot < typed::kFirstVariable) return form_->declaration->params[slot].kind() == ParamKind::kBoolean;
    return std::ranges::any_of(form_->arguments,
                               [&](const typed::Argument& one) { return one.kind == Kind::kBool && one.slot == slot; });
  }

  std::string slot(std::size_t index) const {
    if (index >= typed::kFirstTensorFact) {
      const std::size_t offset = index - typed::kFirstTensorFact;
      return if_given(offset / typed::kTensorFacts, fact(offset / typed::kTensorFacts, offset % typed::kTensorFacts),
                      "0");
    }
    // Whichever argument has it will do, since the op itself checks that they agree.
    std::string value = index < typed::kFirstVariable ? param_default(index) : "0";
    for (std::size_t place = 0; place < form_->inputs; ++place) {
      const typed::Argument& input = form_->arguments[place];
      const std::vector<typed::Term>& dims = input.pattern.dims;
      const auto dim = static_cast<std::size_t>(std::ranges::find(dims, index, &typed::Term::binds) - dims.begin());
      if (input.kind == Kind::kKey && input.slot == index) {
        value = if_given(place, "key(" + std::to_string(index) + ", " + argument(place) + ")", value);
      } else if (input.kind != Kind::kTensor && input.slot == index) {
        return if_given(place, argument(place), constant(input.fallback.value_or(0), input.kind == Kind::kFloat));
      } else if (dim < dims.size() || input.pattern.dtype.binds == index) {
        value =
            if_given(place, fact(place, dim < dims.size() ? typed::kSize + dim : std::size_t{typed::kDType}), value);
      }
    }
    return value;
  }

  std::string param_default(std::size_t index) const {
    const std::vector<Param>& params = form_->declaration->params;
    const Param& param = params[index];
    if (const auto given = std::ranges::find(form_->values, index, &typed::Assignment::param);
        given != form_->values.end()) {
      return source(given->value);
    }
    const auto like = std::ranges::find(params, param.default_param(), &Param::name);
    if (like != params.end()) return slot(static_cast<std::size_t>(like - params.begin()));
    return constant(param.default_value().value_or(0), param.kind() == ParamKind::kFloat);
  }

  std::string fact(std::size_t place, std::size_t which) const {
    const typed::Argument& input = form_->arguments[place];
    const std::string tensor = argument(place);
    if (which == typed::kPresent) return "1";
    if (which == typed::kDType) return "dtype_code(" + tensor + ".dtype)";
    if (which == typed::kItemSize) return tensor + ".element_size()";
    if (which == typed::kNumel) return tensor + ".numel()";
    if (which == typed::kSize && input.pattern.has_leading) return "product(" + leading(place) + ")";
    if (which < typed::kSize || which >= typed::kStride) return "untraceable()";
    return "size_from_end(" + tensor + ", " + std::to_string(input.pattern.dims.size() - (which - typed::kSize)) + ")";
  }

  const typed::Form* form_;
};

}  // namespace kjit::python

// NOLINTEND(misc-no-recursion)
