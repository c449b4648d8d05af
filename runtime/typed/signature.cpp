// The side of a declaration that the caller sees: the op's arguments, and how they give the template's parameters.

#include <bit>
#include <bitset>

#include "spec/placeholders.hpp"
#include "typed/names.hpp"

namespace kjit::typed {
namespace {

using Kind = Argument::Kind;
using Operator = Expression::Operator;

/// The parameter, size or scalar that is the whole of an expression.
std::optional<std::size_t> variable_of(const Expression& expression) {
  const Expression::Node& root = expression.nodes().back();
  const auto slot = static_cast<std::size_t>(root.value);
  return root.op == Operator::kSlot && slot < kFirstGpuFact ? std::optional(slot) : std::nullopt;
}

class SignatureReader {
 public:
  SignatureReader(std::string_view signature, Names& names, Form& form)
      : tokens_(names.tokens("signature", signature)), names_(&names), form_(&form) {}

  void read() {
    form_->inputs = kMaxArguments;
    const bool has_outputs = tokens_.rest().find("->") != std::string_view::npos;
    tokens_.list(has_outputs ? "->" : "", [this] { add(input()); });
    form_->inputs = form_->arguments.size();
    tokens_.list("", [this] { add(output()); });
    const auto is_needed = [](const Argument& a) { return a.kind == Kind::kTensor && !a.pattern.is_optional; };
    if (std::ranges::none_of(form_->arguments, is_needed)) tokens_.fail("an op needs a tensor that is not optional");
  }

 private:
  void add(Argument argument) {
    if (form_->arguments.size() == kMaxArguments) tokens_.fail(text("more than {} arguments", kMaxArguments));
    form_->arguments.push_back(std::move(argument));
  }

  Argument input() {
    if (tokens_.take("{")) return key();
    const std::string name(tokens_.identifier("an argument's name, or a {parameter},"));
    tokens_.expect(":");
    if (tokens_.peek(1) != "[" && tokens_.peek(1) != "|") {
      if (tokens_.take("int")) return scalar(name, Kind::kInt);
      if (tokens_.take("float")) return scalar(name, Kind::kFloat);
      if (tokens_.take("bool")) return scalar(name, Kind::kBool);
    }
    return tensor(name, true);
  }

  Argument key() {
    const std::string name(tokens_.identifier("a parameter's name"));
    tokens_.expect("}");
    const std::size_t index = param_index(*form_->declaration, name);
    names_->refuse_tunable(tokens_, index);
    if (names_->find_argument(name) != nullptr) tokens_.fail(text("{{{}}} is an argument twice", name));
    return {.name = name, .kind = Kind::kKey, .slot = index};
  }

  Argument scalar(const std::string& name, Kind kind) {
    Argument argument{.name = name, .kind = kind, .slot = names_->add_variable(tokens_, name)};
    if (!tokens_.take("=")) return argument;
    const Expression value(tokens_, *form_->declaration);
    const bool is_constant = std::ranges::count(value.nodes(), Operator::kSlot, &Expression::Node::op) == 0;
    if (!is_constant || (value.is_real() && kind != Kind::kFloat) ||
        (kind == Kind::kBool && value(nullptr) >> 1 != 0)) {
      tokens_.fail(text("the default of {}, '{}', is not a constant of its type", name, value.text()));
    }
    argument.fallback = kind == Kind::kFloat ? std::bit_cast<std::int64_t>(value.real(nullptr)) : value(nullptr);
    return argument;
  }

  Argument output() {
    const std::string name(tokens_.identifier("an output's name"));
    tokens_.expect(":");
    Argument argument = tensor(name, false);
    Pattern& pattern = argument.pattern;
    pattern.is_written = true;
    const auto is_open = [](const Term& term) { return term.allowed.size() != 1; };
    if (pattern.is_optional || is_open(pattern.dtype) || std::ranges::any_of(pattern.dims, is_open)) {
      tokens_.fail(text("the output {} needs one dtype and every size, and can't be optional", name));
    }
    if (!pattern.has_leading) return argument;
    const auto gives_leading = [&](const Argument& input) {
      return input.pattern.has_leading && !input.pattern.is_optional && input.pattern.dims[0].binds &&
             input.pattern.dims[0].binds == variable_of(pattern.dims[0].allowed[0]);
    };
    const auto like = std::ranges::find_if(form_->arguments, gives_leading);
    if (like == form_->arguments.end()) tokens_.fail(text("{} needs an input with the same leading dimensions", name));
    argument.leading_like = names_->place_of(*like);
    return argument;
  }

  Argument tensor(const std::string& name, bool is_input) {
    Argument argument{.name = name, .slot = kFirstTensorFact + form_->arguments.size() * kTensorFacts};
    Pattern& pattern = argument.pattern;
    if (!tokens_.take("*")) pattern.dtype = dtype(is_input);
    const std::string_view start = tokens_.rest();
    tokens_.expect("[");
    tokens_.list("]", [&] {
      pattern.dims.push_back(tokens_.take("*") ? Term() : size(is_input));
      if (pattern.dims.size() == 1) pattern.has_leading = tokens_.take("...");
    });
    pattern.shape = tokens_.since(start);
    if (pattern.dims.size() > Tensor::kMaxRank)
      tokens_.fail(text("{} has more than {} dimensions", name, Tensor::kMaxRank));
    names_->check_unused(tokens_, name);
    while (is_identifier(tokens_.peek())) modifier(pattern);
    return argument;
  }

  Term dtype(bool is_input) {
    if (tokens_.peek(1) != "[" && tokens_.peek(1) != "|" && tokens_.peek(1) != "." && is_identifier(tokens_.peek())) {
      tokens_.fail_expected("int, float, bool or a tensor such as fp32[rows]");
    }
    Term term;
    while (term.allowed.empty() || tokens_.take("|")) {
      const Expression& allowed = term.allowed.emplace_back(names_->integer(tokens_, Stage::kInputs));
      const auto slot = variable_of(allowed);
      const bool is_number = is_digit(allowed.text().front());
      if (is_number || (slot && !is_param(*slot, ParamKind::kDType)))
        tokens_.fail(text("'{}' is not a dtype", allowed.text()));
    }
    if (is_input && term.allowed.size() == 1) term.binds = variable_of(term.allowed[0]);
    return term;
  }

  Term size(bool is_input) {
    const std::string_view name = tokens_.peek();
    const std::string_view after = tokens_.peek(1);
    const bool is_bare = is_identifier(name) && (after == "," || after == "]" || after == "...");
    if (is_input && is_bare && !names_->find_variable(name)) names_->add_variable(tokens_, name);
    Term term{.allowed = {names_->integer(tokens_, Stage::kInputs)}, .binds = {}};
    const auto slot = variable_of(term.allowed[0]);
    if (slot && *slot < kFirstVariable && !is_param(*slot, ParamKind::kInteger)) {
      tokens_.fail(text("'{}' is not an integer, and so can't be a size", term.allowed[0].text()));
    }
    if (is_input) term.binds = slot;
    return term;
  }

  void modifier(Pattern& pattern) {
    if (tokens_.take("mut")) {
      pattern.is_written = true;
    } else if (tokens_.take("optional")) {
      pattern.is_optional = true;
    } else if (tokens_.take("pinned")) {
      pattern.may_be_pinned = true;
    } else if (tokens_.take("contiguous")) {
      pattern.is_contiguous = true;
    } else if (tokens_.take("strided")) {
      pattern.free_strides = ~0U;
    } else if (tokens_.take("align")) {
      tokens_.expect("(");
      pattern.alignment = parse_integer(tokens_.peek()).value_or(0);
      if (!std::has_single_bit(static_cast<std::uint64_t>(pattern.alignment)) || pattern.alignment > kMostAlignment) {
        tokens_.fail_expected(text("a power of two up to {}", kMostAlignment));
      }
      tokens_.next();
      tokens_.expect(")");
    } else {
      tokens_.fail_expected("mut, optional, pinned, contiguous, strided or align(n)");
    }
  }

  bool is_param(std::size_t slot, ParamKind kind) const {
    return slot < kFirstVariable && form_->declaration->params[slot].kind() == kind;
  }

  Tokens tokens_;
  Names* names_;
  Form* form_;
};

using ParamSet = std::bitset<kFirstGpuFact>;

void for_each_term(Argument& argument, const auto& visit) {
  visit(argument.pattern.dtype);
  for (Term& dim : argument.pattern.dims) visit(dim);
}

/// The slots that the arguments may set, or with `surely` those that they set in every call.
ParamSet given_by_arguments(Form& form, bool surely) {
  ParamSet given;
  for (Argument& argument : form.arguments) {
    if (argument.kind == Kind::kKey && !surely) given.set(argument.slot);
    for_each_term(argument, [&](const Term& term) {
      if (term.binds && !(surely && argument.pattern.is_optional)) given.set(*term.binds);
    });
  }
  return given;
}

/// A choice is given by its quoted word. Anything else is an expression.
Expression read_value(Tokens& tokens, const Names& names, const Param& param) {
  std::string_view word = tokens.peek();
  if (param.kind() == ParamKind::kChoice && word.size() > 2 && word.starts_with('\'') && word.ends_with('\'')) {
    word = tokens.next().substr(1, word.size() - 2);
    try {
      return Expression(param.parse(word));
    } catch (const Error& error) {
      tokens.fail(error.what());
    }
  }
  return param.kind() == ParamKind::kFloat ? names.expression(tokens, Stage::kInputs)
                                           : names.integer(tokens, Stage::kInputs);
}

void read_values(std::string_view values, const Names& names, Form& form) {
  const std::vector<Param>& params = form.declaration->params;
  Tokens tokens = names.tokens("values", values);
  ParamSet pending;
  tokens.list("", [&] {
    const std::string_view name = tokens.identifier("a parameter's name");
    const std::size_t index = param_index(*form.declaration, name);
    names.refuse_tunable(tokens, index);
    if (pending[index] || names.find_argument(name) != nullptr) tokens.fail(text("{} is given twice", name));
    pending.set(index);
    tokens.expect("=");
    form.values.push_back({index, read_value(tokens, names, params[index])});
  });
  // A tensor no longer sets such a parameter, and must match it.
  for (Argument& argument : form.arguments) {
    for_each_term(argument, [&](Term& term) {
      if (term.binds && pending[*term.binds]) term.binds.reset();
    });
  }

  const ParamSet maybe = given_by_arguments(form, false);
  const ParamSet surely = given_by_arguments(form, true);
  for (std::size_t index = 0; const Param& param : params) {
    if (!pending[index] && !maybe[index] && !param.default_value() && param.default_param().empty()) {
      fail(ErrorKind::kInvalidArgument,
           "{}: nothing gives {{{}}}; name it in the signature or in values, or give it a default", form.name,
           param.name());
    }
    // What defaults to another parameter is settled last.
    if (!param.default_param().empty() && !surely[index]) pending.set(index);
    ++index;
  }
  for (const Assignment& assignment : form.values) {
    for (const Expression::Node& node : assignment.value.nodes()) {
      const auto slot = static_cast<std::size_t>(node.value);
      if (node.op != Operator::kSlot || slot >= kFirstVariable || !pending[slot]) continue;
      tokens.fail(text("'{}' reads {} before that has a value", assignment.value.text(), form.slot_names[slot]));
    }
    pending.reset(assignment.param);
  }
}

}  // namespace

void read_signature(const OpDeclaration& declared, Names& names, Form& form) {
  for (std::size_t index = 0; const Param& param : form.declaration->params) {
    form.slot_names[index++] = "{" + param.name() + "}";
  }
  SignatureReader(declared.signature, names, form).read();
  read_values(declared.values, names, form);
}

}  // namespace kjit::typed
