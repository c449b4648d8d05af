#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/insert_only_table.hpp"
#include "base/log.hpp"
#include "base/once.hpp"
#include "base/refusal.hpp"
#include "driver/driver.hpp"
#include "driver/module.hpp"
#include "engine/builder.hpp"
#include "engine/counters.hpp"
#include "engine/recorder.hpp"
#include "spec/family.hpp"

namespace kjit {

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
  bool compiled_now = false;             ///< By the call that gave this outcome.
  std::shared_ptr<const Build> owner{};  ///< Of a build that the engine did not keep.

  /// Throws the error, if there is one.
  const Build& value() const;
};

class Winners;

/// A Runtime's state: the builds and modules in memory, and the way to more.
class Engine {
 public:
  explicit Engine(Config config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// The hit: one driver call and one probe. Null if the current context doesn't have the module, or isn't on `device`.
  [[gnu::always_inline]] const Module* find_module(const Spec& spec, int device) {
    const Module* module = find_in(driver_.current_context_id(), spec);
    return module != nullptr && (device == kCurrentDevice || device == module->gpu().ordinal) ? module : nullptr;
  }

  /// The hit for a thread whose current context, if it has one, is not the one to launch in.
  const Module* find_elsewhere(const Spec& spec, int device) {
    return find_in(driver_.started_context(device).id, spec);
  }

  const Module& module(const Spec& spec, int device) { return module_in(driver_.context(device), spec); }
  const Module& module_in(const Context& context, const Spec& spec);
  /// The same for a spec that is only tried: it doesn't enter the manifest of `Config::record`.
  const Module& unrecorded_module(const Context& context, const Spec& spec);
  /// Null unless it is loaded, and then the background sees to that. Call `stop_background(this)` before destroying
  /// this.
  const Module* try_module(const Spec& spec, int device);

  /// Each spec is built once for a target, however many threads ask.
  Outcome build(const Spec& spec, Destination destination, Request request = {});
  /// `build`, and for a GPU whether its driver can load the result.
  Outcome build_loadable(const Spec& spec, Destination destination, Request request = {});

  /// Names a question for `can_use`. With no target, the current context stands for its GPU. No id is as large as an
  /// arch's complement.
  TableKey question(const Spec& spec, std::optional<Target> target) const {
    const std::uint64_t place = target ? ~static_cast<std::uint64_t>(target->sm) : driver_.current_context_id();
    return {spec.template_id(), place, spec.values()};
  }
  /// Only a reload takes a yes back, so to give it again takes one probe.
  bool has_said_yes(const TableKey& question) {
    const std::atomic<bool>* yes = yeses_.find(question);
    return yes != nullptr && yes->load(std::memory_order_acquire);
  }
  Support can_use(const Spec& spec, std::optional<Target> target, const TableKey& question);

  /// The target, else the current context's GPU, else `local_gpus`.
  std::vector<Destination> destinations(std::optional<Target> target);
  /// One for each kind of local GPU.
  std::vector<Destination> local_gpus(Request request = {});
  const std::vector<Gpu>& gpus(Request request = {}) { return driver_.gpus(builder_.worker(), request.insists()); }

  /// Warns, unless that was the spec's last reason too.
  void log_refusal(const Spec& spec, Target target, std::string_view reason);

  Spec resolve(const Spec& spec, Target target) const { return spec.resolved(target, config_.pdl); }
  const Template& keep(Template added);

  /// Starts a new generation of the template and of the copies that typed ops made of it, which shares no build or
  /// module with the earlier ones. Those stay, for whoever holds them.
  void reload(const Template& edited);
  std::uint64_t generation(const Spec& spec) {
    const std::atomic<std::uint64_t>* reloads = generations_.find({spec.template_id()});
    return reloads != nullptr ? reloads->load() : 0;
  }

  const Config& config() const { return config_; }
  const Log& log() const { return log_; }
  Stats stats() const { return counters_.snapshot(); }
  Driver& driver() { return driver_; }
  Builder& builder() { return builder_; }
  Winners& winners() { return *winners_; }

 private:
  struct BuildSlot {
    Once<Build> build;
    Refusal refusal;
    std::atomic<std::uint64_t> logged_reason{0};  ///< Its hash.
  };
  /// The background's work on one module.
  struct Errand {
    std::atomic<pid_t> running_in{0};  ///< A forked child has none of its parent's threads.
    Refusal refusal;
  };

  [[gnu::always_inline]] const Module* find_in(std::uint64_t context_id, const Spec& spec) {
    const std::atomic<const Module*>* hit = hits_.find({spec.template_id(), context_id, spec.values()});
    return hit != nullptr ? hit->load(std::memory_order_acquire) : nullptr;
  }

  /// A key in the template's present generation. Ids count up from 1, which leaves their top bits free.
  TableKey current(const Spec& spec, std::uint64_t place) {
    return {spec.template_id() | generation(spec) << 40U, place, spec.values()};
  }

  void start_generation(std::uint64_t template_id);
  void run_errand(Errand& errand, const Spec& spec, Context context, int device);
  BuildSlot& slot_of(const Spec& resolved, Target target);
  Outcome build_exactly(const Spec& spec, Target target, Request request);
  bool has_room_for(const Build& build);

  Config config_;
  Log log_;
  Counters counters_;
  Driver driver_;
  Builder builder_;
  Recorder recorder_{config_, log_};
  std::atomic<std::uint64_t> template_count_{0};
  std::atomic<std::uint64_t> spare_bytes_{0};  ///< Of the builds that were not asked for to be used.
  InsertOnlyTable<Once<Template>, 64> templates_;
  InsertOnlyTable<BuildSlot, 1024> builds_;
  InsertOnlyTable<std::atomic<std::uint64_t>, 16> generations_;
  InsertOnlyTable<Once<Module>, 1024> modules_;
  /// The latest generation's module, once it has been recorded too, so that a hit need ask about neither.
  InsertOnlyTable<std::atomic<const Module*>, 4096> hits_;
  InsertOnlyTable<Errand, 256> errands_;
  InsertOnlyTable<std::atomic<bool>, 256> yeses_;
  std::unique_ptr<Winners> winners_;
};

}  // namespace kjit
