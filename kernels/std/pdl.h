#pragma once

// The two calls of programmatic dependent launch. They belong to the device runtime, which NVRTC leaves out. These are
// templates, and so give way to any other definition.

namespace __kjit_pdl {

template <class = void>
__forceinline__ void cudaGridDependencySynchronize() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

template <class = void>
__forceinline__ void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;");
}

}  // namespace __kjit_pdl

using namespace __kjit_pdl;
