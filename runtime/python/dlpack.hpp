#pragma once

// The parts of the DLPack 1.x ABI that a consumer reads. kjit_tensor is its DLTensor.

#include <cstdint>

#include "kjit/kjit.h"

namespace kjit::python::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

/// What this capsule holds starts with a DLTensor.
inline constexpr const char* kLegacyCapsule = "dltensor";

inline constexpr const char* kVersionedCapsule = "dltensor_versioned";
struct VersionedTensor {
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kCopied = 2;

  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  kjit_tensor tensor;
};

/// `type(tensor).__dlpack_c_exchange_api__`. Its functions return 0, or set a Python exception.
inline constexpr const char* kExchangeCapsule = "dlpack_exchange_api";
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  void* export_owned;
  void* import_owned;
  int (*borrow)(void* object, kjit_tensor* view);  ///< May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace kjit::python::dlpack
