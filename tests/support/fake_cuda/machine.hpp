#pragma once

// The stand-in's state, shared by its two faces: libcuda's (driver.cpp and memory.cpp) and the tests' (control.cpp).

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <unistd.h>

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "cubin.hpp"
#include "fake_cuda.h"

// cuda.h leaves the types behind its handles for the driver to define.
// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  int device = 0;
  unsigned long long id = 0;  ///< 0 once destroyed.
};

struct CUstream_st {
  CUctx_st context;
  int multiprocessors = 0;
};

struct CUfunc_st {
  std::string symbol;
  fake_cuda::KernelImage image;
  unsigned long long context_id = 0;
  int max_dynamic_shared_bytes = 0;
  bool large_clusters = false;
};

struct CUmod_st {
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, std::string> variables;
};

// Time passes only by what the launch hook says. An event holds a moment, and a graph a span.
struct CUevent_st {
  double microseconds = 0;
};
struct CUgraph_st : CUevent_st {};
struct CUgraphExec_st : CUevent_st {};
// NOLINTEND(readability-identifier-naming)

namespace fake_cuda {

struct Device {
  int sm = 0;
  int shared_bytes = 0;
  CUctx_st primary{};
};

struct Symbol {
  int calls = 0;
  int failures_left = 0;
  CUresult failure = CUDA_SUCCESS;
};

struct RecordedLaunch {
  FakeCudaLaunch launch{};
  std::string arguments;
};

struct Machine {
  /// Reads the environment.
  Machine();

  CUcontext retain_primary(int device);

  int version = 0;
  std::vector<Device> devices;
  pid_t initialized_in = 0;
  bool recording = true;
  unsigned long long last_context_id = 0;
  std::deque<CUctx_st> contexts;
  std::deque<CUstream_st> green_streams;
  std::deque<CUmod_st> modules;
  std::deque<RecordedLaunch> launches;
  std::map<std::string, Symbol, std::less<>> symbols;

  std::map<CUdeviceptr, CUmemorytype> known_memory;
  FakeCudaHook hook = nullptr;
  double microseconds = 0;
  double pace = 1;
  std::deque<CUstream_st> streams;
  std::map<const void*, CUgraph> captures;  ///< By stream.
  std::deque<CUgraph_st> graphs;
  std::deque<CUgraphExec_st> executables;
  std::deque<CUevent_st> events;
};

struct Thread {
  std::array<CUcontext, 16> stack{};
  std::size_t depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

  CUcontext current() const { return depth > 0 ? stack[depth - 1] : nullptr; }
};

/// Guards the machine. Neither is ever destroyed: threads may call in while the process exits.
std::mutex& mutex();
Machine& machine();
Thread& this_thread();

enum Needs : std::uint8_t { kNothing, kInit, kContext };

/// Counts the call, and runs it unless a failure was injected or what it needs is missing.
template <class Body>
CUresult call(std::string_view name, Needs needs, Body body) {
  const std::scoped_lock lock(mutex());
  if (machine().recording) ++machine().symbols[std::string(name)].calls;
  if (const auto found = machine().symbols.find(name);
      found != machine().symbols.end() && found->second.failures_left > 0) {
    --found->second.failures_left;
    return found->second.failure;
  }
  if (needs >= kInit && machine().initialized_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  if (needs == kContext && this_thread().current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (needs == kContext && this_thread().current()->id == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return body();
}

template <class T, class Value>
CUresult give(T* out, Value value) {
  *out = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace fake_cuda
