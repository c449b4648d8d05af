// kjit-worker: does for its parent the two things that a server must not do itself, running NVRTC and starting CUDA.

#include <unistd.h>

#include <cstdio>

#include "base/format.hpp"
#include "base/worker_process.hpp"
#include "compile/compiler.hpp"
#include "driver/driver.hpp"

int main() {
  struct stat input{};
  if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    static_cast<void>(std::fputs("kjit-worker is started by the kjit library; try `kjit --help`\n", stderr));
    return 2;
  }
  return kjit::serve_worker_call([](std::string_view verb, std::string_view request) {
    if (verb == kjit::kCompileVerb) return kjit::serve_compile(request);
    if (verb == kjit::kListGpusVerb) return kjit::serve_list_gpus(request);
    kjit::fail(kjit::ErrorKind::kToolchain, "the worker doesn't know the request '{}'", verb);
  });
}
