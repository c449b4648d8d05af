#include "remote/address.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/files.hpp"
#include "base/format.hpp"
#include "base/home.hpp"
#include "base/strings.hpp"

namespace kjit::remote {
namespace {

[[noreturn]] void malformed(std::string_view why) {
  fail(ErrorKind::kInvalidArgument, "KJIT_REMOTE_CACHE: {}; expected redis://[[user]:password@]host[:port][/db]", why);
}

/// Cuts `whole` short at `mark`, and returns what followed.
std::optional<std::string_view> cut_at(std::string_view& whole, char mark) {
  const std::size_t at = whole.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view after = whole.substr(at + 1);
  whole = whole.substr(0, at);
  return after;
}

std::string percent_decoded(std::string_view written) {
  std::string decoded;
  while (const std::optional<std::string_view> escaped = cut_at(written, '%')) {
    unsigned char byte = 0;
    const char* digits = escaped->data();
    if (escaped->size() < 2 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
      malformed("a % is not followed by two hex digits (write a % itself as %25)");
    }
    decoded.append(written).push_back(static_cast<char>(byte));
    written = escaped->substr(2);
  }
  return decoded.append(written);
}

int number_in(std::string_view written, int least, int most, std::string_view what) {
  const std::optional<std::int64_t> number = parse_integer(written);
  if (!number || *number < least || *number > most) {
    malformed(text("the {} is not a number from {} to {}", what, least, most));
  }
  return static_cast<int>(*number);
}

/// A lone word is a password, as it is for redis-cli.
void read_credentials(std::string_view written, Address& address) {
  const std::optional<std::string_view> password = cut_at(written, ':');
  address.password = percent_decoded(password.value_or(written));
  if (password) address.user = percent_decoded(written);
}

void read_options(std::string_view written, Address& address) {
  for (std::string_view name : split(written, "&")) {
    const std::string value = percent_decoded(cut_at(name, '=').value_or(""));
    std::string* file = name == "cacert" ? &address.ca_file
                        : name == "cert" ? &address.certificate_file
                        : name == "key"  ? &address.private_key_file
                                         : nullptr;
    if (file == nullptr || value.empty()) malformed("the only options are cacert=FILE, cert=FILE and key=FILE");
    if (!address.tls) malformed("certificates need TLS, which is rediss://");
    *file = absolute_path(expand_home(value));
  }
  if (address.certificate_file.empty() != address.private_key_file.empty()) malformed("cert and key go together");
}

void read_endpoint(std::string_view written, Address& address) {
  const bool is_ipv6 = written.starts_with('[');
  std::optional<std::string_view> port = cut_at(written, is_ipv6 ? ']' : ':');
  if (is_ipv6) {
    if (!port || !(port->empty() || port->starts_with(':'))) malformed("an IPv6 address is written [::1]:6379");
    port = port->empty() ? std::nullopt : std::optional(port->substr(1));
    written.remove_prefix(1);
  }
  const auto suits = [](char c) { return is_word_character(c) || c == '.' || c == '-' || c == ':'; };
  if (written.empty() || !std::ranges::all_of(written, suits)) malformed("it names no host");
  address.host = written;
  if (port) address.port = number_in(*port, 1, 65535, "port");
}

}  // namespace

Address Address::parse(std::string_view url) {
  Address address;
  const std::size_t scheme_end = url.find("://");
  const std::string scheme = scheme_end == std::string_view::npos ? "" : lowercase(url.substr(0, scheme_end));
  address.tls = scheme == "rediss" || scheme == "valkeys";
  if (!address.tls && scheme != "redis" && scheme != "valkey")
    malformed("it starts with neither redis:// nor rediss://");
  url.remove_prefix(scheme_end + 3);

  // The last @, so that a password's unescaped @, / or ? can't make part of it pass for the host.
  if (const std::size_t at = url.rfind('@'); at != std::string_view::npos) {
    read_credentials(url.substr(0, at), address);
    url.remove_prefix(at + 1);
  }
  read_options(cut_at(url, '?').value_or(""), address);
  if (const std::string_view database = cut_at(url, '/').value_or(""); !database.empty()) {
    address.database = number_in(database, 0, 1 << 30, "database");
  }
  read_endpoint(url, address);
  return address;
}

std::string Address::shown() const {
  const std::string place = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return text("{}://{}:{}/{}", tls ? "rediss" : "redis", place, port, database);
}

}  // namespace kjit::remote
