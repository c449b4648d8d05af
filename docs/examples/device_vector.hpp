#pragma once

// Device memory for the examples. kjit allocates none, and a real host has its own, from cudaMalloc or a framework.
// This goes straight to the driver so that the examples build with no CUDA toolkit.

#include <dlfcn.h>

#include <cstddef>
#include <iostream>
#include <kjit/kjit.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

template <class... Args>
void call_driver(const char* name, Args... args) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = kDriver != nullptr ? dlsym(kDriver, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(std::string("cannot find the CUDA driver's ") + name);
  const int result = reinterpret_cast<int (*)(Args...)>(function)(args...);
  if (result != 0) throw std::runtime_error(std::string(name) + " failed with " + std::to_string(result));
}

/// Says why not.
inline bool has_gpu(kjit::Runtime& runtime) {
  try {
    return !runtime.gpus().empty();
  } catch (const kjit::Error& error) {
    std::cout << error.what() << '\n';
    return false;
  }
}

/// What cudaSetDevice(0) does.
inline void use_first_gpu() {
  void* context = nullptr;
  call_driver("cuInit", 0U);
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
  call_driver("cuCtxSetCurrent", context);
}

/// A copy of a vector on the GPU, which lasts until the process ends.
template <class T>
class DeviceVector {
 public:
  explicit DeviceVector(const std::vector<T>& host) : size_(host.size()) {
    call_driver("cuMemAlloc_v2", &data_, size_ * sizeof(T));
    call_driver("cuMemcpyHtoD_v2", data_, host.data(), size_ * sizeof(T));
  }

  T* data() const { return data_; }

  /// Waits for the default stream.
  std::vector<T> to_host() const {
    std::vector<T> host(size_);
    call_driver("cuMemcpyDtoH_v2", host.data(), data_, size_ * sizeof(T));
    return host;
  }

 private:
  T* data_ = nullptr;
  std::size_t size_;
};

}  // namespace example
