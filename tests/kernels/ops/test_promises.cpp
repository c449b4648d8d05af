// What every op promises, on its suite's checks.

#include "kernels/harness/rig.hpp"
#include "kjit/ops/registry.hpp"
#include "support/catch.hpp"
#include "workloads/workload.hpp"

namespace kjit::testing {
namespace {

/// The emulator takes each op's first here, and all of them in `kjit selftest`.
std::vector<Case> checks() {
  std::vector<Case> all;
  for (const Template* op : ops::builtins()) {
    const std::vector<Case> own = suite_of(*op).checks;
    all.insert(all.end(), own.begin(), is_emulated() ? own.begin() + 1 : own.end());
  }
  return all;
}

void preload(Runtime& runtime, const std::vector<Case>& cases) {
  std::vector<Spec> specs;
  specs.reserve(cases.size());
  for (const Case& each : cases) specs.push_back(each.spec);
  runtime.preload(specs);
}

}  // namespace

TEST_CASE("a captured op reads the inputs of each replay", "[promises][sanitizer]") {
  preload(rig().runtime, checks());
  for (const Case& check : checks()) {
    const std::unique_ptr<Workload> workload = check.make();
    const gpu::Graph graph(rig().device, rig().stream, [&] { workload->launch(); });
    for (const std::uint64_t seed : {1U, 2U}) {
      workload->refill(seed);
      workload->arena.upload();
      graph.replay(rig().stream);
      CAPTURE(check.spec.text(), check.name, seed);
      CHECK(workload->errors() == "");
    }
  }
}

TEST_CASE("every op is right with PDL and clusters off", "[promises]") {
  Config config = rig().config;
  config.pdl = config.clusters = false;
  Runtime runtime(config);
  preload(runtime, checks());
  for (const Case& check : checks()) {
    CAPTURE(check.spec.text(), check.name);
    CHECK(check.make()->run(runtime) == "");
  }
}

TEST_CASE("every check fails if its op doesn't run", "[promises]") {
  for (const Case& check : checks()) {
    const std::unique_ptr<Workload> workload = check.make();
    workload->arena.upload();
    CAPTURE(check.spec.text(), check.name);
    CHECK(workload->errors() != "");
  }
}

}  // namespace kjit::testing
