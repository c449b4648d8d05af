#pragma once

// Each op has a function that gives its cases, and a line in the table in bench.cpp.

#include <functional>
#include <string>
#include <vector>

#include "cli/bench/meter.hpp"

namespace kjit::cli {

struct Timing {
  Seconds op{};
  Seconds limit{};  ///< Of moving the same bytes and computing nothing.
};

struct BenchCase {
  std::string label;
  std::function<Timing(Meter&)> run;  ///< Checks the op's output first, and throws if that is wrong.
};

struct OpBench {
  std::string kernel;
  std::string limit;  ///< What `Timing::limit` times, for a column's heading.
  std::vector<BenchCase> cases{};
  std::string typical;                          ///< The assignments whose cold build and disk hit are timed.
  std::function<HostCost(Meter&)> host_cost{};  ///< Empty for an op with no bare launch to compare with.
};

OpBench store_cache_bench();
OpBench store_kv_index_bench();
OpBench qknorm_rope_bench();
OpBench qknorm_rope_store_bench();
OpBench topk_bench(int version);

}  // namespace kjit::cli
