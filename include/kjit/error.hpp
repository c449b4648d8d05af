#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "kjit/export.h"

namespace kjit {

enum class ErrorKind : std::uint8_t {
  kInvalidArgument,  ///< A malformed declaration, setting, tensor or launch.
  kUnsupported,      ///< Well formed, but a rule of the kernel or the target refuses it.
  kNotCached,        ///< A cache miss while compiling is off.
  kCompile,          ///< NVRTC rejected the source, crashed on it or ran past a limit.
  kToolchain,        ///< NVRTC, the worker or the driver is missing, or they don't fit together.
  kDriver,           ///< A CUDA driver call failed.
  kIo,               ///< A fault of the system that may pass.
  kCancelled,        ///< `Config::cancelled` ended a wait.
};

/// The one exception type that kjit throws.
class KJIT_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

/// Yes, or no with the reason.
class [[nodiscard]] Support {
 public:
  static Support yes() { return {true, {}}; }
  static Support no(std::string reason) { return {false, std::move(reason)}; }

  explicit operator bool() const noexcept { return supported_; }

  /// Empty for a yes.
  const std::string& reason() const noexcept { return reason_; }

 private:
  Support(bool supported, std::string reason) : supported_(supported), reason_(std::move(reason)) {}

  bool supported_;
  std::string reason_;
};

}  // namespace kjit
