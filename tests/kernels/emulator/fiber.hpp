#pragma once

#include <array>
#include <cstddef>

namespace kjit::emulator {

/// A stack of its own that runs `entry`, which never returns.
///
/// swapcontext makes a system call at each switch, so only the first entry uses a ucontext. Later switches use the
/// compiler's own setjmp, which saves three words. ASan is told of each, to keep its reports right.
class Fiber {
 public:
  explicit Fiber(void (*entry)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Runs the fiber until it suspends.
  void resume();
  /// Call on the fiber.
  void suspend();

 private:
  using Jump = std::array<void*, 5>;

  static void start();
  void enter();

  void (*entry_)();
  void* stack_;
  bool started_ = false;
  Jump own_{};
  Jump caller_{};
  const void* caller_stack_ = nullptr;
  std::size_t caller_stack_bytes_ = 0;
};

}  // namespace kjit::emulator
