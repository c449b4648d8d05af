#include "driver/module.hpp"

#include <array>
#include <bit>
#include <utility>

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

bool device_fits(const Arg& arg, const Gpu& gpu) { return arg.device == kCurrentDevice || arg.device == gpu.ordinal; }

/// Clusters were measured only on data-center chips. Thor is sm_101 before CUDA 13, and sm_110 from then on.
bool clusters_pay(Target gpu) { return gpu.has_clusters() && gpu.sm != 101 && gpu.sm < 110; }

bool is_one(const Dim3& dim) { return dim.x == 1 && dim.y == 1 && dim.z == 1; }

/// Whether the driver's 32-bit fields can hold the launch. It checks the device's limits itself.
bool is_representable(const Launch& config) {
  std::uint64_t bits = config.shared_bytes;
#pragma GCC unroll 3
  for (const Dim3* dim : {&config.grid, &config.block, &config.cluster}) {
    bits |=
        static_cast<std::uint64_t>(dim->x) | static_cast<std::uint64_t>(dim->y) | static_cast<std::uint64_t>(dim->z);
  }
  return bits <= INT32_MAX;
}

/// A launch as the driver takes it.
class DriverLaunch {
 public:
  // NOLINTNEXTLINE(*-member-init): of the attributes, the driver reads only what `add` sets.
  DriverLaunch(const Launch& launch, bool pdl, bool cluster)
      : config_{.gridDimX = narrow(launch.grid.x),
                .gridDimY = narrow(launch.grid.y),
                .gridDimZ = narrow(launch.grid.z),
                .blockDimX = narrow(launch.block.x),
                .blockDimY = narrow(launch.block.y),
                .blockDimZ = narrow(launch.block.z),
                .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                .hStream = launch.stream,
                .attrs = attributes_.data(),
                .numAttrs = 0} {
    if (pdl) add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
    if (cluster) {
      add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {narrow(launch.cluster.x), narrow(launch.cluster.y),
                                                               narrow(launch.cluster.z)};
    }
  }
  DriverLaunch(const DriverLaunch&) = delete;
  DriverLaunch& operator=(const DriverLaunch&) = delete;
  ~DriverLaunch() = default;

  const CUlaunchConfig* get() const { return &config_; }

 private:
  static unsigned narrow(std::int64_t size) { return static_cast<unsigned>(size); }

  CUlaunchAttributeValue& add(CUlaunchAttributeID id) {
    CUlaunchAttribute& attribute = attributes_[config_.numAttrs++];
    attribute.id = id;
    return attribute.value;
  }

  std::array<CUlaunchAttribute, 2> attributes_;
  CUlaunchConfig config_;
};

}  // namespace

Module::Module(const DriverApi& api, const Context& context, const Binary& binary, Options options)
    : api_(&api), context_(context), options_(std::move(options)) {
  const ContextScope scope(api, context.handle);
  const RelaxedCapture relaxed(api);
  CUmodule module = nullptr;
  api.check(api.load_module(&module, binary.cubin.data()), "load " + name());
  try {
    for (const EntryPoint& entry : binary.entries) functions_.push_back(load_function(module, entry));
  } catch (...) {
    api.unload_module(module);  // Nobody has seen its functions.
    throw;
  }
}

Module::Function Module::load_function(CUmodule module, const EntryPoint& entry) const {
  if (entry.signature.size() > kMaxArguments) {
    fail(ErrorKind::kUnsupported, "{}: {} has more than {} parameters; pass a struct", name(), entry.symbol,
         kMaxArguments);
  }
  Function function;
  for (const std::uint32_t code : entry.signature) function.signature.push_back(decode_arg_type(code));
  const std::string action = text("load {} of {}", entry.symbol, name());
  api_->check(api_->module_function(&function.handle, module, entry.symbol.c_str()), action);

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
    if (!type_fits(arg.type, function.signature[index]) || !device_fits(arg, gpu())) fail_arguments(entry, args);
    values[index] = const_cast<void*>(arg.value);
  }

  const bool cluster = !is_one(config.cluster);
  if (!is_representable(config))
    fail_launch(ErrorKind::kInvalidArgument, config, "a size is negative or past 2^31 - 1");
  if (cluster && !gpu().target.has_clusters())
    fail_launch(ErrorKind::kUnsupported, config, "clusters need sm_90 or later");
  if (config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0) return;

  const DriverLaunch launch(config, options_.pdl, cluster);
  const ContextScope scope(*api_, context_.handle);
  const CUresult result = api_->launch(launch.get(), function.handle, values.data(), nullptr);
  if (result != CUDA_SUCCESS) fail_launch(ErrorKind::kDriver, config, api_->describe(result));
}

int Module::max_clusters(std::size_t entry, const Launch& config) const {
  if (!options_.clusters || !clusters_pay(gpu().target) || !is_representable(config)) return 0;
  const std::optional<Context> context = context_of(config.stream);
  if (!context) return query_clusters(entry, config).value_or(0);

  const auto pair = [](std::int64_t high, std::int64_t low) { return high * (std::int64_t{1} << 32U) + low; };
  const std::array shape{pair(config.block.x, config.cluster.x), pair(config.block.y, config.cluster.y),
                         pair(config.block.z, config.cluster.z), static_cast<std::int64_t>(config.shared_bytes),
                         std::bit_cast<std::int64_t>(context->handle)};
  std::atomic<int>& known = max_clusters_[{entry, context->id, shape}];
  if (const int remembered = known.load(std::memory_order_relaxed); remembered != 0) return remembered - 1;
  const std::optional<int> count = query_clusters(entry, config);
  if (count) known.store(*count + 1, std::memory_order_relaxed);
  return count.value_or(0);
}

/// A green context's stream runs this module's functions, but on its own multiprocessors. Empty if the driver won't
/// say.
std::optional<Context> Module::context_of(CUstream stream) const {
  // These stand for a stream of the current context, which in a launch is the module's.
  if (stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) return context_;
  CUcontext handle = nullptr;
  if (api_->stream_context(stream, &handle) != CUDA_SUCCESS) return std::nullopt;
  if (handle == context_.handle) return context_;
  unsigned long long id = 0;
  if (api_->context_id(handle, &id) != CUDA_SUCCESS) return std::nullopt;
  return Context{.handle = handle, .id = id + 1, .gpu = context_.gpu};
}

/// Empty for a failure that says nothing of the shape.
std::optional<int> Module::query_clusters(std::size_t entry, const Launch& config) const {
  const DriverLaunch launch({config.cluster, config.block, config.cluster, config.shared_bytes, config.stream}, false,
                            true);
  const ContextScope scope(*api_, context_.handle);
  int count = 0;
  const CUresult result = api_->max_active_clusters(&count, handle(entry), launch.get());
  if (result == CUDA_ERROR_INVALID_CLUSTER_SIZE) return 0;
  return result == CUDA_SUCCESS ? std::optional(count) : std::nullopt;
}

void Module::fail_arguments(std::size_t entry, std::span<const Arg> args) const {
  const std::span<const ArgType> wanted = signature(entry);
  for (std::size_t index = 0; index < args.size() && args.size() == wanted.size(); ++index) {
    const Arg& arg = args[index];
    if (!type_fits(arg.type, wanted[index])) {
      fail(ErrorKind::kInvalidArgument, "{}: argument {} is {}, but the kernel takes {}", name(), index + 1,
           describe(arg.type), describe(wanted[index]));
    }
    if (!device_fits(arg, gpu())) {
      fail(ErrorKind::kInvalidArgument, "{}: argument {} is on {}, but the kernel is on cuda:{}", name(), index + 1,
           arg.device < 0 ? "the host" : text("cuda:{}", arg.device), gpu().ordinal);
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
int Kernel::max_clusters(const Launch& config) const { return module_->max_clusters(entry_, config); }
std::span<const ArgType> Kernel::signature() const { return module_->signature(entry_); }
[[gnu::hot]] const Gpu& Kernel::gpu() const { return module_->gpu(); }
CUfunc_st* Kernel::handle() const { return module_->handle(entry_); }

}  // namespace kjit
