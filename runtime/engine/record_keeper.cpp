#include "engine/record_keeper.hpp"

#include <algorithm>
#include <utility>

#include "cache/record_files.hpp"
#include "engine/engine.hpp"
#include "remote/remote_cache.hpp"

namespace kjit {
namespace {

std::string remote_name(const Digest& key) { return "winners:" + key.hex(); }

}  // namespace

void RecordKeeper::complain(const Error& error, std::string_view consequence) const {
  engine_->log()(LogLevel::kWarn, "{}; {}", error.what(), consequence);
}

std::vector<Record> RecordKeeper::fetch(const Digest& key) {
  RemoteCache* remote = engine_->builder().remote();
  if (remote == nullptr) return {};
  std::vector<Record> records;
  for (const auto& [slot, bytes] : remote->get_parts(remote_name(key))) {
    try {
      Record record = decode_record(bytes);
      if (record.contest.key != key || record.id().slot.hex() != slot) fail(ErrorKind::kIo, "it is another slot's");
      keep_latest(records, std::move(record));
    } catch (const Error& error) {
      engine_->log()(LogLevel::kWarn, "ignoring a tuning record in the remote cache: {}", error.what());
    }
  }
  return records;
}

std::vector<Record> RecordKeeper::find(const Digest& key) {
  std::vector<Record> records = fetch(key);
  for (const Record& record : records) keep(record, true);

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
  // The disk first: it still settles between the ranks of one host if the server is away.
  Record local = keep(record, false);
  RemoteCache* remote = engine_->builder().remote();
  if (remote == nullptr) return local;
  const RecordId id = local.id();
  try {
    Record shared = decode_record(remote->put_if_absent(remote_name(id.key), encode_record(local), id.slot.hex()));
    if (shared.id() == id) return keep(shared, true);
  } catch (const Error& error) {
    complain(error, "ignoring that tuning record in the remote cache");
  }
  return local;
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
