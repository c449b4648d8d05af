#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"
#include "kjit/target.hpp"
#include "remote/lease.hpp"

namespace kjit {

/// One build's dealings with the remote cache, which share one KJIT_REMOTE_TIMEOUT. With no server it does nothing.
class RemoteBuild {
 public:
  RemoteBuild(RemoteCache* cache, Target target);

  std::optional<Entry> find(const EntryId& id);
  /// This recipe's entry from the newest compiler that suits.
  std::optional<Entry> find_variant(const Digest& recipe, const std::function<bool(const Entry&)>& is_loadable);

  /// Whether to compile now. If not, another host is at it: `wait` for it, and look again.
  bool try_lease(const Digest& recipe);
  void wait(std::string_view what);

  /// In the background, unless `waits`.
  void upload(const Entry& entry, bool waits);
  /// For an entry from the disk: uploads it if the server has no good copy, and waits.
  void replenish(const Entry& entry);

 private:
  std::optional<Entry> verify(const Digest& recipe, std::string_view part, std::string bytes);

  RemoteCache* cache_;
  Target target_;
  RemoteCache::Budget budget_{};
  std::optional<remote::Lease> lease_;
};

}  // namespace kjit
