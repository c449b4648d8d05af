#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/record_keeper.hpp"
#include "kjit/tuning.hpp"
#include "spec/tunables.hpp"

namespace kjit {

/// "NVIDIA H200, 132 SMs". The count tells MIG slices and cut-down boards apart.
std::string model_of(const Gpu& gpu);

/// Serves the winners of tuning. A spec's records are read once, and again after a tuning or a reload here, so that the
/// winners which `build` or `load` covered are those that calls get.
class Winners {
 public:
  explicit Winners(Engine& engine) : engine_(&engine), records_(engine) {}

  /// The hit: one probe. Null if this context has not been asked for this bucket.
  [[gnu::always_inline]] const Tuned* find(std::uint64_t context_id, const Spec& spec,
                                           std::span<const std::int64_t> sizes, std::size_t entry) {
    const std::atomic<const Tuned*>* hit =
        hits_.find({spec.template_id(), context_id, Call(spec, sizes, entry).words()});
    return hit != nullptr ? hit->load(std::memory_order_acquire) : nullptr;
  }
  const Tuned& choose(const Context& context, const Spec& spec, std::span<const std::int64_t> sizes, std::size_t entry);

  /// Builds the winners of a spec for every GPU model that its own cubin serves, or loads those for one. A winner that
  /// can't be built is logged and passed over.
  void build(const Spec& spec, const Build& built, Destination destination);
  void load(const Context& context, const Spec& spec);
  /// Whether `load` has covered the winners that calls now get. It never waits.
  bool are_loaded(const Context& context, const Spec& spec);

  /// The winners for any GPU, by the records as they are now.
  std::vector<Spec> recorded(const Spec& spec, const Digest& key);

  void forget(std::uint64_t template_id);

  RecordKeeper& records() { return records_; }
  static Tuned entry_of(const Spec& spec, const Module& module, std::size_t entry) {
    return {spec, Kernel(module, 0).entry(entry)};
  }

 private:
  /// A spec's values, the entry point, and the sizes' buckets at a byte each under a leading 1.
  class Call {
   public:
    // NOLINTNEXTLINE(*-member-init): only the words that are written are read.
    [[gnu::always_inline]] Call(const Spec& spec, std::span<const std::int64_t> sizes, std::size_t entry) {
      for (const std::int64_t value : spec.values()) words_[count_++] = value;
      std::int64_t buckets = 1;
      for (const std::int64_t size : sizes.first(std::min(sizes.size(), Template::kMaxTunedBy + 1)))
        buckets = buckets * 256 + bucket_of(size);
      words_[count_++] = buckets;
      words_[count_++] = static_cast<std::int64_t>(entry);
    }
    std::span<const std::int64_t> words() const { return {words_.data(), count_}; }

   private:
    std::array<std::int64_t, Spec::kMaxParams + 2> words_;
    std::size_t count_ = 0;
  };

  /// A record that fits a spec, and the spec that it names.
  struct Choice {
    const Contest* contest;
    Spec spec;
  };

  std::uint64_t epoch(const Spec& spec) { return epochs_[{spec.template_id()}].load(); }
  TableKey loading(const Context& context, const Spec& spec) {
    return {spec.template_id() | epoch(spec) << 40U, context.id, spec.values()};
  }
  std::vector<Choice> choices(const Spec& spec, const Build& built);
  std::vector<Choice> choices(const Spec& spec, const Gpu& gpu);
  bool can_build(const Spec& winner, Destination destination);

  Engine* engine_;
  RecordKeeper records_;
  InsertOnlyTable<std::atomic<std::uint64_t>, 16> epochs_;  ///< By template: how often it was forgotten.
  InsertOnlyTable<Once<std::vector<Record>>, 64> known_;
  InsertOnlyTable<std::atomic<bool>, 64> loaded_;
  InsertOnlyTable<Once<Tuned>, 256> chosen_;
  InsertOnlyTable<std::atomic<const Tuned*>, 1024> hits_;
};

}  // namespace kjit
