#include "gpu/gpu.hpp"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "kjit/error.hpp"

namespace kjit::gpu {
namespace {

template <class Object, class Destroy>
Owned<Object> own(Object* object, const Destroy& destroy) {
  return {object, [&destroy](Object* owned) { destroy.quietly(owned); }};
}

unsigned narrow(std::int64_t size) { return static_cast<unsigned>(size); }

}  // namespace

Device::Device(const Config& config, int ordinal) : driver_(config.driver_library), ordinal_(ordinal) {
  driver_.start();
  // Never released: a Runtime's modules live in this context, and may outlast us.
  CUcontext context = nullptr;
  driver_.api.check(driver_.api.retain_primary_context(&context, ordinal), "open the GPU");
  driver_.api.check(driver_.api.push_context(context), "switch to the GPU's context");
}

Device::~Device() {
  CUcontext context = nullptr;
  driver_.api.pop_context(&context);
}

Buffer::Buffer(const Device& device, std::size_t bytes) : driver_(&device.driver()), size_(bytes) {
  CUdeviceptr start = 0;
  driver_->allocate(&start, std::max<std::size_t>(bytes, 1));  // The driver refuses a size of 0.
  memory_ = {std::bit_cast<char*>(start),
             [driver = driver_](char* memory) { driver->release.quietly(std::bit_cast<CUdeviceptr>(memory)); }};
}

CUdeviceptr Buffer::address(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset) {
    throw Error(ErrorKind::kInvalidArgument, std::to_string(bytes) + " bytes at offset " + std::to_string(offset) +
                                                 " don't fit a buffer of " + std::to_string(size_));
  }
  return std::bit_cast<CUdeviceptr>(data(offset));
}

void Buffer::write(std::size_t offset, std::span<const std::byte> bytes) {
  if (!bytes.empty()) driver_->upload(address(offset, bytes.size()), bytes.data(), bytes.size());
}

void Buffer::read(std::size_t offset, std::span<std::byte> bytes) const {
  if (!bytes.empty()) driver_->download(bytes.data(), address(offset, bytes.size()), bytes.size());
}

void Buffer::fill(std::uint8_t byte) { driver_->fill(address(0, size_), byte, size_); }

Stream::Stream(const Device& device) : driver_(&device.driver()) {
  CUstream stream = nullptr;
  driver_->create_stream(&stream, CU_STREAM_DEFAULT);
  stream_ = own(stream, driver_->destroy_stream);
}

Event::Event(const Device& device) : driver_(&device.driver()) {
  CUevent event = nullptr;
  driver_->create_event(&event, CU_EVENT_DEFAULT);
  event_ = own(event, driver_->destroy_event);
}

std::chrono::duration<double> Event::since(const Event& earlier) const {
  driver_->synchronize_event(event_.get());
  float milliseconds = 0;
  driver_->elapsed_time(&milliseconds, earlier.event_.get(), event_.get());
  return std::chrono::duration<double, std::milli>(milliseconds);
}

Graph::Graph(const Device& device, CUstream stream, const std::function<void()>& work) : driver_(&device.driver()) {
  CUgraph captured = nullptr;
  driver_->begin_capture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  try {
    work();
  } catch (...) {
    // A stream that is left capturing would spoil whatever runs next.
    driver_->end_capture.quietly(stream, &captured);
    if (captured != nullptr) driver_->destroy_graph.quietly(captured);
    throw;
  }
  driver_->end_capture(stream, &captured);
  const Owned<CUgraph_st> graph = own(captured, driver_->destroy_graph);

  CUgraphExec executable = nullptr;
  driver_->instantiate_graph(&executable, graph.get(), 0ULL);
  executable_ = own(executable, driver_->destroy_executable);
}

BareLaunch::BareLaunch(const Device& device, CUfunction function, const Launch& launch, bool pdl,
                       std::vector<void*> arguments)
    : driver_(&device.driver()),
      function_(function),
      arguments_(std::move(arguments)),
      config_{.gridDimX = narrow(launch.grid.x),
              .gridDimY = narrow(launch.grid.y),
              .gridDimZ = narrow(launch.grid.z),
              .blockDimX = narrow(launch.block.x),
              .blockDimY = narrow(launch.block.y),
              .blockDimZ = narrow(launch.block.z),
              .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
              .hStream = launch.stream,
              .attrs = attributes_.data(),
              .numAttrs = 0} {
  const auto add = [this](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    CUlaunchAttribute& attribute = attributes_.at(config_.numAttrs++);
    attribute.id = id;
    return attribute.value;
  };
  if (pdl) add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
  if (const Dim3& size = launch.cluster; size.x * size.y * size.z > 1) {
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {narrow(size.x), narrow(size.y), narrow(size.z)};
  }
}

}  // namespace kjit::gpu
