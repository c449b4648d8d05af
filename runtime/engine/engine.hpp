#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "base/insert_only_table.hpp"
#include "base/log.hpp"
#include "base/once.hpp"
#include "driver/driver.hpp"
#include "driver/module.hpp"
#include "engine/builder.hpp"
#include "engine/counters.hpp"
#include "engine/recorder.hpp"

namespace kjit {

/// A cubin runs on the later minor versions of its major one. So this target serves a GPU that is newer than NVRTC, and
/// one cache prewarmed for it serves the family.
inline Target first_of_family(Target gpu) { return {gpu.sm / 10 * 10}; }

/// What a build is for.
struct Destination {
  Target target;
  /// A GPU's own arch, for which `first_of_family` will do, as against an arch that somebody named.
  bool is_gpu = false;
};

/// A build, or why there is none.
struct Outcome {
  Target target;
  const Build* build = nullptr;
  std::optional<Error> error{};
  bool compiled_now = false;  ///< By the call that gave this outcome.

  /// Throws the error, if there is one.
  const Build& value() const;
};

/// A Runtime's state: the builds and modules in memory, and the way to more.
class Engine {
 public:
  explicit Engine(Config config);

  /// The hit: one driver call and one probe. Null if the current context doesn't have the module, or isn't on `device`.
  [[gnu::always_inline]] const Module* find_module(const Spec& spec, int device) {
    const Once<Module>* slot = modules_.find({spec.template_id(), driver_.current_context_id(), spec.values()});
    const Module* module = slot != nullptr ? slot->peek() : nullptr;
    return module != nullptr && (device == kCurrentDevice || device == module->gpu().ordinal) ? module : nullptr;
  }

  const Module& module(const Spec& spec, int device);

  /// Each spec is built once for a target, however many threads ask. Prewarming compiles even under `no_compile`.
  Outcome build(const Spec& spec, Destination destination, bool prewarming = false);
  /// `build`, and for a GPU whether its driver can load the result.
  Outcome build_loadable(const Spec& spec, Destination destination, bool prewarming = false);

  Support can_use(const Spec& spec, std::optional<Target> target);

  /// The target, else the current context's GPU, else `local_gpus`.
  std::vector<Destination> destinations(std::optional<Target> target);
  /// One for each kind of local GPU.
  std::vector<Destination> local_gpus();
  const std::vector<Gpu>& gpus() { return driver_.gpus(builder_.worker()); }

  Spec resolve(const Spec& spec, Target target) const { return spec.resolved(target, config_.pdl); }
  const Template& keep(Template added);

  const Config& config() const { return config_; }
  const Log& log() const { return log_; }
  Stats stats() const { return counters_.snapshot(); }
  Driver& driver() { return driver_; }
  Builder& builder() { return builder_; }

 private:
  struct BuildSlot {
    Once<Build> build;
    Once<Error> refusal;  ///< A later prewarm may still fill `build`, which then counts.
    std::atomic_flag logged;
  };

  BuildSlot& slot_of(const Spec& resolved, Target target);
  Outcome build_exactly(const Spec& spec, Target target, bool prewarming);

  Config config_;
  Log log_;
  Counters counters_;
  Driver driver_;
  Builder builder_;
  Recorder recorder_{config_, log_};
  std::atomic<std::uint64_t> template_count_{0};
  InsertOnlyTable<Once<Template>, 64> templates_;
  InsertOnlyTable<BuildSlot, 1024> builds_;
  InsertOnlyTable<Once<Module>, 4096> modules_;
};

}  // namespace kjit
