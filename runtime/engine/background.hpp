#pragma once

// Threads for the work that nobody waits for. They exist only while there is some, block every signal, are not
// inherited by a forked child, and are stopped at exit.

#include <functional>

#include "engine/queue.hpp"

namespace kjit {

/// A task first runs on one thread that never waits: where it would, it is unwound and put in line for one of `width`
/// other threads, which starts it afresh. So what is in the cache doesn't wait behind compiles, and a thousand tasks
/// take only `width` places in the compile queue. The task must throw nothing of its own.
///
/// False if there is no thread to run it.
bool run_in_background(const void* owner, Width width, std::function<void()> task);

/// Drops the owner's tasks that have not begun, cancels the others, and waits for them.
void stop_background(const void* owner);

}  // namespace kjit
