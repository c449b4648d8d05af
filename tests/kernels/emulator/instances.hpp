#pragma once

#include <cstddef>
#include <functional>
#include <utility>

namespace kjit::emulator {

/// Copies a launch's arguments, and gives what each of its threads runs.
using Binder = std::function<std::function<void()>(void** arguments)>;

void add_instance(void* kernel, Binder binder);

/// Makes a host instantiation of a kernel known to the driver. That finds it by its mangled name, which is the same on
/// the host as in the cubin.
struct Instance {
  template <class Params>
  Instance(void (*kernel)(Params)) {
    add_instance(reinterpret_cast<void*>(kernel), [kernel](void** arguments) -> std::function<void()> {
      return [kernel, params = *static_cast<const Params*>(*arguments)] { kernel(params); };
    });
  }
};

}  // namespace kjit::emulator
