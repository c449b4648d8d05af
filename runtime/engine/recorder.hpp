#pragma once

#include <atomic>

#include "base/files.hpp"
#include "base/insert_only_table.hpp"
#include "base/log.hpp"
#include "kjit/template.hpp"

namespace kjit {

/// Appends the specs that a run uses to the manifest `Config::record`, which other processes may be appending to.
class Recorder {
 public:
  Recorder(const Config& config, const Log& log) : config_(&config), log_(&log), file_(absolute_path(config.record)) {}

  /// Takes the spec as the caller gave it, with `pdl` undecided. Only a spec's first call goes to the file. A
  /// failure is logged once, and never thrown.
  void record(const Spec& spec);

 private:
  void append(const Spec& spec) const;

  const Config* config_;
  const Log* log_;
  Path file_;
  InsertOnlyTable<std::atomic_flag, 256> tried_;
  std::atomic_flag warned_;
};

}  // namespace kjit
