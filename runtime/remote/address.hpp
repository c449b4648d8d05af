#pragma once

#include <string>
#include <string_view>

namespace kjit::remote {

/// What KJIT_REMOTE_CACHE says.
struct Address {
  std::string host{};
  int port = 6379;
  int database = 0;
  std::string user{};
  std::string password{};

  bool tls = false;
  std::string ca_file{};  ///< Empty for the system's authorities.
  std::string certificate_file{};
  std::string private_key_file{};

  /// Throws kInvalidArgument. The message never quotes the URL, since a password could be anywhere in a malformed one.
  static Address parse(std::string_view url);

  /// The URL without its password or options, for messages.
  std::string shown() const;
};

}  // namespace kjit::remote
