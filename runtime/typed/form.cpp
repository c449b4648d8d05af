// The side of a declaration that the kernel sees: its arguments, and the shape of its launch.

#include "typed/form.hpp"

#include "typed/names.hpp"

// NOLINTBEGIN(misc-no-recursion): structs nest, to at most kMostParts.

namespace kjit::typed {
namespace {

using Kind = Part::Kind;

/// The compiler reports three numbers for each, in one mangled name.
constexpr std::size_t kMostParts = 512;
constexpr std::size_t kLongestPath = 256;

class ArgsReader {
 public:
  ArgsReader(std::string_view args, const Names& names, Form& form)
      : tokens_(names.tokens("args", args)), names_(&names), form_(&form) {}

  void read() {
    std::size_t place = 0;
    tokens_.list("", [&] { read_part({.path = std::to_string(place++)}); });
    for (Argument& argument : form_->arguments) settle(argument);
  }

 private:
  /// What follows from all the ways in which an argument is passed.
  void settle(Argument& argument) const {
    const std::size_t place = names_->place_of(argument);
    const auto is_passed_as = [&](Kind kind) {
      return std::ranges::any_of(form_->parts,
                                 [&](const Part& part) { return part.kind == kind && part.tensor == place; });
    };
    // A tensor map holds every stride, but a pointer beside it holds none.
    if (!is_passed_as(Kind::kTensor)) {
      if (is_passed_as(Kind::kTensorMap)) {
        argument.pattern.free_strides = ~0U;
      } else if (place >= form_->inputs) {
        tokens_.fail(text("the output {} is not passed to the kernel, so nothing would write it", argument.name));
      }
    }
    if (argument.pattern.is_contiguous) argument.pattern.free_strides = 0;
  }

  void read_part(Part part) {
    if (form_->parts.size() == kMostParts || part.path.size() > kLongestPath)
      tokens_.fail("too many or too deep fields");
    if (std::ranges::count(form_->parts, part.path, &Part::path) > 0) {
      tokens_.fail(text("the field {} is given twice", part.path.substr(part.path.find('.') + 1)));
    }
    if (tokens_.peek() == "{" && !is_at_param()) {
      part.kind = Kind::kStruct;
    } else if (tokens_.peek() == "[") {
      part.kind = Kind::kArray;
    } else if (tokens_.take("None")) {
      part.kind = Kind::kNull;
    } else if (tokens_.peek(1) == "(" && tokens_.take("tensor_map")) {
      read_tensor_map(part);
    } else if (tokens_.take("const_cast")) {
      tokens_.expect("(");
      read_tensor(part, Kind::kTensor);
      tokens_.expect(")");
      part.casts_const = true;
    } else if (tokens_.peek(1) != "." && names_->find_tensor(tokens_.peek()) != nullptr) {
      read_tensor(part, Kind::kTensor);
    } else {
      part.value = names_->expression(tokens_, Stage::kGrid);
      free_strides_in(part.value);
    }

    const bool has_members = part.kind == Kind::kStruct || part.kind == Kind::kArray;
    if (has_members || part.parent) {
      part.field = form_->fields.size();
      form_->fields.push_back(part.path);
    }
    form_->parts.push_back(std::move(part));
    if (has_members) read_members(form_->parts.size() - 1);
  }

  bool is_at_param() const {
    return tokens_.peek(2) == "}" && std::ranges::count(form_->declaration->params, tokens_.peek(1), &Param::name) > 0;
  }

  void read_members(std::size_t parent) {
    const bool is_struct = tokens_.next() == "{";
    tokens_.list(is_struct ? "}" : "]", [&] {
      Part& whole = form_->parts[parent];
      if (whole.zeroes_rest) tokens_.fail("... must come last");
      whole.zeroes_rest = tokens_.take("...");
      if (whole.zeroes_rest) return;
      const std::size_t index = whole.members++;
      read_part({.path = is_struct ? text("{}.{}", whole.path, field_name()) : text("{}[{}]", whole.path, index),
                 .parent = parent});
    });
  }

  /// Takes "name =". A name alone is its own value, and is left to be read as that.
  std::string_view field_name() {
    if (is_identifier(tokens_.peek()) && (tokens_.peek(1) == "," || tokens_.peek(1) == "}")) return tokens_.peek();
    const std::string_view name = tokens_.identifier("a field's name");
    tokens_.expect("=");
    return name;
  }

  const Argument* read_tensor(Part& part, Kind kind) {
    const Argument* tensor = names_->find_tensor(tokens_.peek());
    if (tensor == nullptr) tokens_.fail_expected("a tensor");
    tokens_.next();
    part.kind = kind;
    part.tensor = names_->place_of(*tensor);
    return tensor;
  }

  void read_tensor_map(Part& part) {
    constexpr std::array<std::string_view, 3> kOptions{"swizzle", "l2_promotion", "nan_fill"};
    tokens_.expect("(");
    const Argument* tensor = read_tensor(part, Kind::kTensorMap);
    tokens_.expect(",");
    if (tokens_.peek(1) == "=" && tokens_.take("box")) tokens_.next();
    part.box = read_sizes(*tensor);
    while (tokens_.take(",")) {
      const auto* option = std::ranges::find(kOptions, tokens_.peek());
      if (option == kOptions.end() && tokens_.peek() != "steps")
        tokens_.fail_expected("steps, swizzle, l2_promotion or nan_fill");
      tokens_.next();
      tokens_.expect("=");
      if (option == kOptions.end()) {
        part.steps = read_sizes(*tensor);
      } else {
        part.map_options[static_cast<std::size_t>(option - kOptions.begin())] = names_->integer(tokens_, Stage::kGrid);
      }
    }
    tokens_.expect(")");
  }

  std::vector<Expression> read_sizes(const Argument& tensor) {
    std::vector<Expression> sizes;
    tokens_.expect("[");
    tokens_.list("]", [&] { sizes.push_back(names_->integer(tokens_, Stage::kGrid)); });
    if (sizes.size() != tensor.pattern.dims.size()) {
      tokens_.fail(text("a tensor map needs one size for each dimension of {}{}", tensor.name, tensor.pattern.shape));
    }
    return sizes;
  }

  /// A stride that the kernel is told need not be the dense one.
  void free_strides_in(const Expression& value) {
    for (const Expression::Node& node : value.nodes()) {
      if (node.op != Expression::Operator::kSlot || node.value < kFirstTensorFact) continue;
      const std::size_t offset = static_cast<std::size_t>(node.value) - kFirstTensorFact;
      const std::size_t fact = offset % kTensorFacts;
      if (fact >= kStride) form_->arguments[offset / kTensorFacts].pattern.free_strides |= 1U << (fact - kStride);
    }
  }

  Tokens tokens_;
  const Names* names_;
  Form* form_;
};

std::vector<Expression> read_integers(const Names& names, std::string_view part, std::string_view source, Stage stage,
                                      std::size_t most) {
  Tokens tokens = names.tokens(part, source);
  std::vector<Expression> integers;
  tokens.list("", [&] { integers.push_back(names.integer(tokens, stage)); });
  if (integers.size() > most) tokens.fail(text("has {} values, expected at most {}", integers.size(), most));
  return integers;
}

Expression read_integer(const Names& names, std::string_view part, std::string_view source, Stage stage) {
  const std::vector<Expression> integers = read_integers(names, part, source, stage, 1);
  return integers.empty() ? Expression() : integers.front();
}

}  // namespace

Form read_form(const Declaration& kernel, const OpDeclaration& declared) {
  Form form;
  form.name = declared.name.empty() ? kernel.name : declared.name;
  form.declaration = &kernel;
  form.cooperative = declared.cooperative;
  if (!is_identifier(form.name))
    fail(ErrorKind::kInvalidArgument, "op name '{}' is not an identifier", excerpt(form.name));

  Names names(form);
  read_signature(declared, names, form);
  for (const std::string& size : kernel.tuned_by) {
    form.tuned_by.push_back(read_integer(names, "the template's tuned_by", size, Stage::kInputs));
  }
  form.require = read_integers(names, "require", declared.require, Stage::kOutputs, SIZE_MAX);
  form.entry = read_integer(names, "entry", declared.entry, Stage::kOutputs);
  form.block = read_integers(names, "block", declared.block, Stage::kKernel, 3);
  form.cluster = read_integers(names, "cluster", declared.cluster, Stage::kKernel, 3);
  form.shared_bytes = read_integer(names, "shared_bytes", declared.shared_bytes, Stage::kKernel);
  form.grid = read_integers(names, "grid", declared.grid, Stage::kGrid, 3);
  if (form.grid.empty() || form.block.empty())
    fail(ErrorKind::kInvalidArgument, "{}: give a grid and a block", form.name);
  ArgsReader(declared.args, names, form).read();
  return form;
}

}  // namespace kjit::typed

// NOLINTEND(misc-no-recursion)
