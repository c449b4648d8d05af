#include "gpu/driver.hpp"

#include <dlfcn.h>

#include "kjit/error.hpp"

namespace kjit::gpu {

Driver::Driver(const std::filesystem::path& library)
    : path_(library.empty() ? "libcuda.so.1" : library.string()),
      library_(dlopen(path_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (library_ == nullptr) throw Error(ErrorKind::kToolchain, std::string("cannot load the CUDA driver: ") + dlerror());
}

std::string Driver::name_of(CUresult result) const {
  const char* name = nullptr;
  Function<PFN_cuGetErrorName_v6000>(this, "cuGetErrorName").quietly(result, &name);
  return name != nullptr ? name : "CUDA error " + std::to_string(result);
}

void Driver::check(CUresult result, std::string_view call) const {
  if (result != CUDA_SUCCESS) throw Error(ErrorKind::kDriver, std::string(call) + " failed: " + name_of(result));
}

void* Driver::try_find(const char* symbol) const noexcept { return dlsym(library_, symbol); }

void* Driver::find(const char* symbol) const {
  void* address = try_find(symbol);
  if (address == nullptr) throw Error(ErrorKind::kToolchain, path_ + " has no " + symbol);
  return address;
}

}  // namespace kjit::gpu
