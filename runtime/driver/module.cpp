#include "driver/module.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>
#include <tuple>
#include <utility>

#include "driver/driver_launch.hpp"
#include "spec/signature.hpp"

namespace kjit {
namespace {

constexpr std::size_t kMaxArguments = 128;

/// Lets this thread load a module while any stream is being captured.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const DriverApi& api) : api_(&api) { api_->exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_->exchange_capture_mode(&mode_); }

 private:
  const DriverApi* api_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

bool is_integer(ArgKind kind) { return kind == ArgKind::kSigned || kind == ArgKind::kUnsigned; }

[[gnu::always_inline]] inline bool type_fits(const ArgType& given, const ArgType& wanted) {
  if (given.size != wanted.size) return false;
  if (given.kind == wanted.kind) return !given.element || !wanted.element || given.element == wanted.element;
  // A CUdeviceptr is an unsigned integer.
  if (wanted.kind == ArgKind::kPointer) return given.kind == ArgKind::kUnsigned;
  return is_integer(given.kind) && is_integer(wanted.kind);
}

bool device_fits(int device, const Gpu& gpu) { return device == kCurrentDevice || device == gpu.ordinal; }

void* pointer_in(const Arg& arg) { return *static_cast<void* const*>(arg.value); }

/// The limit that a refused launch breaks, of which the driver says only "invalid argument". Empty if there is none.
std::string broken_limit(const DriverApi& api, CUfunction function, const Launch& config) {
  constexpr std::int64_t kMaxGridHeight = 65535;
  constexpr std::int64_t kMaxBlockDepth = 64;
  const auto limit = [&](CUfunction_attribute which) {
    int value = 0;
    return api.function_attribute(&value, which, function) == CUDA_SUCCESS ? value : INT32_MAX;
  };
  const auto& [grid, block, cluster] = std::tie(config.grid, config.block, config.cluster);
  if (std::min({block.x, block.y, block.z, cluster.x, cluster.y, cluster.z}) == 0)
    return "a block or a cluster can't be empty";
  if (const int most = limit(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK); block.x * block.y > most / block.z) {
    return text("a block of this kernel has at most {} threads", most);
  }
  if (block.z > kMaxBlockDepth) return text("a block's z is at most {}", kMaxBlockDepth);
  if (std::max(grid.y, grid.z) > kMaxGridHeight) return text("a grid's y and z are at most {}", kMaxGridHeight);
  if (const int most = limit(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
      std::cmp_greater(config.shared_bytes, most)) {
    return text("this kernel has room for at most {} bytes of dynamic shared memory", most);
  }
  const bool divides = grid.x % cluster.x == 0 && grid.y % cluster.y == 0 && grid.z % cluster.z == 0;
  return divides ? "" : "the grid must be a multiple of the cluster";
}

[[gnu::cold]] std::string explain(const DriverApi& api, CUresult result, CUfunction function, const Launch& config) {
  const std::string limit = broken_limit(api, function, config);
  return limit.empty() ? api.describe(result) : text("{}; the driver gave {}", limit, api.describe(result));
}

}  // namespace

Module::Module(Driver& driver, const Context& context, const Binary& binary, Options options)
    : api_(&driver.api()), more_(&driver.more()), binary_(&binary), context_(context), options_(std::move(options)) {
  const DriverApi& api = *api_;
  const ContextScope scope(api, context.handle);
  const RelaxedCapture relaxed(api);
  api.check(api.load_module(&handle_, binary.cubin.data()), "load " + name());
  try {
    for (const EntryPoint& entry : binary.entries) functions_.push_back(load_function(entry));
  } catch (...) {
    api.unload_module(handle_);  // Nobody has seen its functions.
    throw;
  }
}

Module::Function Module::load_function(const EntryPoint& entry) const {
  Function function;
  function.syncs_grid = !entry.signature.empty() && entry.signature.back() == EntryPoint::kSyncsGrid;
  function.codes = detailed_codes(entry.signature, entry.symbol);
  for (const std::uint32_t code : function.codes) {
    const ArgType type = decode_arg_type(code);
    if (type.size == 0) break;
    function.signature.push_back(type);
  }
  if (function.signature.size() > kMaxArguments) {
    fail(ErrorKind::kUnsupported, "{}: {} has more than {} parameters; pass a struct", name(), entry.symbol,
         kMaxArguments);
  }
  const std::string action = text("load {} of {}", entry.symbol, name());
  api_->check(api_->module_function(&function.handle, handle_, entry.symbol.c_str()), action);

  // These only raise limits. They belong to the function in its context, so setting them here leaves a launch no state
  // to keep, and no second module or device can miss out.
  int static_bytes = 0;
  api_->check(api_->function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.handle), action);
  api_->check(api_->set_function_attribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           gpu().max_shared_bytes - static_bytes),
              action);
  if (gpu().target.has_clusters()) {
    // Where the GPU has no such thing, `max_clusters` says 0 for the sizes that needed it.
    const CUresult result =
        api_->set_function_attribute(function.handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (result != CUDA_ERROR_INVALID_VALUE && result != CUDA_ERROR_NOT_SUPPORTED) api_->check(result, action);
  }
  return function;
}

[[gnu::hot]] void Module::launch(std::size_t entry, const Launch& config, std::span<const Arg> args) const {
  const Function& function = functions_[entry];
  if (args.size() != function.signature.size()) fail_arguments(entry, args);
  std::array<void*, kMaxArguments> values;  // NOLINT(*-member-init): only the first args.size() are read.
  for (std::size_t index = 0; index < args.size(); ++index) {
    const Arg& arg = args[index];
    if (!type_fits(arg.type, function.signature[index])) fail_arguments(entry, args);
    if (!device_fits(arg.device, gpu())) [[unlikely]]
      return launch_pinned(entry, config, args);
    values[index] = const_cast<void*>(arg.value);
  }

  const bool cluster = !is_one(config.cluster);
  if (!is_representable(config))
    fail_launch(ErrorKind::kInvalidArgument, config, "a size is negative or past 2^31 - 1");
  if (cluster && !gpu().target.has_clusters())
    fail_launch(ErrorKind::kUnsupported, config, "clusters need sm_90 or later");
  if (config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0) return;
  const bool cooperative = config.cooperative.value_or(function.syncs_grid);
  if (cooperative) [[unlikely]]
    check_cooperation(entry, config);

  const DriverLaunch launch(config, options_.pdl, cluster, cooperative);
  const ContextScope scope(*api_, context_.handle);
  const CUresult result = api_->launch(launch.get(), function.handle, values.data(), nullptr);
  if (result != CUDA_SUCCESS) fail_launch(ErrorKind::kDriver, config, explain(*api_, result, function.handle, config));
}

/// Launches with the GPU's addresses for those on the host.
void Module::launch_pinned(std::size_t entry, const Launch& config, std::span<const Arg> args) const {
  // NOLINTBEGIN(*-member-init): only what is written is read.
  std::array<void*, kMaxArguments> addresses;
  alignas(Arg) std::array<std::byte, kMaxArguments * sizeof(Arg)> buffer;
  // NOLINTEND(*-member-init)
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<Arg> mapped(args.begin(), args.end(), &memory);
  for (std::size_t index = 0; index < args.size(); ++index) {
    const Arg& arg = args[index];
    if (device_fits(arg.device, gpu())) continue;
    const auto address = arg.type.kind == ArgKind::kPointer ? address_of(pointer_in(arg), arg.device) : std::nullopt;
    if (!address) fail_arguments(entry, args);
    addresses[index] = *address;
    mapped[index] = {static_cast<const void*>(&addresses[index]), arg.type};
  }
  launch(entry, config, mapped);
}

std::optional<void*> Module::address_of(void* data, int device) const {
  if (device_fits(device, gpu())) return data;
  if (device != kHostDevice) return std::nullopt;
  if (data == nullptr) return data;  // An empty tensor has no memory to pin.
  const ContextScope scope(*api_, context_.handle);
  void* mapped = nullptr;
  const CUresult result = more_->pointer_attribute.get()(
      static_cast<void*>(&mapped), CU_POINTER_ATTRIBUTE_DEVICE_POINTER, std::bit_cast<CUdeviceptr>(data));
  return result == CUDA_SUCCESS && mapped != nullptr ? std::optional(mapped) : std::nullopt;
}

/// The driver would refuse too large a grid as well, but without a number, and by ending a capture.
void Module::check_cooperation(std::size_t entry, const Launch& config) const {
  if (!config.cooperative) {
    fail_launch(ErrorKind::kInvalidArgument, config,
                "the kernel synchronizes its grid, which needs a cooperative launch; set cooperative to true");
  }
  const int most = resident_blocks(entry, config);
  if (config.grid.x * config.grid.y > most / config.grid.z) {
    fail_launch(ErrorKind::kInvalidArgument, config,
                text("a cooperative grid must be resident all at once, and only {} such blocks can be", most));
  }
}

void Module::fail_arguments(std::size_t entry, std::span<const Arg> args) const {
  const std::span<const ArgType> wanted = signature(entry);
  for (std::size_t index = 0; index < args.size() && args.size() == wanted.size(); ++index) {
    const Arg& arg = args[index];
    if (!type_fits(arg.type, wanted[index])) {
      fail(ErrorKind::kInvalidArgument, "{}: argument {} is {}, but the kernel takes {}", name(), index + 1,
           describe(arg.type), describe(wanted[index]));
    }
    if (device_fits(arg.device, gpu())) continue;
    if (arg.type.kind != ArgKind::kPointer || !address_of(pointer_in(arg), arg.device)) {
      fail(ErrorKind::kInvalidArgument, "{}: argument {} is on {}, but the kernel is on cuda:{}{}", name(), index + 1,
           arg.device < 0 ? "the host" : text("cuda:{}", arg.device), gpu().ordinal,
           arg.device < 0 ? " and that memory is not pinned" : "");
    }
  }
  fail(ErrorKind::kInvalidArgument, "{}: the kernel takes {} arguments, not {}", name(), wanted.size(), args.size());
}

void Module::fail_launch(ErrorKind kind, const Launch& config, const std::string& problem) const {
  const auto show = [](const Dim3& dim) { return text("[{}, {}, {}]", dim.x, dim.y, dim.z); };
  fail(kind, "{}: cannot launch grid {}, block {}, cluster {} with {} bytes of shared memory on {} ({}): {}", name(),
       show(config.grid), show(config.block), show(config.cluster), config.shared_bytes, gpu().name,
       gpu().target.name(), problem);
}

Kernel Kernel::entry(std::size_t index) const {
  if (index >= module_->size()) {
    fail(ErrorKind::kInvalidArgument, "{}: there is no entry point {}; it has {}", module_->name(), index,
         module_->size());
  }
  return {*module_, index};
}

[[gnu::hot]] void Kernel::launch_with(const Launch& config, std::span<const Arg> args) const {
  module_->launch(entry_, config, args);
}
std::optional<void*> Kernel::address_of(const Tensor& tensor) const {
  return module_->address_of(tensor.data, tensor.device);
}
std::span<const ArgType> Kernel::signature() const { return module_->signature(entry_); }
std::span<const std::uint32_t> layout_of(const Kernel& kernel) { return kernel.module_->codes(kernel.entry_); }
[[gnu::hot]] const Gpu& Kernel::gpu() const { return module_->gpu(); }
CUfunc_st* Kernel::handle() const { return module_->handle(entry_); }

}  // namespace kjit
