#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <type_traits>

#include "driver/driver.hpp"
#include "tune/outputs.hpp"

namespace kjit {

/// A stream of its own on which candidates are run and timed. Its context is current for as long as it lives.
class Track {
 public:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

  /// The same call several times over, which a replay runs without the host's help.
  struct Graph {
    Owned<CUgraphExec> executable;
    std::size_t calls = 0;
  };

  /// Waits for the caller's stream, and refuses one that is being captured.
  Track(Driver& driver, const Context& context, Stream callers);

  Stream stream() const { return stream_.get(); }
  /// Throws for a fault in anything that ran.
  void finish() const { cuda_->synchronize_stream(stream()); }

  /// Reuses the image's memory.
  void download(const Outputs& outputs, Outputs::Image& image) const;
  void upload(const Outputs& outputs, const Outputs::Image& image) const;

  Graph capture(std::size_t calls, const std::function<void()>& call) const;
  /// The microseconds of one call.
  double time(const Graph& graph) const;

 private:
  Owned<CUevent> make_event() const;

  const MoreApi* cuda_;
  ContextScope scope_;
  Owned<CUstream> stream_;
  Owned<CUevent> start_;
  Owned<CUevent> end_;
};

}  // namespace kjit
