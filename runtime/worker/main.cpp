// kjit-worker: does for its parent the two things that a server must not do itself, running NVRTC and starting CUDA.

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/format.hpp"
#include "base/worker_process.hpp"
#include "compile/compiler.hpp"
#include "compile/precompiler.hpp"
#include "driver/driver.hpp"
#include "worker/keeper.hpp"

/// The stat that NVRTC calls, being built for an old glibc. It would write each source's time and size into a line
/// table, and one key must give one cubin. A zero there means unknown.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int __xstat(int /*version*/, const char* path, struct stat* status) noexcept {
  const int result = fstatat(AT_FDCWD, path, status, 0);
  status->st_mtim = {};
  status->st_size = 0;
  return result;
}

int main() {
  struct stat input{};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    static_cast<void>(std::fputs("kjit-worker is started by the kjit library; try `kjit --help`\n", stderr));
    return 2;
  }
  return kjit::serve_worker_call([](std::string_view verb, std::string_view request) {
    if (verb == kjit::kCompileVerb) return kjit::serve_compile(request);
    if (verb == kjit::kKeepVerb) return kjit::serve_keep(request);
    if (verb == kjit::kListGpusVerb) return kjit::serve_list_gpus(request);
    kjit::fail(kjit::ErrorKind::kToolchain, "the worker doesn't know the request '{}'", verb);
  });
}
