#include "kjit/runtime.hpp"

#include <utility>

#include "engine/diagnose.hpp"
#include "engine/engine.hpp"
#include "engine/prewarm.hpp"

// Whatever may compile works on its own reference to the engine. A global Runtime can then be destroyed by exit() while
// another thread is still waiting for a compile.

namespace kjit {

Runtime::Runtime(Config config) : engine_(std::make_shared<Engine>(std::move(config))) {}
Runtime::~Runtime() = default;

const Template& Runtime::add(Declaration declaration) { return engine_->keep(Template(std::move(declaration))); }

Support Runtime::can_use(const Spec& spec, std::optional<Target> target) {
  return std::shared_ptr(engine_)->can_use(spec, target);
}

// What a hit runs is marked hot and kept together: the driver's launch evicts it from the instruction cache each time.
[[gnu::hot]] Kernel Runtime::kernel(const Spec& spec, int device) {
  if (const Module* module = engine_->find_module(spec, device)) return {*module, 0};
  return {std::shared_ptr(engine_)->module(spec, device), 0};
}

std::vector<Prewarmed> Runtime::prewarm(std::span<const Spec> specs, const PrewarmOptions& options) {
  return kjit::prewarm(*std::shared_ptr(engine_), specs, options);
}

void Runtime::preload(std::span<const Spec> specs, int device) {
  kjit::preload(*std::shared_ptr(engine_), specs, device);
}

Inspection Runtime::inspect(const Spec& spec, std::optional<Target> target) {
  const std::shared_ptr<Engine> engine = engine_;
  const Outcome outcome = engine->build(spec, engine->destinations(target).front());
  const auto& [about, binary] = outcome.value().entry;
  Inspection inspection{.spec = engine->resolve(spec, outcome.target),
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

std::string Runtime::ptx(const Spec& spec, std::optional<Target> target) {
  const std::shared_ptr<Engine> engine = engine_;
  const Target chosen = engine->destinations(target).front().target;
  const Spec resolved = engine->resolve(spec, chosen);
  if (const Support support = check(resolved, chosen); !support) throw Error(ErrorKind::kUnsupported, support.reason());
  return engine->builder().compile(resolved, chosen, true).ptx;
}

std::vector<Gpu> Runtime::gpus() { return std::shared_ptr(engine_)->gpus(); }
std::vector<Finding> Runtime::diagnose() { return kjit::diagnose(*std::shared_ptr(engine_)); }
Stats Runtime::stats() const { return engine_->stats(); }
const Config& Runtime::config() const { return engine_->config(); }

}  // namespace kjit
