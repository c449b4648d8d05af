#include "engine/engine.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/background.hpp"
#include "engine/winners.hpp"

namespace kjit {
namespace {

/// A prewarm or an inspection keeps this much of what it built, so that children forked after it need not read the
/// disk.
constexpr std::uint64_t kMostSpareBytes = std::uint64_t{16} << 20U;

/// A later chdir must not change what a setting means. A bare library name is left for the loader to search.
Config pin_paths(Config config) {
  config.worker = absolute_path(config.worker);
  if (config.driver_library.has_parent_path()) config.driver_library = absolute_path(config.driver_library);
  for (Path& dir : config.kernel_path) dir = absolute_path(dir);
  return config;
}

}  // namespace

/// A spec that may outlive its template, as one in the background does.
class OwnedSpec {
 public:
  explicit OwnedSpec(const Spec& spec) : declaration_(std::make_shared<Declaration>(spec.declaration())), spec_(spec) {
    spec_.declaration_ = declaration_.get();
  }

  const Spec& get() const { return spec_; }

 private:
  std::shared_ptr<const Declaration> declaration_;
  Spec spec_;
};

const Build& Outcome::value() const {
  if (error) throw Error(*error);
  return *build;
}

Engine::Engine(Config config)
    : config_(pin_paths(std::move(config))),
      log_(config_.log_level, config_.log_sink),
      driver_(config_.driver_library),
      builder_(config_, log_, counters_, driver_),
      winners_(std::make_unique<Winners>(*this)) {}

Engine::~Engine() = default;

const Template& Engine::keep(Template added) {
  return templates_[{++template_count_}].get([&] { return std::move(added); });
}

void Engine::reload(const Template& edited) {
  start_generation(edited.id());
  for (std::uint64_t place = template_count_; place > 0; --place) {
    const Template* copy = templates_[{place}].peek();
    if (copy == nullptr || copy->id() == edited.id() || copy->declaration().fields.empty()) continue;
    const auto origin = [](const Declaration& of) { return std::tie(of.name, of.file, of.source, of.entries); };
    if (origin(copy->declaration()) == origin(edited.declaration())) start_generation(copy->id());
  }
}

void Engine::start_generation(std::uint64_t template_id) {
  ++generations_[{template_id}];
  hits_.for_each(template_id, [](auto& hit) { hit = nullptr; });
  yeses_.for_each(template_id, [](auto& yes) { yes = false; });
  winners_->forget(template_id);
}

const Module& Engine::unrecorded_module(const Context& context, const Spec& spec) {
  return *modules_[current(spec, context.id)].offer([&] {
    const Outcome outcome = build_loadable(spec, {context.gpu->target, true});
    const Binary& binary = outcome.value().entry.binary;
    const Spec resolved = resolve(spec, outcome.target);
    const Module::Options options{resolved.text(outcome.target), resolved.uses_pdl(), config_.clusters};
    auto loaded =
        timed(counters_.load_nanoseconds, [&] { return std::make_unique<Module>(driver_, context, binary, options); });
    ++counters_.memory_entries;
    return loaded;
  });
}

const Module& Engine::module_in(const Context& context, const Spec& spec) {
  std::atomic<const Module*>& hit = hits_[{spec.template_id(), context.id, spec.values()}];
  if (const Module* finished = hit.load(std::memory_order_acquire)) return *finished;
  const std::uint64_t began_in = generation(spec);
  const Module& module = unrecorded_module(context, spec);
  if (recorder_.record(spec)) hit = &module;
  if (generation(spec) != began_in) hit = nullptr;  // The reload may have passed this slot already.
  return module;
}

const Module* Engine::try_module(const Spec& spec, int device) {
  const Context context = driver_.started_context(device);
  const Once<Module>* slot = modules_.find(current(spec, context.id));
  if (const Module* loaded = slot != nullptr && winners_->are_loaded(context, spec) ? slot->peek() : nullptr) {
    try {
      const Duty never_wait([](Progress) { throw Cancelled(); });
      return &module_in(context, spec);  // Which records it, if that has not worked yet.
    } catch (const Cancelled&) {
      return loaded;
    }
  }

  // Until there is a context, the device stands for it. No id is as large as an ordinal's complement.
  if (context.gpu != nullptr) device = context.gpu->ordinal;
  if (device == kCurrentDevice) device = 0;
  const std::uint64_t place = context.id != 0 ? context.id : ~std::uint64_t{static_cast<std::uint32_t>(device)};
  Errand& errand = errands_[current(spec, place)];
  const pid_t self = getpid();
  if (errand.running_in == self || errand.refusal.standing() != nullptr) return nullptr;

  const OwnedSpec owned(spec);
  if (errand.running_in.exchange(self) == self) return nullptr;
  const auto task = [this, &errand, owned, context, device] { run_errand(errand, owned.get(), context, device); };
  if (!run_in_background(this, {config_.jobs}, task)) errand.running_in = 0;
  return nullptr;
}

void Engine::run_errand(Errand& errand, const Spec& spec, Context context, int device) {
  try {
    errand.refusal.attempt(Refusal::Retry::kEagerly, false, [&] {
      if (context.id == 0) context = driver_.context(device);
      winners_->load(context, spec);
      return &module_in(context, spec);
    });
  } catch (const std::exception& error) {
    log_refusal(spec, Target(), error.what());
  }
  errand.running_in = 0;
}

Engine::BuildSlot& Engine::slot_of(const Spec& resolved, Target target) {
  return builds_[current(resolved, static_cast<std::uint64_t>(target.sm))];
}

Outcome Engine::build_exactly(const Spec& spec, Target target, Request request) {
  const Spec resolved = resolve(spec, target);
  BuildSlot& slot = slot_of(resolved, target);
  Outcome outcome{.target = target, .build = slot.build.peek()};
  if (outcome.build != nullptr) return outcome;
  if (const Error* refusal = slot.refusal.standing(request.insists())) return {.target = target, .error = *refusal};

  const auto make = [&] {
    if (const Support support = check(resolved, target); !support)
      throw Verdict(ErrorKind::kUnsupported, support.reason());
    return std::make_unique<Build>(builder_.build(resolved, target, request));
  };
  try {
    const Build* kept = slot.build.offer([&] {
      std::unique_ptr<Build> build = slot.refusal.attempt(Refusal::Retry::kEagerly, request.insists(), make);
      outcome.compiled_now = !build->was_cached;
      if (request.purpose == Purpose::kUse || has_room_for(*build)) return build;
      outcome.owner = std::move(build);
      return std::unique_ptr<Build>();
    });
    outcome.build = outcome.owner ? outcome.owner.get() : kept;
  } catch (const Error& error) {
    outcome.error = error;
  }
  return outcome;
}

bool Engine::has_room_for(const Build& build) {
  std::uint64_t bytes = build.entry.binary.cubin.size();
  for (const SourceDigest& source : build.entry.description.sources) bytes += sizeof(source) + source.name.size();
  return (spare_bytes_ += bytes) <= kMostSpareBytes;
}

Outcome Engine::build(const Spec& spec, Destination destination, Request request) {
  const Target fallback = first_of_family(destination.target);
  if (!destination.is_gpu || fallback == destination.target ||
      arch_name(spec.declaration(), destination.target).ends_with('a')) {
    return build_exactly(spec, destination.target, request);
  }
  const auto calls_for_fallback = [](const Error& error) {
    return error.kind() != ErrorKind::kCompile && error.kind() != ErrorKind::kIo;
  };

  // Once the family's build has served, it goes on serving: to try the GPU's own again might be to compile after a yes.
  const BuildSlot& own = slot_of(resolve(spec, destination.target), destination.target);
  const Error* earlier = own.build.peek() == nullptr && !request.insists() ? own.refusal.latest() : nullptr;
  if (earlier != nullptr && calls_for_fallback(*earlier)) {
    if (const Build* served = slot_of(resolve(spec, fallback), fallback).build.peek()) return {fallback, served};
  }

  Outcome outcome = build_exactly(spec, destination.target, request);
  if (!outcome.error || !calls_for_fallback(*outcome.error)) return outcome;
  Outcome second = build_exactly(spec, fallback, request);
  // An unknown arch is not the cause if the one that NVRTC does know fails in its own way, nor a miss if a read failed.
  const ErrorKind kind = outcome.error->kind();
  const bool second_says_more = second.error && second.error->kind() != kind &&
                                (kind == ErrorKind::kUnsupported || second.error->kind() == ErrorKind::kIo);
  return !second.error || second_says_more ? second : outcome;
}

Outcome Engine::build_loadable(const Spec& spec, Destination destination, Request request) {
  Outcome outcome = build(spec, destination, request);
  const std::optional<int> version = outcome.build != nullptr && destination.is_gpu ? driver_.version() : std::nullopt;
  if (!version || driver_loads(*version, outcome.build->entry.description.compiler)) return outcome;
  const CompilerVersion compiler = outcome.build->entry.description.compiler;
  return {
      .target = outcome.target,
      .error = Error(
          ErrorKind::kToolchain,
          text("{} was built by {}, but the driver supports only CUDA {}.{}; update the driver, or use an "
               "NVRTC {}.x through KJIT_NVRTC_LIBRARY",
               label(spec, outcome.target), compiler.name(), *version / 1000, *version % 1000 / 10, *version / 1000))};
}

void Engine::log_refusal(const Spec& spec, Target target, std::string_view reason) {
  const std::uint64_t hash = Digest::of(reason).low;
  if (slot_of(spec, target).logged_reason.exchange(hash) != hash) log_(LogLevel::kWarn, "{}", reason);
}

Support Engine::can_use(const Spec& spec, std::optional<Target> target, const TableKey& question) {
  const auto no = [&](std::string reason) {
    log_refusal(spec, target.value_or(Target()), reason);
    return Support::no(std::move(reason));
  };
  const std::uint64_t began_in = generation(spec);
  try {
    // A broken rule is a better reason than a missing GPU.
    if (const Support support = check(spec); !support) return no(support.reason());
    for (const Destination destination : destinations(target)) {
      const Outcome outcome = build_loadable(spec, destination);
      if (outcome.error) return no(outcome.error->what());
      winners_->build(spec, *outcome.build, destination);
    }
    // With neither a target nor a context, the answer is for the visible GPUs, which may yet change.
    if (recorder_.record(spec) && question.second != 0) yeses_[question] = true;
    if (generation(spec) != began_in) yeses_[question] = false;
    return Support::yes();
  } catch (const Error& error) {
    return no(spec.declaration().name + ": " + error.what());
  }
}

std::vector<Destination> Engine::destinations(std::optional<Target> target) {
  if (target) return {{*target, false}};
  const Gpu* gpu = driver_.version() ? driver_.current_gpu() : nullptr;
  return gpu != nullptr ? std::vector<Destination>{{gpu->target, true}} : local_gpus();
}

std::vector<Destination> Engine::local_gpus(Request request) {
  std::vector<Destination> destinations;
  try {
    for (const Gpu& gpu : gpus(request)) {
      if (std::ranges::find(destinations, gpu.target, &Destination::target) == destinations.end()) {
        destinations.push_back({gpu.target, true});
      }
    }
  } catch (const Error& error) {
    fail(error.kind(), "no arch was named, such as sm_90, and there is no GPU to take it from: {}", error.what());
  }
  return destinations;
}

}  // namespace kjit
