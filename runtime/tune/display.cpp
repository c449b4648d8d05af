// Tuning as people see it.

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/environment.hpp"
#include "base/format.hpp"
#include "base/strings.hpp"
#include "kjit/tuning.hpp"
#include "spec/tunables.hpp"

namespace kjit {
namespace {

/// Of a compiler's log, the first line that names an error.
std::string_view gist(std::string_view reason) {
  const std::vector<std::string_view> lines = split(reason, "\n");
  const auto error = std::ranges::find_if(lines, [](auto line) { return line.find("error") != line.npos; });
  return error != lines.end() ? *error : reason.substr(0, reason.find('\n'));
}

}  // namespace

std::string table_of(const Tuning& tuning) {
  constexpr std::array kVerdicts{"", "refused", "not built", "not launched", "wrong"};
  const std::string choice = choice_of(tuning.winner);
  std::string table = text("{}{}: {} wins, at {:.2f} us{}", tuning.winner.declaration().name,
                           tuning.bucket.empty() ? "" : " for " + tuning.bucket, choice, tuning.microseconds,
                           tuning.trials.empty() ? ", as recorded earlier" : "");
  std::size_t width = 0;
  for (const Trial& trial : tuning.trials) width = std::max(width, choice_of(trial.spec).size());
  for (const Trial& trial : tuning.trials) {
    table += text("\n{} {:{}}  ", choice_of(trial.spec) == choice ? '*' : ' ', choice_of(trial.spec), width);
    table += trial.status == TrialStatus::kTimed
                 ? text("{:10.2f} us {:6.2f}x", trial.microseconds, trial.microseconds / tuning.trials[0].microseconds)
                 : text("{}: {}", kVerdicts.at(static_cast<std::size_t>(trial.status)), gist(trial.reason));
  }
  return table;
}

void progress_bar(std::size_t done, std::size_t total) {
  if (isatty(STDERR_FILENO) != 1 || environment("TERM") == "dumb") return;
  constexpr std::size_t kWidth = 30;
  // The cursor goes back to the margin, so that a log line writes over the bar rather than after it.
  const bool is_over = done >= total;
  const std::string filled(is_over ? kWidth : kWidth * done / total, '#');
  const std::string line = text("[{:.<{}}] {}/{}\r{}", filled, kWidth, done, total, is_over ? "\x1b[K" : "");
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace kjit
