#include "capi/boundary.hpp"

#include <new>

namespace kjit::capi {
namespace {

static_assert(KJIT_ERROR_INVALID_ARGUMENT + static_cast<int>(ErrorKind::kIo) == KJIT_ERROR_IO);

thread_local std::string last_error;

kjit_status report(int status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return static_cast<kjit_status>(status);
}

}  // namespace

kjit_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) return report(KJIT_ERROR_CANCELLED, error.what());
    return report(KJIT_ERROR_INVALID_ARGUMENT + static_cast<int>(error.kind()), error.what());
  } catch (const std::exception& error) {
    return report(KJIT_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report(KJIT_ERROR_INTERNAL, "unknown exception");
  }
}

void reject(std::string_view name, std::string_view problem) {
  throw Error(ErrorKind::kInvalidArgument, std::string(name) + " " + std::string(problem));
}

}  // namespace kjit::capi

const char* kjit_last_error() { return kjit::capi::last_error.c_str(); }
const char* kjit_version() { return KJIT_VERSION; }
