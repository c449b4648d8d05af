#include "cache/bundle_list.hpp"

#include "base/format.hpp"
#include "base/strings.hpp"

namespace kjit {
namespace {

constexpr std::string_view kMagic = "kjit bundle ";
constexpr std::int64_t kLatestFormat = 2;

template <class Id>
bool append(std::vector<Id>& ids, const std::optional<Id>& id) {
  if (!id || (!ids.empty() && *id <= ids.back())) return false;
  ids.push_back(*id);
  return true;
}

}  // namespace

std::string encode_bundle_list(const BundleList& list) {
  std::string lines = text("{}{}\n", kMagic, list.records.empty() ? 1 : kLatestFormat);
  for (const EntryId& id : list.entries) lines += file_name(id) + "\n";
  for (const RecordId& id : list.records) lines += record_name(id) + "\n";
  return lines + text("checksum {}\n", Digest::of(lines).hex());
}

BundleList decode_bundle_list(std::string_view bytes) {
  const std::vector<std::string_view> lines = split(bytes, "\n");
  const std::optional<std::int64_t> version =
      bytes.starts_with(kMagic) ? parse_integer(lines[0].substr(kMagic.size())) : std::nullopt;
  if (!version) fail(ErrorKind::kIo, "its first line is not '{}1' or '{}2'", kMagic, kMagic);
  if (*version < 1 || *version > kLatestFormat) {
    fail(ErrorKind::kIo, "it has format {}, and this kjit reads formats 1 and 2", *version);
  }

  BundleList list;
  for (std::size_t index = 1; index + 1 < lines.size(); ++index) {
    if (!append(list.entries, parse_file_name(lines[index])) &&
        !append(list.records, parse_record_name(lines[index]))) {
      fail(ErrorKind::kIo, "line {} is not the name of the next entry", index + 1);
    }
  }
  if (bytes != encode_bundle_list(list)) fail(ErrorKind::kIo, "it is cut short, or its checksum is wrong");
  return list;
}

}  // namespace kjit
