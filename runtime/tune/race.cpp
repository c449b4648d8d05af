// One example's candidates on the GPU. Each runs once from the same memory as the default, and is compared with it.
// Those that agree are timed in turns, so that a drifting clock treats them alike, and the slow ones drop out early.

#include "tune/race.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/winners.hpp"
#include "tune/track.hpp"

namespace kjit {
namespace {

/// A graph runs for about this long, beside which the events' resolution of a microsecond or two is small.
constexpr double kGraphMicroseconds = 500;
constexpr double kMostCalls = 256;

/// Those within `margin` of the fastest so far are timed `samples` more times.
struct Heat {
  double margin;
  int samples;
};
constexpr std::array<Heat, 3> kHeats{{{INFINITY, 3}, {1.15, 8}, {1.04, 20}}};

struct Runner {
  Trial* trial;
  Track::Graph graph;
  std::vector<double> samples{};
};

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

class Race {
 public:
  Race(Engine& engine, const Context& context, const Example& example, const TuneOptions& options)
      : engine_(&engine),
        context_(context),
        example_(&example),
        tolerance_(options.tolerance),
        outputs_(example.outputs),
        track_(engine.driver(), context, example.stream) {
    track_.download(outputs_, original_);
  }

  void run(std::vector<Trial>& trials, const std::function<void()>& step) {
    take_reference(load(trials.front().spec));
    for (Trial& trial : trials) {
      Duty::run_all();
      if (trial.status == TrialStatus::kTimed) qualify(trial, &trial == trials.data());
      step();
    }
    for (const Heat heat : kHeats) run_heat(heat);

    // If the GPU has slowed down meanwhile, one that dropped out early may have the lowest time.
    const Trial* winner =
        std::ranges::min_element(runners_, {}, [](const Runner& runner) { return runner.trial->microseconds; })->trial;
    const auto rest = trials.begin() + 1;
    std::rotate(trials.begin(), trials.begin() + (winner - trials.data()), rest + (winner - trials.data()));
    std::ranges::stable_sort(rest, trials.end(), {},
                             [](const Trial& trial) { return std::pair(trial.status, trial.microseconds); });
  }

  void restore() const { track_.upload(outputs_, original_); }

 private:
  Tuned load(const Spec& spec) const {
    return Winners::entry_of(spec, engine_->unrecorded_module(context_, spec), example_->entry);
  }

  void run_once(const Tuned& candidate, const Outputs::Image& from, Outputs::Image& result) const {
    track_.upload(outputs_, from);
    example_->launch(candidate, track_.stream());
    track_.download(outputs_, result);
  }

  /// An output may hold the right result already, from an earlier call, and then a candidate that skips part of it
  /// would pass. So what the default overwrites without reading starts as zeros, unless zeros are what it writes.
  /// Other filler could make a kernel hang on a counter or stray by an index.
  void take_reference(const Tuned& standard) {
    start_ = original_;
    if (tolerance_ == std::numeric_limits<double>::infinity()) return;
    run_once(standard, start_, reference_);
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      // First all of it, and then the elements that came out right all the same, as the rows of a scatter do.
      for (const Outputs::Image* got : {&reference_, &result_}) {
        Outputs::Image cleared = start_;
        outputs_.clear(cleared, output, *got, reference_);
        if (cleared == start_) break;
        run_once(standard, cleared, result_);
        if (!outputs_.compare(result_, reference_, tolerance_).empty()) continue;
        start_ = std::move(cleared);
        reference_.swap(result_);
        break;
      }
    }
  }

  void qualify(Trial& trial, bool is_default) {
    try {
      const Tuned candidate = load(trial.spec);
      run_once(candidate, start_, result_);
      trial.reason = outputs_.compare(result_, reference_, tolerance_);
      if (!trial.reason.empty() && is_default) {
        fail(ErrorKind::kInvalidArgument,
             "{}: two runs of the default disagree: {}'s first run; declare every tensor that it writes, or raise the "
             "tolerance",
             trial.spec.text(), trial.reason);
      }
      if (!trial.reason.empty()) {
        trial.status = TrialStatus::kWrong;
        return;
      }
      const auto call = [&] { example_->launch(candidate, track_.stream()); };
      // One call's time is mostly the replay's own latency if the kernel is short, so the estimate takes two steps.
      Track::Graph graph = track_.capture(1, call);
      for (int estimate = 0; estimate < 2; ++estimate) {
        const double calls = std::clamp(kGraphMicroseconds / track_.time(graph), 1.0, kMostCalls);
        if (calls >= 2.0 * static_cast<double>(graph.calls))
          graph = track_.capture(static_cast<std::size_t>(calls), call);
      }
      runners_.push_back({&trial, std::move(graph)});
    } catch (const Error& error) {
      if (is_default || error.kind() == ErrorKind::kCancelled) throw;
      check_context(trial.spec);
      trial.status = TrialStatus::kNotLaunched;
      trial.reason = error.what();
    }
  }

  /// A kernel's fault, unlike a refused launch, ends the context.
  void check_context(const Spec& suspect) const {
    try {
      track_.finish();
    } catch (const Error& error) {
      fail(error.kind(), "{} faulted while it was being tuned, and the context is lost: {}", suspect.text(),
           error.what());
    }
  }

  void run_heat(Heat heat) {
    double best = INFINITY;
    for (const Runner& runner : runners_) best = std::min(best, runner.trial->microseconds);
    std::erase_if(runners_, [&](const Runner& runner) { return runner.trial->microseconds > best * heat.margin; });
    for (int sample = 0; sample < heat.samples; ++sample) {
      Duty::run_all();
      for (Runner& runner : runners_) runner.samples.push_back(track_.time(runner.graph));
    }
    for (const Runner& runner : runners_) runner.trial->microseconds = std::round(median(runner.samples) * 1000) / 1000;
  }

  Engine* engine_;
  Context context_;
  const Example* example_;
  std::optional<double> tolerance_;
  Outputs outputs_;
  Track track_;
  Outputs::Image original_;
  Outputs::Image start_;
  Outputs::Image reference_;
  Outputs::Image result_;
  std::vector<Runner> runners_;
};

}  // namespace

void race(Engine& engine, const Context& context, const Example& example, const TuneOptions& options,
          std::vector<Trial>& trials, const std::function<void()>& step) {
  Race race(engine, context, example, options);
  try {
    race.run(trials, step);
  } catch (...) {
    try {
      race.restore();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the context is lost, and the first error says why.
    }
    throw;
  }
  race.restore();
}

}  // namespace kjit
