#pragma once

// The winners of tuning. Each record is one file that checks itself, v1/tuned/<key>/<slot>.winner. Format 1, in the
// encoding of base/wire.hpp:
//
//   8 bytes   "kjitwinr"
//   8 bytes   format version
//   the Record, then 16 bytes: the XXH3-128 of everything so far
//
// Whoever fills a slot first keeps it, which is how ranks that tune at once come to agree. To tune again is to fill the
// slot of the next round.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"
#include "base/files.hpp"

namespace kjit {

struct RecordId {
  Digest key;  ///< Of the entry of the spec that was tuned, whose tunable parameters have their defaults.
  Digest slot;

  friend auto operator<=>(const RecordId&, const RecordId&) = default;
};

/// "<key>/<slot>.winner".
std::string record_name(const RecordId& id);
/// Empty for any name that `record_name` doesn't give.
std::optional<RecordId> parse_record_name(std::string_view name);

/// What a tuning was to decide.
struct Contest {
  Digest key;
  Digest subject;  ///< Of what the key may not hold: the spec's values, the candidates and the sizes' names.
  std::uint64_t entry = 0;
  std::string gpu;
  std::vector<std::int64_t> bucket;  ///< For each size, the exponent of the power of two that it rounds up to.

  friend bool operator==(const Contest&, const Contest&) = default;
};

struct Record {
  Contest contest;
  std::uint64_t round = 0;
  std::string sizes{};   ///< The bucket for people: "rows=4096".
  std::string spec{};    ///< The winner for people.
  std::string choice{};  ///< Its tunable parameters: "block=256 unroll=4".
  std::uint64_t nanoseconds = 0;

  RecordId id() const;
};

std::string encode_record(const Record& record);
/// These throw kIo, saying what is wrong, for anything but a whole record.
Record decode_record(std::string_view bytes);
Record read_record(const InputFile& file, const RecordId& expected);

/// Adds a record unless its contest has one of the same or a later round, and drops one of an earlier round.
void keep_latest(std::vector<Record>& records, Record record);

}  // namespace kjit
