#pragma once

#include <map>

#include "kjit/ops/moe_align.hpp"
#include "workloads/workload.hpp"

namespace kjit::workloads {

struct AlignCase {
  std::int64_t tokens = 5;
  std::int64_t k = 8;
  std::int64_t experts = 128;
  std::int64_t block_size = 16;
  DType dtype = int32;
  bool drop_unassigned = false;
  std::int64_t totals = 1;
  std::int64_t spare = 0;  ///< Elements that the outputs have beyond their need. It also offsets `sorted`.
  std::int64_t stride = 1;

  static Spec spec() { return ops::moe_align_template()(); }
};

/// Low experts are more popular, and one id in ten is out of range.
class AlignCall : public Workload {
 public:
  explicit AlignCall(const AlignCase& about) : Workload(Arena::Memory::kDevice) {
    const std::int64_t count = about.tokens * about.k;
    const std::int64_t size = ops::moe_align_size(count, about.experts, about.block_size);
    args = {.ids = arena.tensor("ids", about.dtype, {count}, {about.stride}),
            .sorted = arena.tensor("sorted", int32, {size + about.spare}, {}, 4 * (about.spare % 4)),
            .block_experts = arena.tensor("block_experts", int32, {size / about.block_size + about.spare}),
            .total = arena.tensor("total", int32, {about.totals}),
            .experts = about.experts,
            .block_size = about.block_size,
            .drop_unassigned = about.drop_unassigned};
    refill(0);
  }

  void refill(std::uint64_t seed) final {
    Random random(seed);
    const std::int64_t huge = args.ids.dtype == int64 ? std::int64_t{1} << 32U : INT32_MAX;
    std::vector<std::int64_t> ids(static_cast<std::size_t>(args.ids.shape[0]));
    for (std::int64_t& id : ids) {
      id = random.one_in(10) ? random.pick<std::int64_t>({-1, -1, -2, args.experts, huge, -huge})
                             : random.between(0, random.between(0, args.experts - 1));
    }
    arena.set_integers(args.ids, ids);
  }
  std::int64_t bytes() const override { return 4 * (args.ids.shape[0] + args.sorted.shape[0]) / 2; }

  ops::MoeAlignArgs args;

 private:
  void call(Runtime& runtime) const override { ops::moe_align(runtime, args, rig().stream); }

  std::string expect() override {
    const std::int64_t count = args.ids.shape[0];
    std::map<std::int64_t, std::vector<std::int64_t>> runs;
    for (std::int64_t assignment = 0; assignment < count; ++assignment) {
      const std::int64_t id = arena.integer(args.ids, {assignment});
      const bool is_assigned = id >= 0 && id < args.experts;
      if (is_assigned || !args.drop_unassigned) runs[is_assigned ? id : -1].push_back(assignment);
    }
    const std::vector<std::int32_t> found = download<std::int32_t>(args.sorted);
    std::vector<std::int64_t> sorted;
    std::vector<std::int64_t> block_experts;
    for (const auto& [expert, assignments] : runs) {
      const auto first = found.begin() + std::ssize(sorted);
      std::vector<std::int64_t> theirs(first, first + std::ssize(assignments));
      sorted.insert(sorted.end(), theirs.begin(), theirs.end());
      std::ranges::sort(theirs);
      if (theirs != assignments)
        return "sorted has other assignments than expected for expert " + std::to_string(expert);
      while (std::ssize(sorted) % args.block_size != 0) sorted.push_back(count);
      block_experts.resize(sorted.size() / static_cast<std::size_t>(args.block_size), expert);
    }
    std::vector<std::int64_t> total{std::ssize(sorted), std::ranges::count(block_experts, -1)};
    total.resize(static_cast<std::size_t>(args.total.shape[0]));
    sorted.resize(found.size(), count);
    block_experts.resize(static_cast<std::size_t>(args.block_experts.shape[0]), -1);
    arena.set_integers(args.sorted, sorted);
    arena.set_integers(args.block_experts, block_experts);
    arena.set_integers(args.total, total);
    return {};
  }
};

inline Suite moe_align_suite() {
  Suite suite{{}, Limit::kCopy};
  for (const std::int64_t tokens : {5, 300}) {
    for (const DType dtype : {int32, int64}) {
      suite.checks.push_back(case_of<AlignCall>(std::to_string(tokens) + " tokens as " + std::string(name_of(dtype)),
                                                AlignCase{.tokens = tokens, .dtype = dtype}));
    }
  }
  add_batches<AlignCall>(suite.timed, "experts=128 k=8", AlignCase{.block_size = 64});
  return suite;
}

}  // namespace kjit::workloads
