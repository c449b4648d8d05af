// Programmatic dependent launch by the CUDA runtime's two calls. Each can be left out, to show what it does.

struct Handover {
  int consumer_has_started;
  int overlapped;
  int written;
  int read;
};

/// Gives its successor a second to start beside it, and writes only a while after that.
__global__ void produce(volatile Handover* handover, bool triggers) {
  constexpr unsigned kMillisecond = 1'000'000;
  if (triggers) cudaTriggerProgrammaticLaunchCompletion();
  for (int waited = 0; waited < 1000 && handover->consumer_has_started == 0; ++waited) __nanosleep(kMillisecond);
  handover->overlapped = handover->consumer_has_started;
  for (int waited = 0; waited < 20; ++waited) __nanosleep(kMillisecond);
  handover->written = 7;
}

__global__ void consume(volatile Handover* handover, bool waits) {
  handover->consumer_has_started = 1;
  if (waits) cudaGridDependencySynchronize();
  handover->read = handover->written;
}
