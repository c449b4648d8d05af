#include "cache/bundle_list.hpp"

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::string_view kMagic = "kjit bundle ";
constexpr std::int64_t kFormatVersion = 1;

}  // namespace

std::string encode_bundle_list(std::span<const EntryId> ids) {
  std::string lines = text("{}{}\n", kMagic, kFormatVersion);
  for (const EntryId& id : ids) lines += file_name(id) + "\n";
  return lines + text("checksum {}\n", Digest::of(lines).hex());
}

std::vector<EntryId> decode_bundle_list(std::string_view bytes) {
  const std::vector<std::string_view> lines = split(bytes, "\n");
  const std::optional<std::int64_t> version =
      bytes.starts_with(kMagic) ? parse_integer(lines[0].substr(kMagic.size())) : std::nullopt;
  if (!version) fail(ErrorKind::kIo, "its first line is not '{}{}'", kMagic, kFormatVersion);
  if (*version != kFormatVersion) {
    fail(ErrorKind::kIo, "it has format {}, and this kjit reads format {}", *version, kFormatVersion);
  }

  std::vector<EntryId> ids;
  for (std::size_t index = 1; index + 1 < lines.size(); ++index) {
    const std::optional<EntryId> id = parse_file_name(lines[index]);
    if (!id || (!ids.empty() && *id <= ids.back())) {
      fail(ErrorKind::kIo, "line {} is not the name of the next entry", index + 1);
    }
    ids.push_back(*id);
  }
  if (bytes != encode_bundle_list(ids)) fail(ErrorKind::kIo, "it is cut short, or its checksum is wrong");
  return ids;
}

}  // namespace kjit
