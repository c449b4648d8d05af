#include "driver/driver.hpp"

#include <array>

#include "base/environment.hpp"
#include "base/wire.hpp"

namespace kjit {

static void fields(auto& visit, MaybeConst<Gpu> auto& gpu) {
  visit(gpu.ordinal, gpu.name, gpu.target.sm, gpu.multiprocessors, gpu.max_shared_bytes);
}

namespace {

/// Starting CUDA on a host with many GPUs can take a long while, whatever the limit on compiles is.
constexpr std::chrono::seconds kProbeTimeout{120};

Gpu describe_gpu(const DriverApi& api, int ordinal) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    api.check(api.device_attribute(&value, which, ordinal), "query a GPU");
    return value;
  };
  std::array<char, 256> name{};
  api.check(api.device_name(name.data(), name.size() - 1, ordinal), "query a GPU");
  return {.ordinal = ordinal,
          .name = name.data(),
          .target = {attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                     attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .max_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

}  // namespace

const DriverApi& Driver::load() {
  return api_.get([this] {
    return no_api_.attempt(Refusal::Retry::kEagerly, false, [this] {
      DriverApi cuda(library_);
      if (int version = 0; cuda.driver_version(&version) == CUDA_ERROR_STUB_LIBRARY) {
        fail(ErrorKind::kToolchain,
             "{} is the toolkit's stub for linking, not a driver; take its folder out of LD_LIBRARY_PATH, or name the "
             "driver's libcuda.so.1 in KJIT_DRIVER_LIBRARY",
             cuda.library.path());
      }
      return cuda;
    });
  });
}

std::optional<int> Driver::version() {
  try {
    int version = 0;
    if (api().driver_version(&version) == CUDA_SUCCESS) return version;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

const std::vector<Gpu>& Driver::own_gpus() {
  return own_gpus_.get([this] {
    const DriverApi& cuda = api();
    int count = 0;
    CUresult result = cuda.init(0);
    if (result == CUDA_SUCCESS) result = cuda.device_count(&count);
    if (result == CUDA_SUCCESS && count == 0) result = CUDA_ERROR_NO_DEVICE;
    if (result != CUDA_SUCCESS) {
      fail(ErrorKind::kToolchain, "the CUDA driver {}: {}",
           result == CUDA_ERROR_NO_DEVICE ? "found no GPU to use" : "cannot start", cuda.describe(result));
    }
    std::vector<Gpu> gpus;
    gpus.reserve(static_cast<std::size_t>(count));
    for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(describe_gpu(cuda, ordinal));
    return gpus;
  });
}

const std::vector<Gpu>& Driver::gpus(const WorkerProgram& worker, bool insist) {
  int count = 0;
  if (worker.path.empty() || api().device_count(&count) == CUDA_SUCCESS) return own_gpus();
  // A launcher may set these for a rank after its first query.
  const Digest choice = wire_digest(std::getenv("CUDA_VISIBLE_DEVICES") != nullptr, environment("CUDA_VISIBLE_DEVICES"),
                                    environment("CUDA_DEVICE_ORDER"));
  Probe& probe = probes_[{choice.high, choice.low}];
  return probe.gpus.get([&] {
    return probe.refusal.attempt(Refusal::Retry::kSparingly, insist, [&] {
      std::vector<Gpu> found;
      from_wire(call_worker({.path = worker.path, .timeout = kProbeTimeout}, kListGpusVerb, library_.native()), found);
      return found;
    });
  });
}

const Gpu* Driver::current_gpu() {
  CUdevice ordinal = 0;
  if (api().context_device(&ordinal) != CUDA_SUCCESS) return nullptr;
  return &own_gpus().at(static_cast<std::size_t>(ordinal));
}

Context Driver::context(int device) { return find_context(device, true); }

Context Driver::started_context(int device) {
  try {
    return find_context(device, false);
  } catch (const Error&) {
    return {};  // `context` will say why.
  } catch (const Cancelled&) {
    return {};
  }
}

Context Driver::find_context(int device, bool may_start) {
  const Gpu* gpu = current_gpu();
  if (gpu == nullptr || (device != kCurrentDevice && device != gpu->ordinal)) {
    return primary_context(device == kCurrentDevice ? 0 : device, may_start);
  }
  Context context{.id = current_context_id(), .gpu = gpu};
  // It is current still, though its device was reset.
  if (context.id == 0) return primary_context(gpu->ordinal, may_start);
  api().check(api().current_context(&context.handle), "get the current context");
  return context;
}

Context Driver::primary_context(int device, bool may_start) {
  if (!may_start && own_gpus_.peek() == nullptr) return {};
  const std::vector<Gpu>& gpus = own_gpus();
  if (device < 0 || device >= std::ssize(gpus)) {
    fail(ErrorKind::kInvalidArgument, "there is no GPU {}; this process sees {}", device, gpus.size());
  }
  const DriverApi& cuda = api();
  std::atomic<CUcontext>& retained = primary_contexts_[{static_cast<std::uint64_t>(device)}];
  CUcontext handle = retained.load(std::memory_order_acquire);
  unsigned long long id = 0;
  // The reference is never released, since the modules loaded into the context are never unloaded.
  if (handle == nullptr || cuda.context_id(handle, &id) != CUDA_SUCCESS) {
    if (!may_start) return {.gpu = &gpus[static_cast<std::size_t>(device)]};
    cuda.check(cuda.retain_primary_context(&handle, device), "retain the GPU's primary context");
    cuda.check(cuda.context_id(handle, &id), "identify the GPU's primary context");
    retained.store(handle, std::memory_order_release);
  }
  return {.handle = handle, .id = id + 1, .gpu = &gpus[static_cast<std::size_t>(device)]};
}

std::string serve_list_gpus(std::string_view request) { return to_wire(Driver(request).gpus({})); }

}  // namespace kjit
