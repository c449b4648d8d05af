// A tuning from end to end: see what is recorded, build the candidates, race them, and record the winner.

#include "tune/tune.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "engine/parallel.hpp"
#include "engine/winners.hpp"
#include "remote/remote_build.hpp"
#include "tune/race.hpp"

namespace kjit {
namespace {

/// One example's part.
struct Job {
  const Example* example;
  Context context;
  Contest contest;
  std::uint64_t round = 0;      ///< The first that would count as done.
  std::vector<Trial> trials{};  ///< Empty if that round is recorded.

  Destination destination() const { return {context.gpu->target, true}; }
};

/// Throws for a fault of this host, such as a missing compiler: a winner among what is left would bind a whole fleet.
void drop(Trial& trial, const Error& error) {
  if (error.kind() != ErrorKind::kUnsupported && error.kind() != ErrorKind::kCompile) throw Error(error);
  trial.status = error.kind() == ErrorKind::kUnsupported ? TrialStatus::kRefused : TrialStatus::kNotBuilt;
  trial.reason = error.what();
}

class Tuner {
 public:
  Tuner(Engine& engine, const TuneOptions& options) : engine_(&engine), options_(&options) {
    if (options.tolerance && !(*options.tolerance >= 0)) {
      fail(ErrorKind::kInvalidArgument, "tune: the tolerance is {}, expected 0 or more", *options.tolerance);
    }
  }

  std::vector<Tuning> run(std::span<const Example> examples) {
    std::vector<Job> jobs;
    for (const Example& example : examples) jobs.push_back(plan(example));
    build(jobs);
    std::vector<Tuning> tunings;
    tunings.reserve(jobs.size());
    for (Job& job : jobs) tunings.push_back(decide(job));
    return tunings;
  }

 private:
  Job plan(const Example& example) {
    const Declaration& declaration = example.spec.declaration();
    if (!is_tunable(declaration)) fail(ErrorKind::kInvalidArgument, "{}: has no tunable parameter", declaration.name);
    if (!example.launch) fail(ErrorKind::kInvalidArgument, "{}: an example has no launch function", declaration.name);
    std::vector<std::int64_t> bucket = bucket_of(declaration, example.sizes);
    const Context context = engine_->driver().context(example.device);
    return {
        &example, context, {{}, subject_of(example.spec), example.entry, model_of(*context.gpu), std::move(bucket)}};
  }

  /// The defaults come first: their keys find the records, and a fault in the source is then reported once.
  void build(std::span<Job> jobs) {
    std::vector<std::pair<Trial*, Destination>> builds;
    for (Job& job : jobs) {
      job.contest.key = entry_of(job.example->spec, job).description.id.recipe;
      const std::optional<Record> known = records().find(job.contest);
      if (known && !options_->again && with_choice(job.example->spec, known->choice)) continue;
      job.round = known ? known->round + 1 : 0;
      for (const Spec& candidate : candidates_of(job.example->spec)) job.trials.push_back({candidate});
      for (Trial& trial : job.trials) builds.emplace_back(&trial, job.destination());
    }
    total_ = 2 * builds.size();
    for_each_index(builds.size(), Width{engine_->config().jobs}.value(), [&](std::size_t index) {
      const auto [trial, destination] = builds[index];
      if (const Outcome outcome = engine_->build_loadable(trial->spec, destination); outcome.error)
        drop(*trial, *outcome.error);
      step();
    });
  }

  Tuning decide(Job& job) {
    const Spec& spec = job.example->spec;
    // An earlier example of the same bucket, or another rank, may have got there during the builds.
    std::optional<Record> record = records().find(job.contest);
    if (!record || record->round < job.round) {
      record = contest(job);
    } else {
      std::ranges::for_each(std::exchange(job.trials, {}), [&](const Trial&) { step(); });
    }

    // Whoever sees the record must find the cubins that go with it.
    for (const Spec& needed : {spec, with_choice(spec, record->choice).value_or(spec)}) publish(needed, job);
    record = records().settle(*record);
    engine_->winners().forget(spec.template_id());
    const Tuned& served = engine_->winners().choose(job.context, spec, job.example->sizes, job.example->entry);
    engine_->log()(LogLevel::kInfo, "{} won {} on {}", served.spec.text(), record->sizes, job.contest.gpu);
    return {served.spec, record->sizes, static_cast<double>(record->nanoseconds) / 1000, std::move(job.trials)};
  }

  Record contest(Job& job) {
    // The record that `build` saw has gone, as when the cache is cleared.
    if (job.trials.empty()) fail(ErrorKind::kIo, "{}: its record vanished during the tuning", job.example->spec.text());
    race(*engine_, job.context, *job.example, *options_, job.trials, [&] { step(); });
    const Trial& best = job.trials.front();
    return {.contest = job.contest,
            .round = job.round,
            .sizes = bucket_text(best.spec.declaration(), job.contest.bucket),
            .spec = best.spec.text(),
            .choice = choice_of(best.spec),
            .nanoseconds = static_cast<std::uint64_t>(std::llround(best.microseconds * 1000))};
  }

  /// The engine keeps it.
  const Entry& entry_of(const Spec& spec, const Job& job) {
    return engine_->build_loadable(spec, job.destination()).value().entry;
  }

  void publish(const Spec& spec, const Job& job) {
    const Builder& builder = engine_->builder();
    const Entry& entry = entry_of(spec, job);
    if (!builder.cache().find(entry.description.id)) builder.cache().try_save(entry);
    const Target target = Target::parse(entry.description.target);
    RemoteBuild(builder.remote(), engine_->resolve(spec, target), target, builder.recipes().line_tables())
        .replenish(entry);
  }

  void step() {
    const std::scoped_lock lock(reporting_);
    if (options_->progress) options_->progress(++done_, total_);
  }

  RecordKeeper& records() { return engine_->winners().records(); }

  Engine* engine_;
  const TuneOptions* options_;
  std::mutex reporting_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

}  // namespace

std::vector<Tuning> tune(Engine& engine, std::span<const Example> examples, const TuneOptions& options) {
  return Tuner(engine, options).run(examples);
}

}  // namespace kjit
