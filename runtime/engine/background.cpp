#include "engine/background.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "base/once.hpp"
#include "base/thread.hpp"

namespace kjit {
namespace {

struct Task {
  const void* owner = nullptr;
  Width width;
  std::function<void()> work;
  std::atomic<bool> stopped{false};
};

struct Lane {
  std::list<Task> waiting;
  std::size_t threads = 0;
};

/// Whether it ran to its end.
bool run(const Task& task, bool may_wait) {
  try {
    const Duty stop([&](Progress) {
      if (task.stopped || !may_wait) throw Cancelled();
    });
    task.work();
    return true;
  } catch (const Cancelled&) {
    return false;
  }
}

class Background {
 public:
  bool add(const void* owner, Width width, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    if (exiting_ || !staff(quick_, 1)) return false;
    Task& task = quick_.waiting.emplace_back();
    task.owner = owner;
    task.width = width;
    task.work = std::move(work);
    // Or a task might be inside the driver as that shuts down. A forked child inherits the registration.
    if (static constinit std::atomic_flag registered; !registered.test_and_set()) {
      static_cast<void>(std::atexit([] { for_this_process<Background>().stop(nullptr); }));
    }
    return true;
  }

  /// Null stands for every owner, and for good.
  void stop(const void* owner) {
    const auto is_theirs = [&](const Task& task) { return owner == nullptr || task.owner == owner; };
    std::unique_lock lock(mutex_);
    exiting_ |= owner == nullptr;
    quick_.waiting.remove_if(is_theirs);
    slow_.waiting.remove_if(is_theirs);
    for (Task& task : running_) {
      if (is_theirs(task)) task.stopped = true;
    }
    task_ended_.wait(lock, [&] { return std::ranges::none_of(running_, is_theirs); });
  }

 private:
  /// Adds a thread if the lane may have another, and says whether it has any. Needs the mutex.
  bool staff(Lane& lane, std::size_t most) {
    if (lane.threads >= most) return lane.threads > 0;
    if (std::thread added = start_thread([this, &lane] { serve(lane); }); added.joinable()) {
      added.detach();
      ++lane.threads;
    }
    return lane.threads > 0;
  }

  void serve(Lane& lane) {
    std::unique_lock lock(mutex_);
    for (bool may_wait = &lane == &slow_; !lane.waiting.empty();) {
      const auto task = lane.waiting.begin();
      running_.splice(running_.end(), lane.waiting, task);
      lock.unlock();
      const bool ended = run(*task, may_wait);
      const std::size_t width = ended ? 0 : task->width.value();
      lock.lock();
      may_wait = &lane == &slow_;
      if (ended || task->stopped) {
        running_.erase(task);
        task_ended_.notify_all();
      } else if (staff(slow_, width)) {
        slow_.waiting.splice(slow_.waiting.end(), running_, task);
      } else {  // Out of threads, so this one must wait after all.
        lane.waiting.splice(lane.waiting.begin(), running_, task);
        may_wait = true;
      }
    }
    --lane.threads;
  }

  std::mutex mutex_;
  std::condition_variable task_ended_;
  Lane quick_;
  Lane slow_;
  std::list<Task> running_;
  bool exiting_ = false;
};

}  // namespace

bool run_in_background(const void* owner, Width width, std::function<void()> task) {
  return for_this_process<Background>().add(owner, width, std::move(task));
}

void stop_background(const void* owner) { for_this_process<Background>().stop(owner); }

}  // namespace kjit
