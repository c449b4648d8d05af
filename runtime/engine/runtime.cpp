#include "kjit/runtime.hpp"

#include <utility>

#include "base/waiting.hpp"
#include "driver/tensor_map.hpp"
#include "engine/background.hpp"
#include "engine/diagnose.hpp"
#include "engine/engine.hpp"
#include "engine/prewarm.hpp"
#include "engine/winners.hpp"
#include "tune/tune.hpp"

namespace kjit {
namespace {

/// Runs what may wait, until `Config::cancelled` says otherwise. It has its own reference to the engine, so that exit()
/// can destroy a global Runtime while another thread is still waiting for a compile.
template <class Work>
decltype(auto) cancellably(std::shared_ptr<Engine> engine, Work work) {  // NOLINT(performance-unnecessary-value-param)
  const Duty ask([&cancelled = engine->config().cancelled](Progress) {
    if (cancelled && cancelled()) throw Cancelled();
  });
  try {
    return work(*engine);
  } catch (const Cancelled& cancelled) {
    throw Error(ErrorKind::kCancelled, cancelled.why);
  }
}

[[gnu::noinline]] const Module& load(const std::shared_ptr<Engine>& shared, const Spec& spec, int device) {
  if (const Module* module = shared->find_elsewhere(spec, device)) return *module;
  return cancellably(shared, [&](Engine& engine) -> const Module& { return engine.module(spec, device); });
}

[[gnu::noinline]] const Tuned& choose(const std::shared_ptr<Engine>& shared, const Spec& spec,
                                      std::span<const std::int64_t> sizes, std::size_t entry, int device) {
  const std::uint64_t elsewhere = shared->driver().started_context(device).id;
  if (const Tuned* tuned = shared->winners().find(elsewhere, spec, sizes, entry)) return *tuned;
  return cancellably(shared, [&](Engine& engine) -> const Tuned& {
    return engine.winners().choose(engine.driver().context(device), spec, sizes, entry);
  });
}

/// The spec resolved for the target, which by default is the current or first GPU's. Throws if it is refused.
std::pair<Spec, Target> compilable(Engine& engine, const Spec& spec, std::optional<Target> target) {
  const Target chosen = engine.destinations(target).front().target;
  const Spec resolved = engine.resolve(spec, chosen);
  if (const Support support = check(resolved, chosen); !support) throw Error(ErrorKind::kUnsupported, support.reason());
  return {resolved, chosen};
}

Inspection inspect_build(Engine& engine, const Spec& spec, std::optional<Target> target) {
  const Outcome outcome = engine.build(spec, engine.destinations(target).front(), {Purpose::kLook});
  const auto& [about, binary] = outcome.value().entry;
  Inspection inspection{.spec = engine.resolve(spec, outcome.target),
                        .target = about.target,
                        .key = about.id.recipe.hex(),
                        .compiler = about.compiler.name(),
                        .was_cached = !outcome.compiled_now,
                        .options = about.options,
                        .cubin = binary.cubin};
  if (outcome.compiled_now) inspection.differences = outcome.build->differences;
  for (const SourceDigest& source : about.sources) inspection.sources.push_back({source.name, source.digest.hex()});
  for (std::size_t index = 0; const EntryPoint& entry : binary.entries) {
    inspection.entries.push_back({about.entries[index++], entry.symbol, entry.resources});
  }
  return inspection;
}

}  // namespace

Runtime::Runtime(Config config) : engine_(std::make_shared<Engine>(std::move(config))) {}
Runtime::~Runtime() { stop_background(engine_.get()); }

const Template& Runtime::add(Declaration declaration) { return engine_->keep(Template(std::move(declaration))); }

void Runtime::reload(const Template& edited) { engine_->reload(edited); }

Support Runtime::can_use(const Spec& spec, std::optional<Target> target) {
  const TableKey question = engine_->question(spec, target);
  if (engine_->has_said_yes(question)) return Support::yes();
  return cancellably(engine_, [&](Engine& engine) { return engine.can_use(spec, target, question); });
}

// What a hit runs is marked hot and kept together: the driver's launch evicts it from the instruction cache each time.
[[gnu::hot]] Kernel Runtime::kernel(const Spec& spec, int device) {
  if (const Module* module = engine_->find_module(spec, device)) return {*module, 0};
  return {load(engine_, spec, device), 0};
}

[[gnu::hot]] const Tuned& Runtime::tuned(const Spec& spec, std::span<const std::int64_t> sizes, std::size_t entry,
                                         int device) {
  const Tuned* tuned = engine_->winners().find(engine_->driver().current_context_id(), spec, sizes, entry);
  if (tuned != nullptr && (device == kCurrentDevice || device == tuned->kernel.gpu().ordinal)) return *tuned;
  return choose(engine_, spec, sizes, entry, device);
}

std::vector<Tuning> Runtime::tune(std::span<const Example> examples, const TuneOptions& options) {
  return cancellably(engine_, [&](Engine& engine) { return kjit::tune(engine, examples, options); });
}

std::optional<Kernel> Runtime::try_kernel(const Spec& spec, int device) {
  const Module* module = engine_->find_module(spec, device);
  if (module == nullptr || is_tunable(spec.declaration())) module = engine_->try_module(spec, device);
  return module != nullptr ? std::optional(Kernel(*module, 0)) : std::nullopt;
}

TensorMap Runtime::tensor_map(const Tensor& tensor, const TensorMapOptions& options) {
  return encode_tensor_map(engine_->driver(), tensor, options);
}

std::vector<Prewarmed> Runtime::prewarm(std::span<const Spec> specs, const PrewarmOptions& options) {
  return cancellably(engine_, [&](Engine& engine) { return kjit::prewarm(engine, specs, options); });
}

void Runtime::preload(std::span<const Spec> specs, int device) {
  cancellably(engine_, [&](Engine& engine) { kjit::preload(engine, specs, device); });
}

Inspection Runtime::inspect(const Spec& spec, std::optional<Target> target) {
  return cancellably(engine_, [&](Engine& engine) { return inspect_build(engine, spec, target); });
}

std::string Runtime::ptx(const Spec& spec, std::optional<Target> target) {
  return cancellably(engine_, [&](Engine& engine) {
    const auto [resolved, chosen] = compilable(engine, spec, target);
    return engine.builder().compile(resolved, chosen, true).ptx;
  });
}

std::string Runtime::source(const Spec& spec, std::optional<Target> target) {
  return cancellably(engine_, [&](Engine& engine) {
    const auto [resolved, chosen] = compilable(engine, spec, target);
    const Recipe recipe = engine.builder().recipes().make(resolved, chosen, engine.builder().tools().search);
    std::string source = "// options: -arch=" + recipe.target;
    for (const std::string& option : recipe.options) source += " " + option;
    for (const std::string& entry : recipe.entries) source += "\n// entry: " + entry;
    return source + "\n" + recipe.sources.front().text;
  });
}

std::vector<Gpu> Runtime::gpus() {
  return cancellably(engine_, [](Engine& engine) { return engine.gpus(); });
}

std::vector<Finding> Runtime::diagnose() { return cancellably(engine_, kjit::diagnose); }
Stats Runtime::stats() const { return engine_->stats(); }
const Config& Runtime::config() const { return engine_->config(); }

}  // namespace kjit
