#pragma once

// How a value is stored on the server. Format 1, in the encoding of base/wire.hpp:
//
//   8 bytes    "kjitseal"
//   8 bytes    format version
//   16 bytes   the XXH3-128 of the signed text
//   a string   the HMAC-SHA-256 of the signed text, or nothing
//   a string   the bytes
//
// The signed text is three strings: the name, the part and the bytes. So a value is good only where it was put.

#include <string>
#include <string_view>
#include <utility>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "remote/client.hpp"

namespace kjit::remote {

class Seal {
 public:
  /// With an empty key, values get no MAC and need none.
  Seal(const Client& client, std::string key) : client_(&client), key_(std::move(key)) {}

  const Client& client() const { return *client_; }

  std::string close(std::string_view name, std::string_view part, std::string_view bytes) const {
    const std::string signed_text = to_wire(name, part, bytes);
    const std::string mac = key_.empty() ? "" : client_->mac(key_, signed_text);
    return std::string(kMagic) + to_wire(kFormatVersion, Digest::of(signed_text), mac, bytes);
  }

  /// Throws kIo, saying what is wrong.
  std::string open(std::string_view name, std::string_view part, std::string_view value) const {
    if (!value.starts_with(kMagic)) fail(ErrorKind::kIo, "it was not written by kjit");
    WireReader read(value.substr(kMagic.size()));
    std::uint64_t version = 0;
    read(version);
    if (version != kFormatVersion) fail(ErrorKind::kIo, "it has format {}, not {}", version, kFormatVersion);
    Digest checksum;
    std::string_view mac;
    std::string_view bytes;
    read(checksum, mac, bytes);

    const std::string signed_text = to_wire(name, part, bytes);
    if (!read.done() || checksum != Digest::of(signed_text)) fail(ErrorKind::kIo, "it is damaged, or another key's");
    if (!key_.empty() && mac.empty()) fail(ErrorKind::kIo, "it has no MAC");
    if (!key_.empty() && !client_->is_mac(mac, key_, signed_text)) {
      fail(ErrorKind::kIo, "its MAC was not made with KJIT_REMOTE_KEY_FILE");
    }
    return std::string(bytes);
  }

 private:
  static constexpr std::string_view kMagic = "kjitseal";
  static constexpr std::uint64_t kFormatVersion = 1;

  const Client* client_;
  std::string key_;
};

}  // namespace kjit::remote
