#include "engine/winners.hpp"

#include <cstdlib>
#include <utility>

namespace kjit {
namespace {

/// How many doublings apart two buckets are. Of two that are as near, the larger comes first.
std::pair<std::int64_t, std::int64_t> distance(std::span<const std::int64_t> bucket,
                                               std::span<const std::int64_t> wanted) {
  std::pair<std::int64_t, std::int64_t> apart;
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    apart.first += std::abs(bucket[index] - wanted[index]);
    apart.second -= bucket[index];
  }
  return apart;
}

}  // namespace

std::string model_of(const Gpu& gpu) { return text("{}, {} SMs", gpu.name, gpu.multiprocessors); }

void Winners::forget(std::uint64_t template_id) {
  ++epochs_[{template_id}];
  hits_.for_each(template_id, [](auto& hit) { hit = nullptr; });
}

std::vector<Winners::Choice> Winners::choices(const Spec& spec, const Build& built) {
  if (!is_tunable(spec.declaration())) return {};
  const Digest& key = built.entry.description.id.recipe;
  const std::array words{static_cast<std::int64_t>(key.high), static_cast<std::int64_t>(key.low)};
  const std::vector<Record>& records = known_[{spec.template_id(), epoch(spec), words}].get([&] {
    std::vector<Record> found = records_.find(key);
    // So that every host breaks a tie alike, wherever it found them.
    std::ranges::sort(found, {}, [](const Record& record) { return record.contest.bucket; });
    return found;
  });

  const Digest subject = subject_of(spec);
  std::vector<Choice> fitting;
  for (const Record& record : records) {
    if (record.contest.subject != subject || record.contest.bucket.size() != spec.declaration().tuned_by.size())
      continue;
    if (const std::optional<Spec> winner = with_choice(spec, record.choice))
      fitting.push_back({&record.contest, *winner});
  }
  return fitting;
}

std::vector<Winners::Choice> Winners::choices(const Spec& spec, const Gpu& gpu) {
  std::vector<Choice> all = choices(spec, engine_->build(spec, {gpu.target, true}).value());
  std::erase_if(all, [model = model_of(gpu)](const Choice& choice) { return choice.contest->gpu != model; });
  return all;
}

bool Winners::can_build(const Spec& winner, Destination destination) {
  const Outcome outcome = engine_->build_loadable(winner, destination);
  if (outcome.error) {
    engine_->log_refusal(winner, destination.target,
                         text("passing over a winner of tuning: {}", outcome.error->what()));
  }
  return !outcome.error;
}

const Tuned& Winners::choose(const Context& context, const Spec& spec, std::span<const std::int64_t> sizes,
                             std::size_t entry) {
  const std::vector<std::int64_t> bucket = bucket_of(spec.declaration(), sizes);
  const Call call(spec, sizes, entry);
  const std::uint64_t began_in = epoch(spec);
  const Tuned& tuned = chosen_[{spec.template_id() | began_in << 40U, context.id, call.words()}].get([&] {
    // This also puts it in the manifest, where a host needs it to find the records by.
    const Tuned fallback = entry_of(spec, engine_->module_in(context, spec), entry);
    std::vector<Choice> nearest = choices(spec, *context.gpu);
    std::ranges::stable_sort(nearest, {},
                             [&](const Choice& choice) { return distance(choice.contest->bucket, bucket); });
    for (const auto& [contest, winner] : nearest) {
      if (contest->entry != entry || !can_build(winner, {context.gpu->target, true})) continue;
      return entry_of(winner, engine_->module_in(context, winner), entry);
    }
    return fallback;
  });
  std::atomic<const Tuned*>& hit = hits_[{spec.template_id(), context.id, call.words()}];
  hit = &tuned;
  if (epoch(spec) != began_in) hit = nullptr;  // `forget` may have passed this slot already.
  return tuned;
}

void Winners::build(const Spec& spec, const Build& built, Destination destination) {
  for (const Choice& choice : choices(spec, built)) can_build(choice.spec, destination);
}

void Winners::load(const Context& context, const Spec& spec) {
  if (!is_tunable(spec.declaration())) return;
  std::atomic<bool>& loaded = loaded_[loading(context, spec)];
  for (const Choice& choice : choices(spec, *context.gpu)) {
    if (can_build(choice.spec, {context.gpu->target, true})) engine_->module_in(context, choice.spec);
  }
  loaded = true;
}

bool Winners::are_loaded(const Context& context, const Spec& spec) {
  return !is_tunable(spec.declaration()) || loaded_[loading(context, spec)];
}

std::vector<Spec> Winners::recorded(const Spec& spec, const Digest& key) {
  if (!is_tunable(spec.declaration())) return {};
  std::vector<Spec> winners;
  for (const Record& record : records_.find(key)) {
    if (std::optional<Spec> winner = with_choice(spec, record.choice)) winners.push_back(*winner);
  }
  return winners;
}

}  // namespace kjit
