#include <array>
#include <memory_resource>

#include "bindings/convert.hpp"
#include "capi/boundary.hpp"
#include "kjit/ops/registry.hpp"

using namespace kjit;
using namespace kjit::bindings;
using namespace kjit::capi;

namespace {

static_assert(static_cast<int>(ArgKind::kStruct) == KJIT_ARG_STRUCT && kCurrentDevice == KJIT_CURRENT_DEVICE);

template <class T = std::string>
std::vector<T> to_vector(const char* const* strings) {
  const auto list = to_list(strings);
  return {list.begin(), list.end()};
}

Param read_param(const kjit_param& given) {
  ParamDescription param{.name = to_string(given.name), .kind = given.kind, .one_of = to_vector(given.one_of)};
  if (given.default_value != nullptr) param.default_value = given.default_value;
  if (given.multiple_of != 0) param.multiple_of = given.multiple_of;
  if (given.least != 0 || given.most != 0) param.range = {given.least, given.most};
  param.tunable = to_vector(given.tunable);
  return to_param(param);
}

Declaration read_declaration(const kjit_declaration& given) {
  Declaration declaration{.name = to_string(given.name),
                          .file = to_string(given.file),
                          .source = to_string(given.source),
                          .entries = to_vector(given.entries),
                          .defines = to_vector(given.defines),
                          .include_dirs = to_vector<std::filesystem::path>(given.include_dirs),
                          .options = to_vector(given.options),
                          .min_target = {given.min_arch},
                          .arch_specific = given.arch_specific != 0,
                          .family_specific = given.family_specific != 0,
                          .dtypes = parse_dtype_spelling(given.dtypes != nullptr ? given.dtypes : "auto"),
                          .tuned_by = to_vector(given.tuned_by)};
  for (const char* rule : to_list(given.rules)) declaration.rules.push_back(Rule::declared(rule));
  for (const kjit_param* param : to_list(given.params)) {
    declaration.params.push_back(read_param(current_version(param, "a parameter")));
  }
  return declaration;
}

const kjit_template* wrap(const Template& kept) { return reinterpret_cast<const kjit_template*>(&kept); }

Dim3 to_dim3(std::span<const std::int64_t, 3> sizes) {
  return {sizes[0], sizes[1] != 0 ? sizes[1] : 1, sizes[2] != 0 ? sizes[2] : 1};
}

/// A launch's arguments. They stay on the stack unless there are dozens.
class Arguments {
 public:
  // NOLINTNEXTLINE(*-member-init): buffer_ is raw storage.
  Arguments(const Spec& spec, std::span<const kjit_arg> given) : tensors_(&memory_), args_(&memory_) {
    tensors_.reserve(given.size());  // An Arg points into its tensor, which must not move.
    args_.reserve(given.size());
    for (const kjit_arg& arg : given) {
      if (const char* problem = add(arg)) {
        reject(spec.text() + ": argument " + std::to_string(args_.size() + 1), problem);
      }
    }
  }

  std::span<const Arg> all() const { return args_; }

  /// A tensor in host memory is left for the kernel to refuse.
  int device() const {
    const auto first = std::ranges::find_if(tensors_, [](const Tensor& tensor) { return tensor.device >= 0; });
    return first != tensors_.end() ? first->device : kCurrentDevice;
  }

 private:
  const char* add(const kjit_arg& arg) {
    if (arg.value == nullptr) return "has a null value; it takes the address of what is passed";
    if (arg.kind < KJIT_ARG_POINTER || arg.kind > KJIT_ARG_TENSOR) return "has an unknown kind";
    if (arg.kind != KJIT_ARG_TENSOR) {
      args_.emplace_back(arg.value, ArgType{static_cast<ArgKind>(arg.kind), arg.size});
      return nullptr;
    }
    const char* problem = to_tensor(*static_cast<const kjit_tensor*>(arg.value), tensors_.emplace_back());
    if (problem == nullptr) args_.emplace_back(tensors_.back());
    return problem;
  }

  std::array<std::byte, 4096> buffer_;
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  std::pmr::vector<Tensor> tensors_;
  std::pmr::vector<Arg> args_;
};

}  // namespace

kjit_status kjit_add_template(kjit_runtime* runtime, const kjit_declaration* declaration, const kjit_template** added) {
  return guarded([&] {
    required(added, "added") = nullptr;
    *added = wrap(unwrap(runtime).add(read_declaration(current_version(declaration, "declaration"))));
  });
}

kjit_status kjit_builtin_template(const char* name, const kjit_template** found) {
  return guarded([&] {
    required(found, "found") = nullptr;
    *found = wrap(ops::builtin(to_string(name)));
  });
}

kjit_status kjit_spec_create(const kjit_template* of, const char* values, kjit_spec** spec) {
  return guarded([&] {
    required(spec, "spec") = nullptr;
    *spec = new kjit_spec{required(reinterpret_cast<const Template*>(of), "the template").parse(to_string(values))};
  });
}

void kjit_spec_destroy(kjit_spec* spec) { delete spec; }

kjit_status kjit_launch(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                        const kjit_arg* args, size_t arg_count, kjit_stream stream) {
  return guarded([&] {
    const kjit_launch_config given = current_version(config, "config");
    const Arguments arguments(unwrap(spec), array(args, arg_count, "args"));
    Launch launch{to_dim3(given.grid), to_dim3(given.block), to_dim3(given.cluster), given.shared_bytes, stream};
    if (launch.cluster.x == 0) launch.cluster.x = 1;
    unwrap(runtime).kernel(unwrap(spec), arguments.device()).entry(given.entry).launch_with(launch, arguments.all());
  });
}
