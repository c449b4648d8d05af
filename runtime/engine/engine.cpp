#include "engine/engine.hpp"

#include <algorithm>
#include <utility>

namespace kjit {
namespace {

/// A later chdir must not change what a setting means. A bare library name is left for the loader to search.
Config pin_paths(Config config) {
  config.worker = absolute_path(config.worker);
  if (config.driver_library.has_parent_path()) config.driver_library = absolute_path(config.driver_library);
  for (Path& dir : config.kernel_path) dir = absolute_path(dir);
  return config;
}

}  // namespace

const Build& Outcome::value() const {
  if (error) throw Error(*error);
  return *build;
}

Engine::Engine(Config config)
    : config_(pin_paths(std::move(config))),
      log_(config_.log_level, config_.log_sink),
      driver_(config_.driver_library),
      builder_(config_, log_, counters_, driver_) {}

const Template& Engine::keep(Template added) {
  return templates_[{++template_count_}].get([&] { return std::move(added); });
}

const Module& Engine::module(const Spec& spec, int device) {
  const Context context = driver_.context(device);
  bool loaded_now = false;
  const Module& module = modules_[{spec.template_id(), context.id, spec.values()}].get([&] {
    loaded_now = true;
    const Outcome outcome = build_loadable(spec, {context.gpu->target, true});
    const Binary& binary = outcome.value().entry.binary;
    const Spec resolved = resolve(spec, outcome.target);
    return timed(counters_.load_nanoseconds, [&] {
      return Module(driver_.api(), context, binary,
                    {resolved.text(outcome.target), resolved.uses_pdl(), config_.clusters});
    });
  });
  if (loaded_now) {
    ++counters_.memory_entries;
    recorder_.record(spec);
  }
  return module;
}

Engine::BuildSlot& Engine::slot_of(const Spec& resolved, Target target) {
  return builds_[{resolved.template_id(), static_cast<std::uint64_t>(target.sm), resolved.values()}];
}

Outcome Engine::build_exactly(const Spec& spec, Target target, bool prewarming) {
  const Spec resolved = resolve(spec, target);
  BuildSlot& slot = slot_of(resolved, target);
  const auto standing_refusal = [&]() -> const Error* {
    const Error* refusal = slot.refusal.peek();
    return refusal != nullptr && prewarming && refusal->kind() == ErrorKind::kNotCached ? nullptr : refusal;
  };

  Outcome outcome{.target = target, .build = slot.build.peek()};
  if (outcome.build != nullptr) return outcome;
  if (const Error* refusal = standing_refusal()) return {.target = target, .error = *refusal};
  try {
    outcome.build = &slot.build.get([&] {
      if (const Error* refusal = standing_refusal()) throw Error(*refusal);  // From the thread we waited for.
      try {
        if (const Support support = check(resolved, target); !support)
          throw Error(ErrorKind::kUnsupported, support.reason());
        Build build = builder_.build(resolved, target, prewarming || !config_.no_compile);
        outcome.compiled_now = !build.was_cached;
        return build;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kIo) slot.refusal.get([&] { return error; });
        throw;
      }
    });
  } catch (const Error& error) {
    outcome.error = error;
  }
  return outcome;
}

Outcome Engine::build(const Spec& spec, Destination destination, bool prewarming) {
  Outcome outcome = build_exactly(spec, destination.target, prewarming);
  if (!outcome.error || !destination.is_gpu) return outcome;
  const ErrorKind kind = outcome.error->kind();
  const Target fallback = first_of_family(destination.target);
  if (fallback == destination.target || spec.declaration().arch_specific) return outcome;
  if (kind == ErrorKind::kCompile || kind == ErrorKind::kIo) return outcome;
  Outcome second = build_exactly(spec, fallback, prewarming);
  // An unknown arch is not the cause if the one that NVRTC does know fails in its own way.
  const bool second_says_more = second.error && kind == ErrorKind::kUnsupported && second.error->kind() != kind;
  return !second.error || second_says_more ? second : outcome;
}

Outcome Engine::build_loadable(const Spec& spec, Destination destination, bool prewarming) {
  Outcome outcome = build(spec, destination, prewarming);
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

Support Engine::can_use(const Spec& spec, std::optional<Target> target) {
  const auto no = [&](const std::string& reason) {
    if (!slot_of(spec, target.value_or(Target())).logged.test_and_set()) log_(LogLevel::kWarn, "{}", reason);
    return Support::no(reason);
  };
  try {
    // A broken rule is a better reason than a missing GPU.
    if (const Support support = check(spec); !support) return no(support.reason());
    for (const Destination destination : destinations(target)) {
      if (const Outcome outcome = build_loadable(spec, destination); outcome.error) return no(outcome.error->what());
    }
    recorder_.record(spec);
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

std::vector<Destination> Engine::local_gpus() {
  std::vector<Destination> destinations;
  try {
    for (const Gpu& gpu : gpus()) {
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
