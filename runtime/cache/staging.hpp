#pragma once

#include <string_view>

#include "base/files.hpp"

namespace kjit {

/// A bundle's folder while it is filled out of sight, to be published or removed. The modes ignore the umask, since the
/// user that serves from an image is seldom the one that built it.
///
/// A destination that exists may be a mount point, or lie in a folder of somebody else's. So it is filled from within.
class Staging {
 public:
  /// Removes what a killed export left of this destination, which must then be absent or empty.
  explicit Staging(Path destination);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  const Path& root() const { return root_; }

  /// The path must lie beneath the root.
  void put(const Path& path, std::string_view bytes) const;
  void commit() const;

 private:
  Path destination_;
  bool is_within_;
  Path root_;
  Fd claim_;  ///< Locked while this export lives.
};

}  // namespace kjit
