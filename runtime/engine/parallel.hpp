#pragma once

#include <cstddef>
#include <functional>

namespace kjit {

/// On this thread and helpers, which mostly wait for their workers. The first exception, or this thread's
/// cancellation, cancels the rest of the work, and is rethrown.
void for_each_index(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& work);

}  // namespace kjit
