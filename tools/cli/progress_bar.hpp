#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <string>
#include <string_view>

#include "cli/text.hpp"

namespace kjit::cli {

/// One line on stderr that is redrawn in place and erased at the end. It draws nothing unless stderr is a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_visible_) write_stderr(kEraseLine);
  }

  void show(std::size_t done, std::size_t total) const {
    if (!is_visible_) return;
    const std::size_t filled = kWidth * done / total;
    // The cursor goes back to the margin, so that a log line writes over the bar rather than after it.
    write_stderr("[" + std::string(filled, '#') + std::string(kWidth - filled, '.') + "] " + std::to_string(done) +
                 "/" + std::to_string(total) + "\r");
  }

 private:
  static constexpr std::size_t kWidth = 30;
  static constexpr std::string_view kEraseLine = "\r\x1b[K";

  static bool is_terminal() {
    const char* kind = std::getenv("TERM");
    return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
  }

  bool is_visible_ = is_terminal();
};

}  // namespace kjit::cli
