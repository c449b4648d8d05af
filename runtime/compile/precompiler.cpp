#include "compile/precompiler.hpp"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "base/capacity.hpp"
#include "base/fork_server.hpp"
#include "base/once.hpp"
#include "base/refusal.hpp"

namespace kjit {
namespace {

/// What a keeper takes beside its precompiled header, at most: NVRTC's own data, and the sources in it and in the host.
constexpr std::uint64_t kKeeperBytes = std::uint64_t{64} << 20U;

enum class Stage : std::uint8_t { kMaking, kReady, kUseless };

struct Keeper {
  const void* owner = nullptr;
  Digest subject;
  Stage stage = Stage::kMaking;
  std::shared_ptr<const ForkServer> server{};
  std::uint64_t bytes = 0;
  Clock::duration plain_time{};  ///< Of a compile that went without, while this one was being made.
};

/// The keepers of a process, the most recently used first. One that is taken out ends with the last call that uses it.
class Keepers {
 public:
  struct Answer {
    bool must_make = false;
    std::shared_ptr<const ForkServer> server{};  ///< If neither, the compile goes without.
  };

  Answer ask(const void* owner, const Digest& subject) {
    remove_if([](const Keeper& keeper) { return keeper.server && keeper.server->has_ended(); });
    std::unique_lock lock(mutex_);
    for (const Clock::time_point start = Clock::now();;) {
      const auto keeper = find(owner, subject);
      if (keeper == all_.end()) {
        all_.push_front({owner, subject});
        return {.must_make = true};
      }
      // Making one takes a little longer than a plain compile. So it is not worth waiting for at first, but it is once
      // such a compile has finished.
      if (keeper->stage != Stage::kMaking || Clock::now() - start >= keeper->plain_time / 2) {
        all_.splice(all_.begin(), all_, keeper);
        return {.server = keeper->server};
      }
      changed_.wait_for(lock, kWaitStep);
      lock.unlock();
      Duty::run_all();
      lock.lock();
    }
  }

  /// Replaces the keeper of that owner and subject, and ends the least recently used ones past the cap.
  void put(Keeper keeper, std::uint64_t cap) {
    {
      const std::scoped_lock lock(mutex_);
      const auto old = find(keeper.owner, keeper.subject);
      all_.splice(all_.begin(), all_, old != all_.end() ? old : all_.emplace(old));
      std::swap(all_.front(), keeper);
    }
    std::uint64_t total = 0;
    remove_if([&](const Keeper& kept) { return kept.bytes != 0 && (total += kept.bytes) > cap; });
  }

  void note_plain_time(const void* owner, const Digest& subject, Clock::duration time) {
    const std::scoped_lock lock(mutex_);
    if (const auto keeper = find(owner, subject); keeper != all_.end()) keeper->plain_time = time;
  }

  void remove_if(const std::function<bool(const Keeper&)>& is_doomed) {
    std::list<Keeper> doomed;  // Waited for once the mutex is free.
    const std::scoped_lock lock(mutex_);
    for (auto next = all_.begin(); next != all_.end();) {
      if (const auto keeper = next++; is_doomed(*keeper)) doomed.splice(doomed.end(), all_, keeper);
    }
    changed_.notify_all();
  }

 private:
  std::list<Keeper>::iterator find(const void* owner, const Digest& subject) {
    return std::ranges::find_if(all_, [&](const Keeper& one) { return one.owner == owner && one.subject == subject; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Keeper> all_;
};

/// Null where there is no room for one. Its heap counts against the worker's memory limit, and its file against the
/// cgroup's, most of which must stay with the host.
std::shared_ptr<const ForkServer> start_keeper(const CompileOrder& order, std::uint64_t cap) {
  std::uint64_t room = std::min(cap, memory_left() / 4);
  if (order.worker.memory_bytes != 0) room = std::min(room, order.worker.memory_bytes / 2);
  if (room <= kKeeperBytes) return nullptr;
  return std::make_shared<ForkServer>(order.worker, kKeepVerb,
                                      to_wire(order.library.native(), order.whole_recipe(), room - kKeeperBytes));
}

struct Reply {
  Compiled compiled;
  std::uint64_t pch_bytes = 0;
};

std::optional<Reply> compile_in(const ForkServer* server, const CompileOrder& order) {
  if (server == nullptr) return std::nullopt;
  const std::string bytes = server->call(to_wire(order.recipe->entries, order.with_ptx)).value_or("");
  if (bytes.empty()) return std::nullopt;
  Reply reply;
  from_wire(bytes, reply.compiled, reply.pch_bytes);
  return reply;
}

Compiled compile_plainly(const CompileOrder& order) {
  return compile(order.worker, order.library, order.whole_recipe(), order.with_ptx);
}

}  // namespace

Precompiler::~Precompiler() {
  for_this_process<Keepers>().remove_if([this](const Keeper& keeper) { return keeper.owner == this; });
}

Compiled Precompiler::compile(const CompileOrder& order) const {
  const Recipe& recipe = *order.recipe;
  if (!recipe.wants_pch || max_bytes_ == 0 || order.worker.path.empty()) return compile_plainly(order);

  auto& keepers = for_this_process<Keepers>();
  const Digest subject = wire_digest(order.compiler, recipe.target, recipe.options, digest_of(recipe.sources));
  auto [must_make, server] = keepers.ask(this, subject);
  if (!must_make && !server) {
    const Clock::time_point start = Clock::now();
    Compiled compiled = compile_plainly(order);
    keepers.note_plain_time(this, subject, Clock::now() - start);
    return compiled;
  }

  const auto forget = [&] {
    keepers.remove_if([&](const Keeper& keeper) { return keeper.owner == this && keeper.subject == subject; });
  };
  std::optional<Reply> reply;
  try {
    if (must_make) server = start_keeper(order, max_bytes_);
    reply = compile_in(server.get(), order);
  } catch (const Verdict&) {
    if (must_make) forget();
    throw;
  } catch (const Error&) {
    forget();  // It may be the keeper that is stuck.
    throw;
  } catch (...) {
    if (must_make) forget();
    throw;
  }

  if (reply && reply->pch_bytes != 0) {
    (*log_)(LogLevel::kDebug, "{} a precompiled header of {} MiB for {}", must_make ? "made" : "used",
            reply->pch_bytes >> 20U, order.what);
    if (must_make) keepers.put({this, subject, Stage::kReady, server, reply->pch_bytes + kKeeperBytes}, max_bytes_);
    return std::move(reply->compiled);
  }

  (*log_)(LogLevel::kDebug, "no precompiled header could be {} for {}", must_make ? "made" : "used", order.what);
  server.reset();
  forget();
  Compiled compiled = reply ? std::move(reply->compiled) : compile_plainly(order);
  // One that had worked may just have ended, and is made again. One that never did would only double each compile.
  if (must_make) keepers.put({this, subject, Stage::kUseless}, max_bytes_);
  return compiled;
}

}  // namespace kjit
