#include "cache/record.hpp"

#include <algorithm>
#include <utility>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "cache/entry.hpp"

namespace kjit {

static void fields(auto& visit, MaybeConst<Contest> auto& contest) {
  visit(contest.key, contest.subject, contest.entry, contest.gpu, contest.bucket);
}
static void fields(auto& visit, MaybeConst<Record> auto& record) {
  visit(record.contest, record.round, record.sizes, record.spec, record.choice, record.nanoseconds);
}

namespace {

constexpr std::string_view kSuffix = ".winner";
constexpr std::string_view kMagic = "kjitwinr";
constexpr std::uint64_t kFormatVersion = 1;
constexpr std::size_t kHeaderBytes = 16;
constexpr std::size_t kChecksumBytes = 16;
constexpr std::uint64_t kMaxRecordBytes = 1U << 16U;
constexpr std::size_t kDigestDigits = 32;

}  // namespace

std::string record_name(const RecordId& id) { return text("{}/{}{}", id.key.hex(), id.slot.hex(), kSuffix); }

std::optional<RecordId> parse_record_name(std::string_view name) {
  if (name.size() != 2 * kDigestDigits + 1 + kSuffix.size()) return std::nullopt;
  // An entry's name is two digests too.
  const std::optional<EntryId> digests =
      parse_file_name(text("{}-{}.kjit", name.substr(0, kDigestDigits), name.substr(kDigestDigits + 1, kDigestDigits)));
  if (!digests) return std::nullopt;
  const RecordId id{digests->recipe, digests->compiler};
  return name == record_name(id) ? std::optional(id) : std::nullopt;
}

RecordId Record::id() const { return {contest.key, wire_digest(contest, round)}; }

std::string encode_record(const Record& record) {
  const std::string bytes = std::string(kMagic) + to_wire(kFormatVersion, record);
  return bytes + to_wire(Digest::of(bytes));
}

Record decode_record(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes + kChecksumBytes) fail(ErrorKind::kIo, "it is cut short");
  if (!bytes.starts_with(kMagic)) fail(ErrorKind::kIo, "it is not a tuning record");
  std::uint64_t version = 0;
  from_wire(bytes.substr(kMagic.size(), sizeof(version)), version);
  if (version != kFormatVersion) fail(ErrorKind::kIo, "it has format {}, not {}", version, kFormatVersion);
  const std::string_view covered = bytes.substr(0, bytes.size() - kChecksumBytes);
  if (bytes.substr(covered.size()) != to_wire(Digest::of(covered))) fail(ErrorKind::kIo, "its checksum is wrong");
  Record record;
  from_wire(covered.substr(kHeaderBytes), record);
  if (std::ranges::any_of(record.contest.bucket, [](std::int64_t power) { return power < 0 || power > 63; })) {
    fail(ErrorKind::kIo, "its bucket is out of range");
  }
  return record;
}

Record read_record(const InputFile& file, const RecordId& expected) {
  Record record = decode_record(file.read(0, std::min(file.size(), kMaxRecordBytes)));
  if (record.id() != expected) fail(ErrorKind::kIo, "it holds another slot's record");
  return record;
}

void keep_latest(std::vector<Record>& records, Record record) {
  const auto rival = std::ranges::find(records, record.contest, &Record::contest);
  if (rival == records.end()) {
    records.push_back(std::move(record));
  } else if (rival->round < record.round) {
    *rival = std::move(record);
  }
}

}  // namespace kjit
