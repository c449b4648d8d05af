#pragma once

// Paths that no shell has seen: those of a .env file, a systemd unit, a manifest, a string in a program or --flag=~/x.

#include <pwd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "kjit/error.hpp"
#include "printable.hpp"

namespace kjit {

/// Expands a leading ~, ~user, $HOME or ${HOME}. Any other first step that starts with ~ or $ throws kInvalidArgument,
/// unless the working directory has a file of that name.
inline std::filesystem::path expand_home(const std::filesystem::path& written) {
  const std::string& text = written.native();
  if (!text.starts_with('~') && !text.starts_with('$')) return written;
  const std::string first = text.substr(0, text.find('/'));
  const std::string rest = text.substr(first.size());
  const auto refusal = [&](const std::string& why) {
    return Error(ErrorKind::kInvalidArgument,
                 printable("cannot expand " + first + " in the path " + text + ": " + why));
  };

  if (first == "~" || first == "$HOME" || first == "${HOME}") {
    const char* home = std::getenv("HOME");
    if (home == nullptr || *home != '/') throw refusal("HOME is not set to a folder; write the path in full");
    return home + rest;
  }
  if (std::error_code ignored; std::filesystem::exists(first, ignored)) return written;
  if (first.starts_with('$')) throw refusal("kjit expands only the home folder; write the path in full");
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwnam_r(first.substr(1).c_str(), &user, strings.data(), strings.size(), &found);
  if (found == nullptr) throw refusal("there is no such user");
  return user.pw_dir + rest;
}

}  // namespace kjit
