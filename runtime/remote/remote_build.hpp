#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"
#include "kjit/target.hpp"
#include "remote/lease.hpp"
#include "spec/recipe.hpp"

namespace kjit {

/// One build's dealings with the remote cache, which share one KJIT_REMOTE_TIMEOUT. With no server it does nothing.
class RemoteBuild {
 public:
  /// Among a build's sources, the template's own file follows the unit.
  static constexpr std::size_t kTemplateSource = 1;

  using Filter = std::function<bool(const Entry&)>;
  using Chooser = std::function<std::optional<Digest>(std::span<const Description>)>;

  RemoteBuild(RemoteCache* cache, const Spec& spec, Target target, const LineTables& lines);

  std::optional<Entry> find(const EntryId& id);
  /// This recipe's entry from the newest compiler that suits.
  std::optional<Entry> find_variant(const Digest& recipe, const Filter& is_loadable);
  /// The same for a host that lacks headers, and so the key: `choose` picks it from the builds of this template file.
  std::optional<Entry> find_in_family(const Digest& file, const Chooser& choose, const Filter& is_loadable);

  /// Whether to compile now. If not, another host is at it: `wait` for it, and look again.
  bool try_lease(const EntryId& id);
  void wait(std::string_view what);

  bool may_write() const { return cache_ != nullptr && cache_->allows(RemoteCache::Access::kWrite); }

  /// As engine/recipes.hpp encodes it. An upload doesn't wait.
  std::optional<std::string> find_survey(const Digest& name);
  void upload_survey(const Digest& name, std::string_view bytes);

  /// In the background, unless `waits`.
  void upload(const Entry& entry, bool waits);
  /// For an entry from the disk: uploads it if the server has no good copy, and waits.
  void replenish(const Entry& entry);

 private:
  std::vector<Entry> fetch_variants(const Digest& recipe);
  std::optional<Entry> newest(std::vector<Entry> variants, const Filter& is_loadable);
  std::optional<Entry> verify(const Digest& recipe, std::string_view part, std::string bytes);
  void list_in_family(const Description& build);

  RemoteCache* cache_;
  Target target_;
  std::uint64_t family_ = 0;
  RemoteCache::Budget budget_{};
  std::optional<remote::Lease> lease_;
};

}  // namespace kjit
