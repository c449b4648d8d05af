#include "spec/tunables.hpp"

#include <algorithm>
#include <functional>

#include "base/format.hpp"
#include "base/strings.hpp"
#include "base/wire.hpp"

namespace kjit {
namespace {

std::string assignment(const Param& param, std::int64_t value) { return param.name() + "=" + param.format(value); }

}  // namespace

std::vector<std::int64_t> bucket_of(const Declaration& declaration, std::span<const std::int64_t> sizes) {
  const std::vector<std::string>& names = declaration.tuned_by;
  if (sizes.size() != names.size()) {
    fail(ErrorKind::kInvalidArgument, "{}: is tuned by [{}], but {} sizes were given", declaration.name,
         join(names, std::identity()), sizes.size());
  }
  std::vector<std::int64_t> bucket;
  for (const std::int64_t size : sizes) bucket.push_back(bucket_of(size));
  return bucket;
}

std::string bucket_text(const Declaration& declaration, std::span<const std::int64_t> bucket) {
  std::string words;
  for (std::size_t index = 0; index < bucket.size(); ++index) {
    words += text("{}{}={}", index > 0 ? " " : "", declaration.tuned_by[index],
                  std::uint64_t{1} << static_cast<unsigned>(bucket[index]));
  }
  return words;
}

bool is_tunable(const Declaration& declaration) {
  return std::ranges::any_of(declaration.params, [](const Param& param) { return !param.candidates().empty(); });
}

std::vector<Spec> candidates_of(const Spec& spec) {
  std::vector<Spec> specs{spec};
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    const std::size_t before = specs.size();
    for (const std::int64_t value : param.candidates()) {
      if (value == spec.values()[index]) continue;
      if (specs.size() + before > kMaxCandidates) {
        fail(ErrorKind::kInvalidArgument, "{}: its tunable parameters give more than {} candidates",
             spec.declaration().name, kMaxCandidates);
      }
      for (std::size_t other = 0; other < before; ++other) specs.push_back(specs[other].with(index, value));
    }
    ++index;
  }
  return specs;
}

std::string choice_of(const Spec& spec) {
  std::string words;
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    if (!param.candidates().empty()) words += (words.empty() ? "" : " ") + assignment(param, spec.values()[index]);
    ++index;
  }
  return words;
}

std::optional<Spec> with_choice(const Spec& spec, std::string_view choice) {
  const std::vector<std::string_view> words = split(choice, " ");
  Spec chosen = spec;
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    for (const std::int64_t value : param.candidates()) {
      if (std::ranges::count(words, assignment(param, value)) > 0) chosen = chosen.with(index, value);
    }
    ++index;
  }
  return choice_of(chosen) == choice && check(chosen) ? std::optional(chosen) : std::nullopt;
}

Digest subject_of(const Spec& spec) {
  std::vector<std::string> facts;
  for (std::size_t index = 0; const Param& param : spec.declaration().params) {
    if (param.name() != "pdl") facts.push_back(assignment(param, spec.values()[index]));  // The key does hold that.
    for (const std::int64_t value : param.candidates()) facts.push_back(param.format(value));
    ++index;
  }
  return wire_digest(facts, spec.declaration().tuned_by);
}

}  // namespace kjit
