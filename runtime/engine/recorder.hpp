#pragma once

#include <atomic>

#include "base/files.hpp"
#include "base/insert_only_table.hpp"
#include "base/log.hpp"
#include "base/refusal.hpp"
#include "kjit/template.hpp"

namespace kjit {

/// Appends the specs that a run uses to the manifest `Config::record`, which other processes may be appending to.
class Recorder {
 public:
  Recorder(const Config& config, const Log& log) : config_(&config), log_(&log), file_(absolute_path(config.record)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Takes the spec as the caller gave it, with `pdl` undecided. A failure is logged once, and never thrown. It gives
  /// false, and the caller should try again at the spec's next use.
  bool record(const Spec& spec);

 private:
  class Contents;
  struct Slot {
    std::atomic<bool> done{false};
    Refusal refusal;
  };

  void append(const Spec& spec);

  const Config* config_;
  const Log* log_;
  Path file_;
  InsertOnlyTable<Slot, 256> slots_;
  /// Owned. A thread takes it out to use it, so another thread or a forked child never sees it half changed.
  std::atomic<Contents*> contents_{nullptr};
  std::atomic_flag warned_;
};

}  // namespace kjit
