#pragma once

// Output for people.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kjit::cli {

/// Prints to stdout in columns. `alignment` has an 'l' or an 'r' for each. A row may stop short, and then its last
/// cell, which suits a message, runs on without widening its column.
void print_table(std::string_view alignment, const std::vector<std::vector<std::string>>& rows,
                 std::string_view indent = "");

/// "12.5 KiB".
std::string size_text(std::uint64_t bytes);
/// "1.25 ms".
std::string time_text(std::chrono::duration<double> time);
/// "1 entry", "2 entries".
std::string count_text(std::uint64_t count, std::string_view one, std::string_view many);

/// For a command that runs long, before its first output. A pipe or a file then gets each line at once, as a terminal
/// does.
void print_line_by_line();

/// Never throws: there would be nowhere left to tell.
void write_stderr(std::string_view text) noexcept;

}  // namespace kjit::cli
