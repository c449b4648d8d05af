#pragma once

// Calls of the ops on random data, each with a reference on the host. They launch no kernel but the op's own, so they
// need no compiler when the cache is warm.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "workloads/arena.hpp"

namespace kjit::workloads {

class Workload {
 public:
  explicit Workload(Arena::Memory memory) : arena(memory) {}
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// New inputs in the arena's host copy.
  virtual void refill(std::uint64_t seed) = 0;
  /// What one launch reads, or the mean of that and what it writes for an op that writes about as much.
  virtual std::int64_t bytes() const = 0;

  /// On the rig's stream.
  void launch(Runtime& runtime = rig().runtime) const { call(runtime); }

  /// Waits for the device, and says where it disagrees with the reference or wrote outside its outputs.
  std::string errors() {
    const std::string problems = expect();
    return problems.empty() ? arena.differences() : problems;
  }

  /// Uploads, launches, and gives the errors.
  std::string run(Runtime& runtime = rig().runtime) {
    arena.upload();
    launch(runtime);
    return errors();
  }

  Arena arena;

 private:
  virtual void call(Runtime& runtime) const = 0;
  /// Applies the reference to the host copy. Where the op may choose, as an order or a last bit, it judges the device's
  /// choice, says what is wrong with it, and copies it.
  virtual std::string expect() = 0;
};

struct Case {
  std::string name;
  Spec spec;
  std::function<std::unique_ptr<Workload>()> make;
};

/// A `Call` is made from a description that has a `spec()`.
template <class Call, class Description>
Case case_of(std::string name, const Description& description) {
  return {std::move(name), description.spec(), [description] { return std::make_unique<Call>(description); }};
}

/// Adds a case for each of the usual batch sizes, as the description's `tokens`.
template <class Call, class Description>
void add_batches(std::vector<Case>& cases, const std::string& name, Description description) {
  for (const std::int64_t tokens : {1, 32, 256, 4096}) {
    description.tokens = tokens;
    cases.push_back(case_of<Call>(name + " tokens=" + std::to_string(tokens), description));
  }
}

/// The plainest way to move a workload's bytes.
enum class Limit : std::uint8_t { kCopy, kInPlace, kRead };

/// An op's cases.
struct Suite {
  /// For `selftest` and the tests. Together they reach every entry point, and the first is small and typical. Their
  /// specs are in the common set, so a cache filled by a bare `kjit prewarm` serves.
  std::vector<Case> checks;
  Limit limit;
  std::vector<Case> timed{};  ///< For `bench`.
};

Suite suite_of(const Template& builtin);

}  // namespace kjit::workloads
