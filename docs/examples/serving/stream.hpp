#pragma once

// A stream and its graphs. A real host has these from the CUDA runtime or a framework.

#include <cstddef>
#include <kjit/kjit.hpp>
#include <vector>

#include "../device_vector.hpp"

namespace example {

/// It and its graphs last until the process ends. It doesn't wait for the default stream, nor that for it.
class Stream {
 public:
  using Graph = void*;

  Stream() { call_driver("cuStreamCreate", &stream_, kNonBlocking); }

  kjit::Stream handle() const { return stream_; }
  void synchronize() const { call_driver("cuStreamSynchronize", stream_); }

  template <class T>
  void upload(T* target, const std::vector<T>& host) const {
    call_driver("cuMemcpyHtoDAsync_v2", target, host.data(), host.size() * sizeof(T), stream_);
  }

  void copy(void* target, const void* source, std::size_t bytes) const {
    call_driver("cuMemcpyDtoDAsync_v2", target, source, bytes, stream_);
  }

  /// Records what `work` puts on the stream, while other threads go on as they please.
  template <class Work>
  Graph capture(const Work& work) const {
    void* recording = nullptr;
    Graph graph = nullptr;
    call_driver("cuStreamBeginCapture_v2", stream_, kThreadLocalCapture);
    work();
    call_driver("cuStreamEndCapture", stream_, &recording);
    call_driver("cuGraphInstantiateWithFlags", &graph, recording, 0ULL);
    call_driver("cuGraphDestroy", recording);
    return graph;
  }

  void replay(Graph graph) const { call_driver("cuGraphLaunch", graph, stream_); }

 private:
  static constexpr unsigned kNonBlocking = 1;
  static constexpr int kThreadLocalCapture = 1;

  kjit::Stream stream_ = nullptr;
};

}  // namespace example
