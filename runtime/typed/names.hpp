#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "typed/form.hpp"

namespace kjit::typed {

/// When an expression is worked out, and so what it may read. Each stage knows all that the one before does.
enum class Stage : std::uint8_t {
  kInputs,   ///< The inputs, and the parameters that are not tunable.
  kOutputs,  ///< The outputs.
  kKernel,   ///< The tunable parameters, and the GPU.
  kGrid,     ///< How many blocks are resident, which depends on the block and its shared memory.
};

/// The names that a form has declared so far, and the expressions that use them.
class Names {
 public:
  explicit Names(Form& form) : form_(&form) {}

  Tokens tokens(std::string_view part, std::string_view source) const {
    return {text("{}: {}", form_->name, part), source};
  }

  Argument* find_argument(std::string_view name) const {
    const auto found = std::ranges::find(form_->arguments, name, &Argument::name);
    return found != form_->arguments.end() ? &*found : nullptr;
  }

  Argument* find_tensor(std::string_view name) const {
    Argument* argument = find_argument(name);
    return argument != nullptr && argument->kind == Argument::Kind::kTensor ? argument : nullptr;
  }

  std::size_t place_of(const Argument& argument) const {
    return static_cast<std::size_t>(&argument - form_->arguments.data());
  }

  /// A size or a scalar.
  std::optional<std::size_t> find_variable(std::string_view name) const {
    for (std::size_t slot = kFirstVariable; slot < variables_; ++slot) {
      if (form_->slot_names[slot] == name) return slot;
    }
    return std::nullopt;
  }

  void check_unused(const Tokens& tokens, std::string_view name) const {
    constexpr std::array<std::string_view, 9> kReserved{"gpu",  "None", "True", "False", "if",
                                                        "else", "and",  "or",   "not"};
    if (std::ranges::count(form_->declaration->params, name, &Param::name) > 0) {
      tokens.fail(text("{0} is a parameter of the template; write {{{0}}}, or choose another name", name));
    }
    if (find_argument(name) != nullptr || find_variable(name) || std::ranges::count(kReserved, name) > 0) {
      tokens.fail(text("the name {} is taken", name));
    }
  }

  std::size_t add_variable(const Tokens& tokens, std::string_view name) {
    check_unused(tokens, name);
    if (variables_ == kFirstGpuFact)
      tokens.fail(text("more than {} sizes and scalars", kFirstGpuFact - kFirstVariable));
    form_->slot_names[variables_] = name;
    return variables_++;
  }

  Expression expression(Tokens& tokens, Stage stage) const {
    Expression read(tokens, *form_->declaration, [&](Tokens&) { return variable(tokens, stage); });
    for (const Expression::Node& node : read.nodes()) {
      if (node.op == Expression::Operator::kSlot && stage < Stage::kKernel) refuse_tunable(tokens, node.value);
    }
    return read;
  }

  Expression integer(Tokens& tokens, Stage stage) const {
    Expression read = expression(tokens, stage);
    if (read.is_real())
      tokens.fail(text("'{}' is a float, expected an integer; // and cdiv divide integers", read.text()));
    return read;
  }

  void refuse_tunable(const Tokens& tokens, std::integral auto slot) const {
    const std::vector<Param>& params = form_->declaration->params;
    if (std::cmp_greater_equal(slot, params.size())) return;
    if (const Param& param = params[static_cast<std::size_t>(slot)]; !param.candidates().empty()) {
      tokens.fail(
          text("{{{}}} is tunable, so only args, grid, block, cluster and shared_bytes can use it", param.name()));
    }
  }

 private:
  std::optional<Expression::Variable> variable(Tokens& tokens, Stage stage) const {
    const std::string_view start = tokens.rest();
    const std::string_view name = tokens.peek();
    if (const auto slot = find_variable(name)) {
      const Argument* scalar = find_argument(tokens.next());
      return Expression::Variable{*slot, scalar != nullptr && scalar->kind == Argument::Kind::kFloat};
    }
    if (name != "gpu" && find_tensor(name) == nullptr && !(name == "present" && tokens.peek(1) == "(")) return {};
    const std::size_t slot = name == "gpu" ? gpu_fact(tokens, stage) : tensor_fact(tokens, stage);
    form_->slot_names[slot] = tokens.since(start);
    return Expression::Variable{slot};
  }

  std::size_t gpu_fact(Tokens& tokens, Stage stage) const {
    constexpr std::array<std::string_view, 4> kNames{"multiprocessors", "max_shared_bytes", "sm", "resident_blocks"};
    tokens.next();
    tokens.expect(".");
    const auto* name = std::ranges::find(kNames, tokens.peek());
    if (name == kNames.end()) tokens.fail_expected(join(kNames, std::identity(), " or "));
    tokens.next();
    const std::size_t slot = kFirstGpuFact + static_cast<std::size_t>(name - kNames.begin());
    if (stage < Stage::kKernel)
      tokens.fail("only args, grid, block, cluster and shared_bytes can read the GPU's facts");
    if (slot == kResidentBlocks && stage < Stage::kGrid) tokens.fail("only args and grid can read gpu.resident_blocks");
    form_->reads_resident_blocks |= slot == kResidentBlocks;
    return slot;
  }

  std::size_t tensor_fact(Tokens& tokens, Stage stage) const {
    const bool asks_presence = tokens.peek(1) == "(" && tokens.take("present") && tokens.take("(");
    const Argument* tensor = find_tensor(tokens.peek());
    if (tensor == nullptr) tokens.fail_expected("a tensor");
    if (place_of(*tensor) >= form_->inputs && stage < Stage::kOutputs) {
      tokens.fail(text("{} is an output, and is not known yet", tensor->name));
    }
    tokens.next();
    if (asks_presence) {
      tokens.expect(")");
      return tensor->slot + kPresent;
    }
    constexpr std::string_view kFacts = ".size(n), .stride(n), .numel(), .itemsize, .dtype or .alignment";
    if (!tokens.take(".")) tokens.fail(text("{} is a tensor, expected a number such as its {}", tensor->name, kFacts));
    if (tokens.take("dtype")) return tensor->slot + kDType;
    if (tokens.take("itemsize")) return tensor->slot + kItemSize;
    if (tokens.take("alignment")) return tensor->slot + kAlignment;
    const std::size_t fact = tokens.take("numel") ? kNumel : tokens.take("size") ? kSize : kStride;
    if (fact == kStride && !tokens.take("stride")) tokens.fail_expected(kFacts);
    tokens.expect("(");
    const std::size_t dim = fact != kNumel ? dimension(tokens, *tensor) : 0;
    tokens.expect(")");
    return tensor->slot + fact + dim;
  }

  static std::size_t dimension(Tokens& tokens, const Argument& tensor) {
    const std::int64_t rank = std::ssize(tensor.pattern.dims);
    const bool from_end = tokens.take("-");
    const std::int64_t written = parse_integer(tokens.peek()).value_or(rank + 1);
    const std::int64_t dim = from_end ? rank - written : written;
    if (dim < 0 || dim >= rank) tokens.fail_expected(text("a dimension of {}{}", tensor.name, tensor.pattern.shape));
    tokens.next();
    return static_cast<std::size_t>(dim);
  }

  Form* form_;
  std::size_t variables_ = kFirstVariable;
};

/// Reads the signature and the values, which between them must give every parameter.
void read_signature(const OpDeclaration& declared, Names& names, Form& form);

}  // namespace kjit::typed
