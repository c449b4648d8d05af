#include "capi/typed_op.hpp"

#include <bit>
#include <cstring>

#include "bindings/convert.hpp"
#include "capi/boundary.hpp"

namespace kjit::capi {
namespace {

template <class T>
T load(const kjit_arg& arg) {
  T value{};
  std::memcpy(&value, arg.value, std::min<std::size_t>(arg.size, sizeof(value)));
  return value;
}

/// Goes by `bindings::to_dtype`, so that there is one table.
kjit_dtype to_c_dtype(DType dtype) {
  if (dtype == fp4_e2m1x2) return {KJIT_FLOAT4_E2M1FN, 4, 2};
  kjit_dtype candidate{0, static_cast<std::uint8_t>(size_of(dtype) * 8), 1};
  while (bindings::exact_dtype(candidate, bindings::to_dtype(candidate).value_or(dtype)) != dtype) ++candidate.code;
  return candidate;
}

const TypedOp& unwrap(const kjit_op* handle) { return required(handle, "op").op; }

}  // namespace

OpArguments::OpArguments(const TypedOp& op, std::span<const kjit_arg> given) {
  const typed::Form& form = op.form();
  if (given.size() > form.arguments.size()) {
    reject(form.name + ":", text("takes {} arguments, not {}", form.arguments.size(), given.size()));
  }
  for (std::size_t place = 0; place < given.size(); ++place) {
    const typed::Argument& wanted = form.arguments[place];
    if (const char* problem = add(given[place], wanted)) reject(form.name + ": " + wanted.name, problem);
  }
}

const char* OpArguments::add(const kjit_arg& arg, const typed::Argument& wanted) {
  const bool has_size = std::has_single_bit(arg.size) && arg.size <= sizeof(std::int64_t);
  if (arg.value == nullptr) {
    args_.emplace_back();
  } else if (arg.kind == KJIT_ARG_TENSOR) {
    const auto& given = *static_cast<const kjit_tensor*>(arg.value);
    Tensor& tensor = tensors_.emplace_back();
    if (const char* problem = bindings::to_tensor(given, tensor)) return problem;
    tensor.dtype = bindings::exact_dtype(given.dtype, tensor.dtype);
    args_.emplace_back(tensor);
  } else if (arg.kind == KJIT_ARG_POINTER && wanted.kind == typed::Argument::Kind::kKey) {
    args_.emplace_back(static_cast<const char*>(arg.value));
  } else if (arg.kind == KJIT_ARG_FLOAT && (arg.size == sizeof(float) || arg.size == sizeof(double))) {
    args_.emplace_back(arg.size == sizeof(float) ? load<float>(arg) : load<double>(arg));
  } else if (arg.kind == KJIT_ARG_BOOL && has_size) {
    args_.emplace_back(load<std::uint64_t>(arg) != 0);
  } else if (arg.kind == KJIT_ARG_SIGNED && has_size) {
    const unsigned spare_bits = 64 - arg.size * 8;
    args_.emplace_back(load<std::int64_t>(arg) << spare_bits >> spare_bits);
  } else if (arg.kind == KJIT_ARG_UNSIGNED && has_size) {
    if (load<std::int64_t>(arg) < 0) return "does not fit a 64-bit integer";
    args_.emplace_back(load<std::int64_t>(arg));
  } else {
    return "has a kind or size that a typed op doesn't take";
  }
  return nullptr;
}

}  // namespace kjit::capi

using namespace kjit;
using namespace kjit::capi;

kjit_status kjit_op_create(kjit_runtime* runtime, const kjit_template* of, const kjit_op_declaration* declaration,
                           kjit_op** op) {
  return guarded([&] {
    required(op, "op") = nullptr;
    const kjit_op_declaration given = current_version(declaration, "declaration");
    OpDeclaration declared{to_string(given.name),         to_string(given.signature), to_string(given.args),
                           to_string(given.grid),         to_string(given.block),     to_string(given.cluster),
                           to_string(given.shared_bytes), to_string(given.entry),     to_string(given.values),
                           to_string(given.require)};
    if (given.cooperative != 0) declared.cooperative = given.cooperative > 0;
    *op = new kjit_op{{unwrap(runtime), required(reinterpret_cast<const Template*>(of), "the template"), declared},
                      &runtime->runtime};
  });
}

void kjit_op_destroy(kjit_op* op) { delete op; }

kjit_status kjit_op_call(const kjit_op* op, const kjit_arg* args, size_t arg_count, kjit_stream stream) {
  return guarded([&] { unwrap(op).call(OpArguments(unwrap(op), array(args, arg_count, "args")).all(), stream); });
}

kjit_status kjit_op_output(const kjit_op* op, const kjit_arg* inputs, size_t input_count, size_t index,
                           kjit_dtype* dtype, int32_t* ndim, int64_t* shape) {
  return guarded([&] {
    const Tensor output = unwrap(op).output(OpArguments(unwrap(op), array(inputs, input_count, "inputs")).all(), index);
    required(dtype, "dtype") = to_c_dtype(output.dtype);
    required(ndim, "ndim") = static_cast<std::int32_t>(output.rank);
    std::copy_n(output.shape.begin(), output.rank, &required(shape, "shape"));
  });
}

kjit_status kjit_op_spec(const kjit_op* op, const kjit_arg* inputs, size_t input_count, kjit_spec** spec) {
  return guarded([&] {
    required(spec, "spec") = nullptr;
    *spec = new kjit_spec{unwrap(op).spec(OpArguments(unwrap(op), array(inputs, input_count, "inputs")).all())};
  });
}

kjit_status kjit_op_template(const kjit_op* op, const kjit_template** found) {
  return guarded(
      [&] { required(found, "found") = reinterpret_cast<const kjit_template*>(&unwrap(op).kernel_template()); });
}
