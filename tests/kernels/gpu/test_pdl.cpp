#include "kernels/gpu/late_producer.hpp"
#include "kjit/ops/registry.hpp"
#include "support/catch.hpp"
#include "workloads/workload.hpp"

namespace kjit::testing {

TEST_CASE("every op waits for a producer that writes its inputs late", "[pdl][sm90]") {
  Runtime& runtime = sm90_rig().runtime;
  for (const Template* op : ops::builtins()) {
    for (const Case& check : suite_of(*op).checks) {
      const std::unique_ptr<Workload> workload = check.make();
      CAPTURE(check.spec.text(), check.name);
      REQUIRE(workload->run() == "");
      for (const bool in_graph : {false, true}) {
        workload->refill(in_graph ? 2 : 1);
        after_late_upload(workload->arena, in_graph, [&] { workload->launch(runtime); });
        CAPTURE(in_graph);
        CHECK(workload->errors() == "");
      }
    }
  }
}

}  // namespace kjit::testing
