#pragma once

#include <cstddef>
#include <functional>
#include <utility>

namespace kjit::emulator {

/// Copies a launch's arguments, and gives what each of its threads runs.
using Binder = std::function<std::function<void()>(void** arguments)>;

void add_instance(void* kernel, Binder binder);

/// Makes host instantiations of kernels known to the driver. It finds them by their mangled names, which are the same
/// on the host as in the cubin.
class Instances {
 public:
  template <class... Kernels>
  explicit Instances(Kernels*... kernels) {
    (add(kernels), ...);
  }

 private:
  template <class Params>
  static void add(void (*kernel)(Params)) {
    add_instance(reinterpret_cast<void*>(kernel), [kernel](void** arguments) -> std::function<void()> {
      return [kernel, params = *static_cast<const Params*>(*arguments)] { kernel(params); };
    });
  }
};

}  // namespace kjit::emulator
