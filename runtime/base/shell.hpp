#pragma once

// For the commands that errors print.

#include <string>
#include <string_view>

namespace kjit {

/// Means itself, in a manifest and in a shell.
bool is_plain_word(std::string_view word);

/// Quoted so that a POSIX shell reads back these bytes. It holds no control character but line ends and tabs.
std::string shell_word(std::string_view word);

}  // namespace kjit
