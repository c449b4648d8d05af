#include "tune/track.hpp"

#include <bit>

namespace kjit {
namespace {

template <class Handle, class Destroy>
Track::Owned<Handle> own(Handle handle, const Destroy& destroy) {
  return {handle, [&destroy](Handle dying) { destroy.quietly(dying); }};
}

CUdeviceptr as_address(const void* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

}  // namespace

Track::Track(Driver& driver, const Context& context, Stream callers)
    : cuda_(&driver.more()), scope_(driver.api(), context.handle) {
  if (cuda_->is_capturing(callers)) fail(ErrorKind::kInvalidArgument, "cannot tune while the stream is being captured");
  cuda_->synchronize_stream(callers);
  CUstream stream = nullptr;
  cuda_->create_stream(&stream, CU_STREAM_NON_BLOCKING);
  stream_ = own(stream, cuda_->destroy_stream);
  start_ = make_event();
  end_ = make_event();
}

Track::Owned<CUevent> Track::make_event() const {
  CUevent event = nullptr;
  cuda_->create_event(&event, CU_EVENT_DEFAULT);
  return own(event, cuda_->destroy_event);
}

void Track::download(const Outputs& outputs, Outputs::Image& image) const {
  image.resize(outputs.regions().size());
  for (std::size_t index = 0; const Outputs::Region& region : outputs.regions()) {
    image[index].resize(region.bytes);
    cuda_->transfer(as_address(image[index++].data()), as_address(region.start), region.bytes, stream());
  }
  finish();
}

void Track::upload(const Outputs& outputs, const Outputs::Image& image) const {
  for (std::size_t index = 0; const Outputs::Region& region : outputs.regions()) {
    cuda_->transfer(as_address(region.start), as_address(image[index++].data()), region.bytes, stream());
  }
  finish();
}

Track::Graph Track::capture(std::size_t calls, const std::function<void()>& call) const {
  CUgraph handle = nullptr;
  cuda_->begin_capture(stream(), CU_STREAM_CAPTURE_MODE_RELAXED);  // Which restricts no other thread.
  try {
    for (std::size_t done = 0; done < calls; ++done) call();
  } catch (...) {
    cuda_->end_capture.quietly(stream(), &handle);
    own(handle, cuda_->destroy_graph);
    throw;
  }
  cuda_->end_capture(stream(), &handle);
  const Owned<CUgraph> graph = own(handle, cuda_->destroy_graph);
  CUgraphExec executable = nullptr;
  cuda_->instantiate_graph(&executable, graph.get(), 0ULL);
  return {own(executable, cuda_->destroy_executable), calls};
}

double Track::time(const Graph& graph) const {
  // The first replay warms the caches, and keeps the GPU busy while the host submits the one that counts.
  cuda_->launch_graph(graph.executable.get(), stream());
  cuda_->record_event(start_.get(), stream());
  cuda_->launch_graph(graph.executable.get(), stream());
  cuda_->record_event(end_.get(), stream());
  cuda_->synchronize_event(end_.get());
  float milliseconds = 0;
  cuda_->elapsed_time(&milliseconds, start_.get(), end_.get());
  return 1000.0 * milliseconds / static_cast<double>(graph.calls);
}

}  // namespace kjit
