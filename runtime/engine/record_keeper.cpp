#include "kjit/error.hpp"

#include "engine/record_keeper.hpp"

#include <algorithm>
#include <utility>

#include "cache/record_files.hpp"
#include "engine/engine.hpp"

namespace kjit {
void RecordKeeper::complain(const Error& error, std::string_view consequence) const {
  engine_->log()(LogLevel::kWarn, "{}; {}", error.what(), consequence);
}

std::vector<Record> RecordKeeper::find(const Digest& key) {
  std::vector<Record> records;

  const auto carefully = [&](const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      complain(error, "tuning's winner may be missed");
    }
  };
  for (const Store& store : engine_->builder().cache().layers()) {
    const RecordFiles files(store);
    std::vector<RecordId> ids;
    carefully([&] { ids = files.ids(key); });
    for (const RecordId& id : ids) {
      carefully([&] {
        if (std::optional<Record> record = files.load(id)) keep_latest(records, std::move(*record));
      });
    }
  }
  unsaved_.for_each(key.low, [&](const Once<Record>& kept) {
    if (const Record* record = kept.peek(); record != nullptr && record->contest.key == key)
      keep_latest(records, *record);
  });
  return records;
}

std::optional<Record> RecordKeeper::find(const Contest& contest) {
  std::vector<Record> records = find(contest.key);
  const auto found = std::ranges::find(records, contest, &Record::contest);
  return found != records.end() ? std::optional(std::move(*found)) : std::nullopt;
}

Record RecordKeeper::settle(const Record& record) {
  return keep(record, false);
}

void RecordKeeper::share(const Digest& key) {
  if (engine_->builder().remote() == nullptr) return;
  for (const Record& record : find(key)) settle(record);
}

Record RecordKeeper::keep(const Record& record, bool binding) {
  const RecordId id = record.id();
  try {
    const std::optional<Store>& store = engine_->builder().cache().writable();
    if (!store) fail(ErrorKind::kIo, "there is no cache directory: set KJIT_CACHE_DIR or HOME");
    const RecordFiles files(*store);
    Record standing = files.settle(record);
    if (!binding || encode_record(standing) == encode_record(record)) return standing;
    files.overwrite(record);
    return record;
  } catch (const Error& error) {
    const Record& kept = unsaved_[{id.key.low, id.slot.low}].get([&] {
      complain(error, "tuning's winner is kept in memory only");
      return record;
    });
    return binding ? record : kept;
  }
}

}  // namespace kjit
