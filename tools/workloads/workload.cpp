#include "workloads/workload.hpp"

#include <map>

#include "every_workload.hpp"
#include "ops/list.hpp"

namespace kjit::workloads {

Suite suite_of(const Template& builtin) {
#define KJIT_SUITE(name) {#name, name##_suite},
  const std::map<std::string, Suite (*)()> suites{KJIT_FOR_EACH_OP(KJIT_SUITE)};
#undef KJIT_SUITE
  return suites.at(builtin.name())();
}

}  // namespace kjit::workloads
