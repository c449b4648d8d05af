#include "kernels/emulator/fiber.hpp"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <new>

namespace kjit::emulator {
namespace {

/// Room for a sanitizer's report. Pages that are never touched cost nothing.
constexpr std::size_t kStackBytes = std::size_t{256} << 10U;

Fiber* starting = nullptr;

/// The builtin may not share a function with its setjmp.
[[noreturn, gnu::noinline]] void jump(void** to) { __builtin_longjmp(to, 1); }

}  // namespace

Fiber::Fiber(void (*entry)())
    : entry_(entry),
      stack_(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK,
                  -1, 0)) {
  if (stack_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(stack_, 1, PROT_NONE);  // The lowest page catches an overflow.
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

void Fiber::resume() {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, stack_, kStackBytes);
  if (__builtin_setjmp(caller_.data()) == 0) enter();
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void Fiber::suspend() {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, caller_stack_, caller_stack_bytes_);
  if (__builtin_setjmp(own_.data()) == 0) jump(caller_.data());
  __sanitizer_finish_switch_fiber(fake_stack, &caller_stack_, &caller_stack_bytes_);
}

[[gnu::noinline]] void Fiber::enter() {
  if (started_) jump(own_.data());
  started_ = true;
  starting = this;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_, .ss_flags = 0, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, start, 0);
  setcontext(&context);
}

void Fiber::start() {
  Fiber* self = starting;
  __sanitizer_finish_switch_fiber(nullptr, &self->caller_stack_, &self->caller_stack_bytes_);
  self->entry_();
}

}  // namespace kjit::emulator
