#pragma once

#include <array>
#include <cstdint>

#include "driver/api.hpp"
#include "kjit/kernel.hpp"

namespace kjit {

inline bool is_one(const Dim3& dim) { return dim.x == 1 && dim.y == 1 && dim.z == 1; }

/// Whether the driver's 32-bit fields can hold the launch. It checks the device's limits itself.
inline bool is_representable(const Launch& config) {
  std::uint64_t bits = config.shared_bytes;
#pragma GCC unroll 3
  for (const Dim3* dim : {&config.grid, &config.block, &config.cluster}) {
    bits |=
        static_cast<std::uint64_t>(dim->x) | static_cast<std::uint64_t>(dim->y) | static_cast<std::uint64_t>(dim->z);
  }
  return bits <= INT32_MAX;
}

/// A launch as the driver takes it.
class DriverLaunch {
 public:
  // NOLINTNEXTLINE(*-member-init): of the attributes, the driver reads only what `add` sets.
  DriverLaunch(const Launch& launch, bool pdl, bool cluster, bool cooperative = false)
      : config_{.gridDimX = narrow(launch.grid.x),
                .gridDimY = narrow(launch.grid.y),
                .gridDimZ = narrow(launch.grid.z),
                .blockDimX = narrow(launch.block.x),
                .blockDimY = narrow(launch.block.y),
                .blockDimZ = narrow(launch.block.z),
                .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                .hStream = launch.stream,
                .attrs = attributes_.data(),
                .numAttrs = 0} {
    if (cooperative) {
      // All its blocks start together, so it has nothing to gain from PDL, whose calls then do nothing.
      add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
    } else if (pdl) {
      add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
    }
    if (cluster) {
      add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {narrow(launch.cluster.x), narrow(launch.cluster.y),
                                                               narrow(launch.cluster.z)};
    }
  }
  DriverLaunch(const DriverLaunch&) = delete;
  DriverLaunch& operator=(const DriverLaunch&) = delete;
  ~DriverLaunch() = default;

  const CUlaunchConfig* get() const { return &config_; }

 private:
  static unsigned narrow(std::int64_t size) { return static_cast<unsigned>(size); }

  CUlaunchAttributeValue& add(CUlaunchAttributeID id) {
    CUlaunchAttribute& attribute = attributes_[config_.numAttrs++];
    attribute.id = id;
    return attribute.value;
  }

  std::array<CUlaunchAttribute, 2> attributes_;
  CUlaunchConfig config_;
};

}  // namespace kjit
