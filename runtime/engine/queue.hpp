#pragma once

// The one queue that all compiles of a process go through, whichever Runtime they belong to. A compile runs on the
// thread that wants it, once that thread has a turn, so the queue has no threads of its own.

#include <cstddef>

namespace kjit {

/// How many compiles may run at once.
struct Width {
  std::size_t setting = 0;  ///< `Config::jobs`. Unless it is 0, it decides.
  std::size_t asked = 0;    ///< A prewarm's own jobs, which may be more than the host seems to have room for.

  std::size_t value() const;
};

/// The right to run one compile. Turns are given first come, first served.
class Turn {
 public:
  explicit Turn(Width width) : width_(width) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { give_back(); }

  /// Each of these does nothing if it has been done.
  bool try_take();
  void take();
  void give_back();

 private:
  Width width_;
  bool taken_ = false;
};

}  // namespace kjit
