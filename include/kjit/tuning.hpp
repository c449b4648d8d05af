#pragma once

// Choosing the values of a template's tunable parameters by timing them. See `Runtime::tune` and `Runtime::tuned`.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kjit/kernel.hpp"
#include "kjit/template.hpp"

namespace kjit {

/// A spec with its tunable parameters chosen, and its loaded entry point.
struct Tuned {
  Spec spec;
  Kernel kernel;
};

/// One call to tune for.
struct Example {
  /// A tensor that the call writes.
  struct Output {
    std::string name;
    Tensor tensor;
  };

  Spec spec;                          ///< With its tunable parameters at their defaults.
  std::vector<std::int64_t> sizes{};  ///< One for each name in the declaration's `tuned_by`.
  std::size_t entry = 0;
  int device = kCurrentDevice;
  Stream stream = nullptr;  ///< Where the tensors were last used. Tuning waits for it.
  std::vector<Output> outputs{};
  /// Makes the call with this candidate. It runs many times, also while the stream is being captured.
  std::function<void(const Tuned& candidate, Stream stream)> launch{};
};

struct TuneOptions {
  /// How far a candidate's floats may lie from the default's, as a share of the magnitude at that place plus the
  /// tensor's median magnitude. Left unset, it goes by the dtype. Integers must be equal. Infinity checks nothing.
  std::optional<double> tolerance{};
  bool again = false;  ///< Tunes even where a winner is recorded, and replaces it.
  /// Counts builds and trials. Called one call at a time, on any thread.
  std::function<void(std::size_t done, std::size_t total)> progress{};
};

enum class TrialStatus : std::uint8_t { kTimed, kRefused, kNotBuilt, kNotLaunched, kWrong };

/// How one candidate did.
struct Trial {
  Spec spec;
  TrialStatus status = TrialStatus::kTimed;
  double microseconds = 0;  ///< Of one call, if it was timed.
  std::string reason{};     ///< Why it was not.
};

struct Tuning {
  /// The one that is recorded, which is another's choice if that process or host recorded its own first.
  Spec winner;
  std::string bucket{};         ///< Each size rounded up to a power of two, such as "rows=4096".
  double microseconds = 0;      ///< The winner's, as whoever recorded it measured.
  std::vector<Trial> trials{};  ///< The fastest first. Empty if the bucket had a winner already.
};

/// For people: the winner, and a row for each trial.
KJIT_API std::string table_of(const Tuning& tuning);

/// For `TuneOptions::progress`. Draws a bar on stderr if that is a terminal, and erases it once all is done.
KJIT_API void progress_bar(std::size_t done, std::size_t total);

}  // namespace kjit
