#include "typed/packing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "kjit/tensor_map.hpp"
#include "spec/signature.hpp"
#include "typed/stack_vector.hpp"

namespace kjit::typed {
namespace {

using Kind = Part::Kind;

/// The limits of a launch's parameters, in CUDA and in a Module.
constexpr std::size_t kMostBytes = 32764;
constexpr std::size_t kMostKernelArguments = 128;

bool is_half(const ArgType& type) {
  return type.kind == ArgKind::kStruct && (type.element == fp16 || type.element == bf16);
}

bool is_integer(const ArgType& type) {
  const bool by_kind = type.kind == ArgKind::kSigned || type.kind == ArgKind::kUnsigned || type.kind == ArgKind::kBool;
  return by_kind && type.size <= sizeof(std::int64_t);
}

bool fits(std::int64_t value, const ArgType& type) {
  const unsigned bits = type.kind == ArgKind::kBool ? 1 : type.size * 8;
  if (type.kind == ArgKind::kSigned) return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
  return value >= 0 && (bits == 64 || value >> bits == 0);
}

/// Rounds to the nearest fp16 or bf16, with ties to even. Empty for a finite value that would round to infinity.
std::optional<std::uint16_t> to_half(double value, DType dtype) {
  const int mantissa_bits = dtype == fp16 ? 10 : 7;
  const int least_exponent = dtype == fp16 ? -14 : -126;
  const int infinity = 0x7FFF >> mantissa_bits << mantissa_bits;
  int bits = std::isnan(value) ? 0x7FFF : infinity;
  if (std::isfinite(value)) {
    const int exponent = value != 0 ? std::max(std::ilogb(value), least_exponent) : least_exponent;
    const double steps = std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent));
    bits = ((exponent - least_exponent) << mantissa_bits) + static_cast<int>(steps);
    if (bits >= infinity) return std::nullopt;
  }
  return static_cast<std::uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

std::string type_name(const ArgType& type) {
  return is_half(type) ? text("a {}", name_of(*type.element)) : describe(type);
}

template <class T>
void store(std::byte* to, const T& value) {
  std::memcpy(to, static_cast<const void*>(&value), sizeof(value));
}

TensorMap encode_map(Runtime& runtime, const Part& part, const Tensor& tensor, const std::int64_t* slots) {
  const auto option = [&](std::size_t index) {
    return static_cast<int>(std::clamp<std::int64_t>(part.map_options[index](slots), INT32_MIN, INT32_MAX));
  };
  TensorMapOptions options{.swizzle = option(0), .l2_promotion = option(1), .nan_fill = option(2) != 0};
  std::ranges::transform(part.box, options.box.begin(), [&](const Expression& size) { return size(slots); });
  std::ranges::transform(part.steps, options.steps.begin(), [&](const Expression& step) { return step(slots); });
  return runtime.tensor_map(tensor, options);
}

}  // namespace

Packing::Packing(const Form& form, const Kernel& kernel) : form_(&form) {
  const std::span<const ArgType> signature = kernel.signature();
  const auto given = std::ranges::count_if(form.parts, [](const Part& part) { return !part.parent; });
  if (given != std::ssize(signature) || signature.size() > kMostKernelArguments) {
    kjit::fail(ErrorKind::kInvalidArgument, "{}: args gives {} arguments, but the kernel takes {}{}{}", form.name,
               given, signature.size(), signature.empty() ? "" : ": ", join(signature, type_name, " and "));
  }

  const std::span<const std::uint32_t> codes = layout_of(kernel);
  const std::vector<FieldLayout> fields = decode_fields(codes, form.fields.size());
  std::vector<Place> places;
  std::size_t bytes = 0;
  for (const Part& part : form.parts) {
    const FieldLayout field = part.field ? fields[*part.field] : FieldLayout();
    if (part.parent) {
      places.push_back({&part, field.type, places[*part.parent].offset + field.offset, field.is_read_only});
    } else {
      const std::size_t index = arguments_.size();
      arguments_.push_back(places.emplace_back(Place{&part, signature[index], bytes, points_to_const(codes[index])}));
      bytes += arguments_.back().type.size;
      if (bytes > kMostBytes) fail(part, text("goes past the {} bytes that a launch can pass", kMostBytes));
    }
    const Place& place = places.back();
    if (place.type.size == 0) fail(part, "is not in the kernel's struct, or is private or a bit-field");
    if (field.is_array != (part.kind == Kind::kArray)) {
      fail(part, field.is_array ? "is an array; give its elements as [a, b]"
                                : text("is {}, not an array", type_name(place.type)));
    }
    check_fit(place);
    if (part.kind != Kind::kStruct && part.kind != Kind::kArray) {
      leaves_.push_back(place);
      continue;
    }
    zeroed_bytes_ = bytes;
    if (field.is_array && part.members > field.members) {
      fail(part, text("has {} elements, but args gives {}", field.members, part.members));
    }
    if (part.members < field.members && !part.zeroes_rest) {
      fail(part, text("has {} {}, but args gives {}; give the rest, or end the list with ... to zero them",
                      field.members, field.is_array ? "elements" : "fields", part.members));
    }
  }
  check_apart();
  check_written();
}

void Packing::check_fit(const Place& place) const {
  const Part* part = place.part;
  const ArgType& type = place.type;
  const auto need = [&](bool holds, const std::string& given) {
    if (!holds) fail(*place.part, text("is {}, but args gives {}", type_name(place.type), given));
  };
  switch (part->kind) {
    case Kind::kTensor:
      return need(type.kind == ArgKind::kPointer, "the tensor " + form_->arguments[part->tensor].name);
    case Kind::kNull:
      return need(type.kind == ArgKind::kPointer, "None");
    case Kind::kTensorMap:
      return need(type.kind == ArgKind::kStruct && type.size == sizeof(TensorMap), "a tensor map");
    case Kind::kValue:
      return need(type.kind == ArgKind::kFloat || is_half(type) || (is_integer(type) && !part->value.is_real()),
                  text("the {} '{}'", part->value.is_real() ? "float" : "integer", part->value.text()));
    case Kind::kStruct:
    case Kind::kArray:
      return need(type.kind == ArgKind::kStruct, "a struct");
  }
}

/// The members of a union overlap.
void Packing::check_apart() const {
  std::vector<Place> sorted = leaves_;
  std::ranges::stable_sort(sorted, {}, &Place::offset);
  const auto overlaps = [](const Place& first, const Place& next) {
    return first.offset + first.type.size > next.offset;
  };
  if (const auto first = std::ranges::adjacent_find(sorted, overlaps); first != sorted.end()) {
    const std::string& other = first[1].part->path;
    fail(*first->part, "shares its bytes with " + other.substr(other.find('.') + 1));
  }
}

/// This is what catches an input and an output that have changed places.
void Packing::check_written() const {
  for (const Place& place : leaves_) {
    const std::size_t tensor = place.part->tensor;
    if (place.part->kind != Kind::kTensor || !form_->arguments[tensor].pattern.is_written) continue;
    const auto can_write = [&](const Place& other) {
      const bool is_tensor = other.part->kind == Kind::kTensor || other.part->kind == Kind::kTensorMap;
      return is_tensor && other.part->tensor == tensor && (!other.is_read_only || other.part->casts_const);
    };
    if (std::ranges::any_of(leaves_, can_write)) continue;
    fail(*place.part,
         text("points to const, but the op writes {0}; if the kernel does all the same, pass const_cast({0})",
              form_->arguments[tensor].name));
  }
}

void Packing::launch(Runtime& runtime, const Kernel& kernel, const Launch& config, const Frame& frame) const {
  std::array<std::byte, kMostBytes> bytes;  // NOLINT(*-member-init): the leaves cover all but the structs.
  if (zeroed_bytes_ != 0) std::memset(bytes.data(), 0, zeroed_bytes_);
  for (const Place& place : leaves_) {
    const Part& part = *place.part;
    std::byte* to = &bytes[place.offset];
    if (part.kind == Kind::kValue) {
      store_value(place, frame, to);
    } else if (part.kind != Kind::kTensorMap) {
      store(to, part.kind == Kind::kTensor ? address_of(place, kernel, frame) : nullptr);
    } else if (const Argument& argument = form_->arguments[part.tensor]; frame.slots()[argument.slot + kNumel] == 0) {
      store(to, TensorMap());  // No descriptor can be empty, and no kernel should read this one.
    } else {
      try {
        store(to, encode_map(runtime, part, frame.tensor(argument), frame.slots()));
      } catch (const Error& error) {
        kjit::fail(error.kind(), "{}: {}: {}", form_->name, argument.name, error.what());
      }
    }
  }
  StackVector<Arg, kMostKernelArguments> args;
  for (const Place& place : arguments_) args.emplace_back(&bytes[place.offset], place.type);
  kernel.launch_with(config, args.all());
}

void Packing::store_value(const Place& place, const Frame& frame, std::byte* to) const {
  const Expression& expression = place.part->value;
  const ArgType& type = place.type;
  const auto fail_range = [&](auto value) {
    const std::string shown = text("{}", value);
    fail(*place.part, text("is {}, which can't hold {}{}", type_name(type),
                           shown != expression.text() ? expression.text() + " = " : "", shown));
  };
  if (type.kind != ArgKind::kFloat && type.kind != ArgKind::kStruct) {
    const std::int64_t value = expression(frame.slots());
    if (!fits(value, type)) fail_range(value);
    // Both hosts and GPUs are little-endian, so a narrower integer is the start of this one.
    if (type.size == sizeof(std::int32_t)) return store(to, static_cast<std::int32_t>(value));
    if (type.size == sizeof(value)) return store(to, value);
    std::memcpy(to, &value, type.size);
    return;
  }
  const double value = expression.real(frame.slots());
  if (type.size == sizeof(double)) return store(to, value);
  if (type.size == sizeof(float)) {
    if (std::isfinite(value) && std::isinf(static_cast<float>(value))) fail_range(value);
    return store(to, static_cast<float>(value));
  }
  const std::optional<std::uint16_t> half = to_half(value, type.element.value_or(fp16));
  if (!half) fail_range(value);
  store(to, half.value_or(0));
}

void* Packing::address_of(const Place& place, const Kernel& kernel, const Frame& frame) const {
  const Argument& argument = form_->arguments[place.part->tensor];
  const std::int64_t* facts = frame.slots() + argument.slot;
  const auto dtype = static_cast<DType>(facts[kDType]);
  if (facts[kPresent] != 0 && place.type.element && place.type.element != dtype) {
    fail(*place.part, text("is {}, but {} has dtype {}", describe(place.type), argument.name, name_of(dtype)));
  }
  if (facts[kDevice] != kHostDevice) return std::bit_cast<void*>(facts[kData]);
  const std::optional<void*> address = kernel.address_of(frame.tensor(argument));
  if (!address) frame.fail(argument.name + " is on the host, but is not pinned");
  return *address;
}

void Packing::fail(const Part& part, const std::string& problem) const {
  const std::size_t dot = std::min(part.path.find_first_of(".["), part.path.size());
  const std::string argument =
      text("the kernel's argument {}", parse_integer(part.path.substr(0, dot)).value_or(0) + 1);
  kjit::fail(ErrorKind::kInvalidArgument, "{}: {} {}", form_->name,
             part.parent ? text("the field {} of {}", part.path.substr(dot + 1), argument) : argument, problem);
}

}  // namespace kjit::typed
