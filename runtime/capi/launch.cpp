#include <array>
#include <memory_resource>

#include "bindings/convert.hpp"
#include "capi/boundary.hpp"
#include "kjit/tensor_map.hpp"

using namespace kjit;
using namespace kjit::bindings;
using namespace kjit::capi;

namespace {

static_assert(static_cast<int>(ArgKind::kStruct) == KJIT_ARG_STRUCT && kCurrentDevice == KJIT_CURRENT_DEVICE);
static_assert(sizeof(TensorMap) == KJIT_TENSOR_MAP_SIZE);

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

Launch to_launch(const kjit_launch_config& given, kjit_stream stream) {
  Launch launch{to_dim3(given.grid), to_dim3(given.block), to_dim3(given.cluster), given.shared_bytes, stream};
  if (launch.cluster.x == 0) launch.cluster.x = 1;
  if (given.cooperative != 0) launch.cooperative = given.cooperative > 0;
  return launch;
}

Variable find_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, const char* name) {
  return unwrap(runtime).kernel(unwrap(spec), device).variable(&required(name, "name"));
}

}  // namespace

kjit_status kjit_launch(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                        const kjit_arg* args, size_t arg_count, kjit_stream stream) {
  return guarded([&] {
    const kjit_launch_config given = current_version(config, "config");
    const Arguments arguments(unwrap(spec), array(args, arg_count, "args"));
    const Kernel kernel = unwrap(runtime).kernel(unwrap(spec), arguments.device()).entry(given.entry);
    kernel.launch_with(to_launch(given, stream), arguments.all());
  });
}

kjit_status kjit_occupancy(kjit_runtime* runtime, const kjit_spec* spec, const kjit_launch_config* config,
                           int32_t device, kjit_stream stream, int32_t* blocks_per_multiprocessor,
                           int32_t* resident_blocks) {
  return guarded([&] {
    const kjit_launch_config given = current_version(config, "config");
    const Kernel kernel = unwrap(runtime).kernel(unwrap(spec), device).entry(given.entry);
    const Launch launch = to_launch(given, stream);
    if (blocks_per_multiprocessor != nullptr) *blocks_per_multiprocessor = kernel.blocks_per_multiprocessor(launch);
    if (resident_blocks != nullptr) *resident_blocks = kernel.resident_blocks(launch);
  });
}

kjit_status kjit_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, const char* name,
                          void** address, size_t* size) {
  return guarded([&] {
    const Variable variable = find_variable(runtime, spec, device, name);
    if (address != nullptr) *address = variable.address();
    if (size != nullptr) *size = variable.size();
  });
}

kjit_status kjit_write_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, const char* name,
                                size_t offset, const void* from, size_t bytes, kjit_stream stream) {
  return guarded([&] { find_variable(runtime, spec, device, name).write(from, bytes, stream, offset); });
}

kjit_status kjit_read_variable(kjit_runtime* runtime, const kjit_spec* spec, int32_t device, const char* name,
                               size_t offset, void* to, size_t bytes, kjit_stream stream) {
  return guarded([&] { find_variable(runtime, spec, device, name).read(to, bytes, stream, offset); });
}

kjit_status kjit_tensor_map(kjit_runtime* runtime, const kjit_tensor* tensor, const kjit_tensor_map_options* options,
                            void* map) {
  return guarded([&] {
    const kjit_tensor_map_options given = current_version(options, "options");
    Tensor view;
    if (const char* problem = to_tensor(required(tensor, "tensor"), view)) reject("tensor", problem);
    char& destination = required(static_cast<char*>(map), "map");
    const TensorMap encoded = unwrap(runtime).tensor_map(
        view,
        {std::to_array(given.box), std::to_array(given.steps), given.swizzle, given.l2_promotion, given.nan_fill != 0});
    std::memcpy(&destination, &encoded, sizeof(encoded));
  });
}
