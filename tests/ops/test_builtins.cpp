// What holds for every op in the registry.

#include "engine/engine.hpp"
#include "kjit/ops/registry.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

constexpr std::array kTargets{Target{80}, Target{90}, Target{100}, Target{120}};

/// For each op and target. Each target takes other ones from a large common set.
constexpr std::size_t kSamples = 4;

std::vector<Spec> common_set(const Template& op) {
  std::vector<Spec> specs;
  for (const std::string& line : op.declaration().common) std::ranges::copy(op.expand(line), std::back_inserter(specs));
  return specs;
}

std::vector<Spec> sample(const std::vector<Spec>& specs, std::size_t turn) {
  if (specs.size() <= kSamples) return specs;
  std::vector<Spec> chosen;
  for (std::size_t place = turn; place < kSamples * kTargets.size(); place += kTargets.size()) {
    chosen.push_back(specs[place * specs.size() / (kSamples * kTargets.size())]);
  }
  return chosen;
}

bool holds(const std::string& ptx, const char* instruction) { return ptx.find(instruction) != std::string::npos; }

TEST_CASE("every op has a summary, and a common set that its own rules allow") {
  for (const Template* op : ops::builtins()) {
    INFO(op->name());
    CHECK(&ops::builtin(op->name()) == op);
    CHECK_FALSE(op->declaration().summary.empty());
    CHECK_FALSE(common_set(*op).empty());
    for (const Spec& spec : common_set(*op)) CHECK(answer(check(spec, kSm80)) == "yes");
  }
}

TEST_CASE_METHOD(Fixture, "no op includes a header of the toolkit") {
  Engine engine(config);
  for (const Template* op : ops::builtins()) {
    const Spec spec = common_set(*op).at(0).resolved(kSm90);
    for (const Source& source : make_recipe(spec, kSm90, engine.builder().tools().search).sources) {
      INFO(op->name() << " includes " << source.name);
      CHECK((source.name.starts_with("kjit") || source.name == op->name() + ".cuh"));
    }
  }
}

TEST_CASE_METHOD(Fixture, "a load that could pass the PDL wait shows in the PTX as ld.global.nc") {
  Runtime runtime(config);
  const Template& hoisted = runtime.add(
      plain_declaration("__global__ void kernel(const int* __restrict__ in, int* __restrict__ out) { *out = *in; }"));
  CHECK(holds(runtime.ptx(hoisted(), kSm90), "ld.global.nc"));
}

/// No warning, no spill, and under PDL no load that could pass the wait.
void check_clean_builds(std::size_t turn) {
  const Sandbox sandbox;
  const Target target = kTargets.at(turn);
  Engine engine(sandbox.config);
  for (const Template* op : ops::builtins()) {
    for (const Spec& spec : sample(common_set(*op), turn)) {
      INFO(label(spec, target));
      const Compiled compiled = engine.builder().compile(spec.resolved(target), target, true);
      CHECK(compiled.warnings.empty());
      for (const EntryPoint& entry : compiled.binary.entries) {
        INFO(entry.symbol);
        CHECK(entry.resources.registers > 0);
        CHECK(entry.resources.spill_bytes == 0);
      }
      CHECK(holds(compiled.ptx, "griddepcontrol.wait") == (target.sm >= 90));
      if (target.sm >= 90) CHECK_FALSE(holds(compiled.ptx, "ld.global.nc"));
    }
  }
}

TEST_CASE("every op builds cleanly for sm_80", "[arch][sm_80]") { check_clean_builds(0); }
TEST_CASE("every op builds cleanly for sm_90", "[arch][sm_90]") { check_clean_builds(1); }
TEST_CASE("every op builds cleanly for sm_100", "[arch][sm_100]") { check_clean_builds(2); }
TEST_CASE("every op builds cleanly for sm_120", "[arch][sm_120]") { check_clean_builds(3); }

}  // namespace
}  // namespace kjit::testing
