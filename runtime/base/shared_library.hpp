#pragma once

#include <dlfcn.h>
#include <link.h>

#include <string_view>
#include <utility>

#include "base/files.hpp"
#include "base/format.hpp"

namespace kjit {

/// A library opened at run time. It is never closed: CUDA's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// `role` names the library in errors.
  SharedLibrary(std::string_view role, Path path)
      : role_(role), path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail(ErrorKind::kToolchain, "cannot load {}: {}", role_, dlerror());
  }

  template <class Function>
  Function* find(const char* symbol) const {
    auto* function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) {
      fail(ErrorKind::kToolchain, "{} has no {}: it is not {} of CUDA 12 or later", path_, symbol, role_);
    }
    return function;
  }

  /// Where the loader found it.
  Path path() const {
    link_map* image = nullptr;
    return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&image)) == 0 ? Path(image->l_name) : path_;
  }

 private:
  std::string_view role_;
  Path path_;
  void* handle_;
};

}  // namespace kjit
