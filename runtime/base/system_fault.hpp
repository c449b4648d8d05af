#pragma once

#include <string>

#include "kjit/error.hpp"

namespace kjit {

/// What `fail_errno` throws: a system call failed, which says nothing of the file's contents.
class SystemFault : public Error {
 public:
  explicit SystemFault(const std::string& message) : Error(ErrorKind::kIo, message) {}
};

}  // namespace kjit
