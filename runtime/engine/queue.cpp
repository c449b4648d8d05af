#include "engine/queue.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "base/capacity.hpp"
#include "base/once.hpp"

namespace kjit {
namespace {

/// A server fills its memory as it starts, so this is measured again when it is a second old.
std::size_t room_for_compiles() {
  static constinit std::atomic<std::size_t> room{0};
  static constinit std::atomic<Clock::time_point> measured{};
  if (room == 0 || Clock::now() - measured.load() > std::chrono::seconds(1)) {
    room = compiles_that_fit(usable_cores());
    measured = Clock::now();
  }
  return room;
}

struct Queue {
  std::mutex mutex;
  std::size_t running = 0;
  std::deque<std::condition_variable*> line;

  /// A lone compile always has room, which saves it from reading the cgroups.
  bool admit(Width width) {
    if (running > 0 && running >= width.value()) return false;
    ++running;
    return true;
  }

  void wake_first() const {
    if (!line.empty()) line.front()->notify_one();
  }
};

/// A place in the line, for a scope.
class Place {
 public:
  explicit Place(Queue& queue) : queue_(&queue) {
    const std::scoped_lock lock(queue.mutex);
    queue.line.push_back(&called_);
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
    const std::scoped_lock lock(queue_->mutex);
    std::erase(queue_->line, &called_);
    queue_->wake_first();
  }

  bool is_admitted_within_a_step(Width width) {
    std::unique_lock lock(queue_->mutex);
    return called_.wait_for(lock, kWaitStep, [&] { return queue_->line.front() == &called_ && queue_->admit(width); });
  }

 private:
  Queue* queue_;
  std::condition_variable called_;
};

}  // namespace

std::size_t Width::value() const { return setting != 0 ? setting : std::max(asked, room_for_compiles()); }

bool Turn::try_take() {
  if (taken_) return true;
  auto& queue = for_this_process<Queue>();
  const std::scoped_lock lock(queue.mutex);
  return taken_ = queue.line.empty() && queue.admit(width_);
}

void Turn::take() {
  if (try_take()) return;
  Place place(for_this_process<Queue>());
  while (!place.is_admitted_within_a_step(width_)) Duty::run_all();
  taken_ = true;
}

void Turn::give_back() {
  if (!std::exchange(taken_, false)) return;
  auto& queue = for_this_process<Queue>();
  const std::scoped_lock lock(queue.mutex);
  --queue.running;
  queue.wake_first();
}

}  // namespace kjit
