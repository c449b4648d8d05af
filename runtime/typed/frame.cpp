#include "typed/frame.hpp"

#include <algorithm>
#include <bit>

#include "spec/dtype.hpp"
#include "spec/placeholders.hpp"

namespace kjit::typed {
namespace {

using Given = OpArg::Kind;
using Kind = Argument::Kind;

const OpArg& at(std::span<const OpArg> args, std::size_t place) {
  static constinit const OpArg kAbsent;
  return place < args.size() ? args[place] : kAbsent;
}

std::string list(const std::array<std::int64_t, Tensor::kMaxRank>& sizes, std::size_t rank) {
  return "[" + join(std::span(sizes).first(rank), [](std::int64_t size) { return std::to_string(size); }) + "]";
}

std::string layout(const Argument& argument, const Tensor& tensor) {
  return text("{} has shape {} and strides {}", argument.name, list(tensor.shape, tensor.rank),
              list(tensor.strides, tensor.rank));
}

/// The tensor's own number for a dimension of its pattern: of leading dimensions, the last.
std::size_t own_dim(const Pattern& pattern, const Tensor& tensor, std::size_t dim) {
  return std::max(dim + tensor.rank, pattern.dims.size()) - pattern.dims.size();
}

Value to_value(const Param& param, const OpArg& given) {
  if (given.kind == Given::kFloat) return std::bit_cast<double>(given.number);
  if (given.kind == Given::kWord)
    return param.kind() == ParamKind::kDType ? Value(parse_dtype(given.word)) : given.word;
  return given.kind == Given::kBool ? Value(given.number != 0) : Value(given.number);
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): the form lets no expression read a slot before it is written.
Frame::Frame(const Form& form, std::span<const OpArg> args) : form_(&form), match_(form.name.c_str()) {
  if (args.size() > form.arguments.size()) fail(text("takes {} arguments, not {}", form.arguments.size(), args.size()));
  // Scalars come first, so that it is a tensor that fails to match one.
  for (std::size_t place = 0; place < form.inputs; ++place) {
    if (form.arguments[place].kind != Kind::kTensor) take_scalar(place, at(args, place));
  }
  for (std::size_t place = 0; place < form.inputs; ++place) {
    if (form.arguments[place].kind == Kind::kTensor) take_tensor(place, at(args, place));
  }
  settle_params();
  for (std::size_t place = 0; place < form.inputs; ++place) check_terms(form.arguments[place], at(args, place));
}

void Frame::take_outputs(std::span<const OpArg> args) {
  for (std::size_t place = form_->inputs; place < form_->arguments.size(); ++place) {
    take_tensor(place, at(args, place));
    check_terms(form_->arguments[place], at(args, place));
  }
  for (const Expression& condition : form_->require) {
    if (condition(slots()) == 0) fail_condition(condition);
  }
}

void Frame::take_scalar(std::size_t place, const OpArg& given) {
  const Argument& argument = form_->arguments[place];
  std::int64_t& slot = slots_[argument.slot];
  if (given.kind == Given::kAbsent) {
    if (argument.kind == Kind::kKey) return;
    if (!argument.fallback) fail_kind(argument, given);
    slot = *argument.fallback;
  } else if (argument.kind == Kind::kKey && given.kind != Given::kTensor) {
    const Param& param = form_->declaration->params[argument.slot];
    try {
      slot = param.encode(to_value(param, given));
    } catch (const Error& error) {
      fail(error.what());
    }
  } else if (argument.kind == Kind::kFloat && given.kind == Given::kInteger) {
    slot = std::bit_cast<std::int64_t>(static_cast<double>(given.number));
  } else {
    const Given wanted = argument.kind == Kind::kInt     ? Given::kInteger
                         : argument.kind == Kind::kFloat ? Given::kFloat
                                                         : Given::kBool;
    if (given.kind != wanted) fail_kind(argument, given);
    slot = given.number;
  }
  set_by_[argument.slot] = static_cast<std::uint8_t>(place + 1);
}

void Frame::take_tensor(std::size_t place, const OpArg& given) {
  const Argument& argument = form_->arguments[place];
  const Pattern& pattern = argument.pattern;
  std::int64_t* facts = &slots_[argument.slot];
  if (given.kind != Given::kTensor) {
    if (given.kind != Given::kAbsent || !pattern.is_optional) fail_kind(argument, given);
    std::fill_n(facts, kTensorFacts, 0);
    for (const Term& dim : pattern.dims) {
      if (dim.binds && set_by_[*dim.binds] == 0) slots_[*dim.binds] = 0;
    }
    return;
  }

  const Tensor& tensor = *given.tensor;
  if (tensor.device == kHostDevice && pattern.may_be_pinned) {
    Tensor anywhere = tensor;  // Only the kernel's context can tell whether it is pinned.
    anywhere.device = kCurrentDevice;
    Matcher(form_->name.c_str())(argument.name.c_str(), anywhere);
  } else {
    match_(argument.name.c_str(), tensor);
  }
  facts[kPresent] = 1;
  facts[kData] = std::bit_cast<std::int64_t>(tensor.data);
  facts[kDevice] = tensor.device;
  facts[kDType] = Value(tensor.dtype).number;
  facts[kItemSize] = size_of(tensor.dtype);
  read_shape(argument, tensor);
  bind(place, pattern.dtype, kDType, tensor);
  for (std::size_t dim = 0; dim < pattern.dims.size(); ++dim) bind(place, pattern.dims[dim], kSize + dim, tensor);
  check_strides(argument, tensor);
  if (pattern.is_written && pattern.free_strides != 0)
    Match(form_->name.c_str(), argument.name.c_str(), tensor).writable();
}

void Frame::read_shape(const Argument& argument, const Tensor& tensor) {
  const Pattern& pattern = argument.pattern;
  const std::size_t rank = pattern.dims.size();
  bool fits = pattern.has_leading ? tensor.rank + 1 >= rank : tensor.rank == rank;
  std::int64_t* facts = &slots_[argument.slot];
  facts[kNumel] = 1;
  for (std::size_t dim = 0; dim < tensor.rank; ++dim) {
    fits = fits && tensor.shape[dim] >= 0 && !__builtin_mul_overflow(facts[kNumel], tensor.shape[dim], &facts[kNumel]);
  }
  if (!fits) fail(text("{} has shape {}, expected {}", argument.name, list(tensor.shape, tensor.rank), pattern.shape));

  const std::size_t first = pattern.has_leading ? 1 : 0;
  for (std::size_t dim = first; dim < rank; ++dim) {
    facts[kSize + dim] = tensor.shape[dim + tensor.rank - rank];
    facts[kStride + dim] = tensor.strides[dim + tensor.rank - rank];
  }
  if (!pattern.has_leading) return;
  std::int64_t size = 1;
  std::int64_t stride = 0;
  for (std::size_t dim = tensor.rank + 1 - rank; dim-- > 0;) {
    if (size == 1) stride = tensor.strides[dim];
    std::int64_t span = 0;
    const bool follows = !__builtin_mul_overflow(size, stride, &span) && tensor.strides[dim] == span;
    if ((tensor.shape[dim] > 1 && !follows && facts[kNumel] != 0) ||
        __builtin_mul_overflow(size, tensor.shape[dim], &size)) {
      fail(layout(argument, tensor) + ", expected leading dimensions that can be viewed as one");
    }
  }
  facts[kSize] = size;
  facts[kStride] = stride;
}

/// A stride that is never stepped along is whatever its library left there, so the kernel is told the dense one.
void Frame::check_strides(const Argument& argument, const Tensor& tensor) {
  const Pattern& pattern = argument.pattern;
  std::int64_t* facts = &slots_[argument.slot];
  std::int64_t dense = 1;
  auto bits = static_cast<std::uint64_t>(facts[kData] | kMostAlignment);
  for (std::size_t dim = pattern.dims.size(); dim-- > 0;) {
    std::int64_t& stride = facts[kStride + dim];
    if (facts[kSize + dim] == 1 || facts[kNumel] == 0) {
      stride = dense;
    } else if (stride != dense && (pattern.free_strides >> dim & 1U) == 0) {
      fail(text("{}, expected a stride of {} in dimension {}", layout(argument, tensor), dense,
                own_dim(pattern, tensor, dim)));
    } else if (dim + 1 < pattern.dims.size()) {
      bits |= static_cast<std::uint64_t>(stride) * static_cast<std::uint64_t>(facts[kItemSize]);
    }
    if (__builtin_mul_overflow(stride, facts[kSize + dim], &dense)) fail(layout(argument, tensor) + ", which overflow");
  }
  facts[kAlignment] = facts[kNumel] != 0 ? static_cast<std::int64_t>(bits & -bits) : kMostAlignment;
  if (facts[kAlignment] < pattern.alignment) {
    fail(text("{}, and starts at {}; expected every row to be aligned to {} bytes", layout(argument, tensor),
              tensor.data, pattern.alignment));
  }
}

void Frame::bind(std::size_t place, const Term& term, std::size_t fact, const Tensor& tensor) {
  if (!term.binds) return;
  const Argument& argument = form_->arguments[place];
  const std::int64_t found = slots_[argument.slot + fact];
  if (set_by_[*term.binds] == 0) {
    set_by_[*term.binds] = static_cast<std::uint8_t>(place + 1);
    slots_[*term.binds] = found;
  } else if (slots_[*term.binds] != found) {
    fail_term(argument, term, fact, tensor);
  }
}

void Frame::settle_params() {
  const std::vector<Param>& params = form_->declaration->params;
  std::uint64_t open = 0;
  for (std::size_t index = 0; index < params.size(); ++index) {
    if (set_by_[index] != 0) continue;
    slots_[index] = params[index].default_value().value_or(0);
    if (!params[index].default_value()) open |= std::uint64_t{1} << index;
  }
  for (const auto& [index, value] : form_->values) open &= ~(std::uint64_t{1} << index);
  const auto for_each_open = [&](const auto& visit) {
    for (std::uint64_t rest = open; rest != 0; rest &= rest - 1)
      visit(static_cast<std::size_t>(std::countr_zero(rest)));
  };
  for_each_open([&](std::size_t index) {
    if (params[index].default_param().empty())
      fail(text("{} is missing; it is {}", params[index].name(), params[index].allowed()));
  });
  for (const auto& [index, value] : form_->values) {
    slots_[index] = params[index].kind() == ParamKind::kFloat ? Value(value.real(slots())).number : value(slots());
    if (params[index].kind() == ParamKind::kBoolean) slots_[index] = slots_[index] != 0 ? 1 : 0;
  }
  for_each_open([&](std::size_t index) {
    slots_[index] = slots_[param_index(*form_->declaration, params[index].default_param())];
  });
}

void Frame::check_terms(const Argument& argument, const OpArg& given) const {
  if (given.kind != Given::kTensor) return;
  const auto check = [&](const Term& term, std::size_t fact) {
    if (term.binds || term.allowed.empty()) return;
    const auto is_found = [&](const Expression& value) { return value(slots()) == slots_[argument.slot + fact]; };
    if (std::ranges::none_of(term.allowed, is_found)) fail_term(argument, term, fact, *given.tensor);
  };
  check(argument.pattern.dtype, kDType);
  for (std::size_t dim = 0; dim < argument.pattern.dims.size(); ++dim) check(argument.pattern.dims[dim], kSize + dim);
}

Tensor Frame::describe_output(const Argument& output, std::span<const OpArg> args) const {
  const Pattern& pattern = output.pattern;
  Tensor tensor{.dtype = static_cast<DType>(pattern.dtype.allowed[0](slots())), .device = device()};
  if (find_dtype(tensor.dtype) == nullptr)
    fail(text("'{}' gives no dtype for {}", pattern.dtype.allowed[0].text(), output.name));
  if (pattern.has_leading) {
    const Tensor& like = *args[output.leading_like].tensor;
    tensor.rank = like.rank + 1 - form_->arguments[output.leading_like].pattern.dims.size();
    std::copy_n(like.shape.begin(), tensor.rank, tensor.shape.begin());
  }
  for (const Term& dim : std::span(pattern.dims).subspan(pattern.has_leading ? 1 : 0)) {
    if (tensor.rank == Tensor::kMaxRank) fail(text("{} would have more than {} dimensions", output.name, tensor.rank));
    tensor.shape[tensor.rank++] = dim.allowed[0](slots());
  }
  std::int64_t stride = 1;
  for (std::size_t dim = tensor.rank; dim-- > 0;) {
    tensor.strides[dim] = stride;
    if (tensor.shape[dim] < 0 || __builtin_mul_overflow(stride, tensor.shape[dim], &stride)) {
      fail(text("{} would have shape {}", output.name, list(tensor.shape, tensor.rank)));
    }
  }
  return tensor;
}

Tensor Frame::tensor(const Argument& argument) const {
  const std::int64_t* facts = &slots_[argument.slot];
  Tensor tensor{.data = std::bit_cast<void*>(facts[kData]),
                .dtype = static_cast<DType>(facts[kDType]),
                .device = static_cast<int>(facts[kDevice]),
                .rank = argument.pattern.dims.size()};
  std::copy_n(facts + kSize, tensor.rank, tensor.shape.begin());
  std::copy_n(facts + kStride, tensor.rank, tensor.strides.begin());
  return tensor;
}

void Frame::fail_term(const Argument& argument, const Term& term, std::size_t fact, const Tensor& tensor) const {
  const std::size_t setter = term.binds ? set_by_[*term.binds] : 0;
  const std::string match = setter != 0 ? " to match " + form_->arguments[setter - 1].name : "";
  if (fact == kDType) {
    const auto name = [&](const Expression& dtype) { return name_of(static_cast<DType>(dtype(slots()))); };
    fail(text("{} has dtype {}, expected {}{}", argument.name, name_of(tensor.dtype), join(term.allowed, name, " or "),
              match));
  }
  const Expression& size = term.allowed[0];
  const std::string value = std::to_string(size(slots()));
  fail(text("{} has shape {}, expected {}{}{}", argument.name, list(tensor.shape, tensor.rank), argument.pattern.shape,
            size.text() != value ? text(" with {} = {}", size.text(), value) : "", match));
}

void Frame::fail_kind(const Argument& argument, const OpArg& given) const {
  constexpr std::array kGiven{"missing", "a tensor", "an int", "a float", "a bool", "a word"};
  constexpr std::array kWanted{"a tensor", "an int", "a float", "a bool", "a value of that parameter"};
  fail(text("{} is {}, expected {}", argument.name, kGiven.at(static_cast<std::size_t>(given.kind)),
            kWanted.at(static_cast<std::size_t>(argument.kind))));
}

void Frame::fail_condition(const Expression& condition) const {
  std::vector<std::string> facts;
  for (const Expression::Node& node : condition.nodes()) {
    if (node.op != Expression::Operator::kSlot) continue;
    const auto slot = static_cast<std::size_t>(node.value);
    std::string value = node.is_real ? text("{}", std::bit_cast<double>(slots_[slot])) : std::to_string(slots_[slot]);
    if (slot < kFirstVariable) value = form_->declaration->params[slot].format(slots_[slot]);
    if (form_->slot_names[slot].ends_with(".dtype")) value = name_of(static_cast<DType>(slots_[slot]));
    std::string fact = text("{} is {}", form_->slot_names[slot], value);
    if (std::ranges::find(facts, fact) == facts.end()) facts.push_back(std::move(fact));
  }
  fail(text("needs {}{}{}", condition.text(), facts.empty() ? "" : ", but ", join(facts, std::identity(), " and ")));
}

}  // namespace kjit::typed
