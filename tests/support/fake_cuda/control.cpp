#include <cstdlib>
#include <sstream>

#include "machine.hpp"

namespace fake_cuda {
namespace {

std::string setting(const char* variable, const char* fallback) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : fallback;
}

/// From the table of compute capabilities in the CUDA programming guide.
int usual_shared_bytes(int sm) {
  if (sm < 80) return 64 * 1024;
  if (sm == 80 || sm == 87) return 163 * 1024;
  return sm >= 90 && sm < 120 ? 227 * 1024 : 99 * 1024;
}

CUcontext make_only_context(CUcontext context) {
  machine().initialized_in = getpid();
  this_thread().stack[0] = context;
  this_thread().depth = 1;
  return context;
}

}  // namespace

Machine::Machine() : version(std::stoi(setting("KJIT_FAKE_CUDA_VERSION", "99000"))) {
  std::istringstream gpus(setting("KJIT_FAKE_CUDA_GPUS", "90"));
  for (std::string gpu; std::getline(gpus, gpu, ',') && gpu != "none";) {
    const int sm = std::stoi(gpu);
    const auto colon = gpu.find(':');
    devices.push_back({sm, colon != std::string::npos ? std::stoi(gpu.substr(colon + 1)) : usual_shared_bytes(sm)});
  }
}

CUcontext Machine::retain_primary(int device) {
  CUctx_st& primary = devices.at(static_cast<std::size_t>(device)).primary;
  if (primary.id == 0) primary = {device, ++last_context_id};
  return &primary;
}

std::mutex& mutex() {
  static auto* const kMutex = new std::mutex;
  return *kMutex;
}

Machine& machine() {
  static auto* const kMachine = new Machine;
  return *kMachine;
}

Thread& this_thread() {
  thread_local Thread thread;
  return thread;
}

}  // namespace fake_cuda

using fake_cuda::machine;
using fake_cuda::mutex;
using fake_cuda::this_thread;

void fake_cuda_reset() {
  const std::scoped_lock lock(mutex());
  machine() = {};
  this_thread() = {};
}

void fake_cuda_record(int on) {
  const std::scoped_lock lock(mutex());
  machine().recording = on != 0;
}

int fake_cuda_calls(const char* symbol) {
  const std::scoped_lock lock(mutex());
  return machine().symbols[symbol].calls;
}

int fake_cuda_launch_count() {
  const std::scoped_lock lock(mutex());
  return static_cast<int>(machine().launches.size());
}

const FakeCudaLaunch* fake_cuda_launch(int index) {
  const std::scoped_lock lock(mutex());
  const auto count = static_cast<int>(machine().launches.size());
  if (index < -count || index >= count) return nullptr;
  return &machine().launches[static_cast<std::size_t>(index < 0 ? count + index : index)].launch;
}

void fake_cuda_on_launch(FakeCudaHook hook) {
  const std::scoped_lock lock(mutex());
  machine().hook = hook;
}

void fake_cuda_set_memory_type(const void* address, int type) {
  const std::scoped_lock lock(mutex());
  machine().known_memory[reinterpret_cast<CUdeviceptr>(address)] = static_cast<CUmemorytype>(type);
}

void fake_cuda_fail(const char* symbol, int result, int times) {
  const std::scoped_lock lock(mutex());
  fake_cuda::Symbol& found = machine().symbols[symbol];
  found.failure = static_cast<CUresult>(result);
  found.failures_left = times;
}

CUcontext fake_cuda_set_device(int device) {
  const std::scoped_lock lock(mutex());
  return fake_cuda::make_only_context(machine().retain_primary(device));
}

CUcontext fake_cuda_new_context(int device) {
  const std::scoped_lock lock(mutex());
  machine().contexts.push_back({device, ++machine().last_context_id});
  return fake_cuda::make_only_context(&machine().contexts.back());
}

CUstream fake_cuda_green_stream(int device, int multiprocessors) {
  const std::scoped_lock lock(mutex());
  machine().green_streams.push_back({{device, ++machine().last_context_id}, multiprocessors});
  return &machine().green_streams.back();
}

void fake_cuda_reset_device(int device) {
  const std::scoped_lock lock(mutex());
  machine().devices.at(static_cast<std::size_t>(device)).primary.id = 0;
}

CUcontext fake_cuda_current_context() { return this_thread().current(); }
int fake_cuda_capture_mode() { return this_thread().capture_mode; }
