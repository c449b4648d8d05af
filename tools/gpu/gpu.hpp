#pragma once

// Memory, streams, events and graphs, for programs that play the host: the command line and the tests. The runtime
// itself needs none of this. Failures throw kjit::Error, and a Device must outlive all that is made from it.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "gpu/driver.hpp"
#include "kjit/config.hpp"
#include "kjit/kernel.hpp"

namespace kjit::gpu {

/// Keeps a GPU's primary context current on the thread that made it.
class Device {
 public:
  explicit Device(const Config& config = Config::from_environment(), int ordinal = 0);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Driver& driver() const { return driver_; }
  int ordinal() const { return ordinal_; }

  void synchronize() const { driver_.synchronize(); }
  /// Gives a kernel's fault, such as CUDA_ERROR_ASSERT, instead of throwing it.
  [[nodiscard]] CUresult try_synchronize() const { return driver_.synchronize.get()(); }

 private:
  Driver driver_;
  int ordinal_;
};

template <class Object>
using Owned = std::unique_ptr<Object, std::function<void(Object*)>>;

/// Device memory. Offsets are in bytes, and a range that leaves the buffer is an error.
class Buffer {
 public:
  /// Uninitialized.
  Buffer(const Device& device, std::size_t bytes);

  template <std::ranges::contiguous_range Values>
  Buffer(const Device& device, const Values& values) : Buffer(device, std::span(values).size_bytes()) {
    upload(values);
  }

  std::size_t size() const { return size_; }
  /// A device address.
  char* data(std::size_t offset = 0) const { return memory_.get() + offset; }

  template <std::ranges::contiguous_range Values>
  void upload(const Values& values, std::size_t offset = 0) {
    write(offset, std::as_bytes(std::span(values)));
  }

  template <class T = std::uint8_t>
  std::vector<T> download(std::size_t offset, std::size_t count) const {
    std::vector<T> values(count);
    read(offset, std::as_writable_bytes(std::span(values)));
    return values;
  }
  template <class T = std::uint8_t>
  std::vector<T> download() const {
    return download<T>(0, size_ / sizeof(T));
  }

  void fill(std::uint8_t byte);

 private:
  CUdeviceptr address(std::size_t offset, std::size_t bytes) const;
  void write(std::size_t offset, std::span<const std::byte> bytes);
  void read(std::size_t offset, std::span<std::byte> bytes) const;

  const Driver* driver_;
  std::size_t size_;
  Owned<char> memory_;
};

/// A stream that is ordered with the legacy default stream, and so with a Buffer's transfers and fills.
class Stream {
 public:
  explicit Stream(const Device& device);

  operator CUstream() const { return stream_.get(); }
  void synchronize() const { driver_->synchronize_stream(stream_.get()); }

 private:
  const Driver* driver_;
  Owned<CUstream_st> stream_;
};

class Event {
 public:
  explicit Event(const Device& device);

  void record(CUstream stream) { driver_->record_event(event_.get(), stream); }
  /// Waits for this event.
  std::chrono::duration<double> since(const Event& earlier) const;

 private:
  const Driver* driver_;
  Owned<CUevent_st> event_;
};

class Graph {
 public:
  /// Captures what `work` puts on the stream. The capture is in global mode, the strictest.
  Graph(const Device& device, CUstream stream, const std::function<void()>& work);

  void replay(CUstream stream) const { driver_->launch_graph(executable_.get(), stream); }

 private:
  const Driver* driver_;
  Owned<CUgraphExec_st> executable_;
};

/// A call of cuLaunchKernelEx with everything worked out beforehand: the least that a launch can cost.
class BareLaunch {
 public:
  /// `arguments` holds the address of each argument, and those must stay valid.
  BareLaunch(const Device& device, CUfunction function, const Launch& launch, bool pdl, std::vector<void*> arguments);
  BareLaunch(const BareLaunch&) = delete;
  BareLaunch& operator=(const BareLaunch&) = delete;
  ~BareLaunch() = default;

  void operator()() {
    const CUresult result = driver_->api.launch(&config_, function_, arguments_.data(), nullptr);
    if (result != CUDA_SUCCESS) driver_->api.check(result, "launch");
  }

 private:
  const Driver* driver_;
  CUfunction function_;
  std::vector<void*> arguments_;
  std::array<CUlaunchAttribute, 2> attributes_{};
  CUlaunchConfig config_{};
};

}  // namespace kjit::gpu
