#include "cache/record_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/format.hpp"
#include "base/system_fault.hpp"

namespace kjit {

Path RecordFiles::folder() const { return store_->root() / kStoreLayout / "tuned"; }
Path RecordFiles::path_of(const RecordId& id) const { return folder() / record_name(id); }

std::vector<RecordId> RecordFiles::ids() const {
  std::vector<RecordId> all;
  for (const std::string& name : list_directory(folder())) {
    const std::optional<RecordId> named = parse_record_name(name + "/" + Path(record_name({})).filename().native());
    std::error_code error;
    if (!named || std::filesystem::is_symlink(folder() / name, error)) continue;
    std::ranges::copy(ids(named->key), std::back_inserter(all));
  }
  return all;
}

std::vector<RecordId> RecordFiles::ids(const Digest& key) const {
  std::vector<RecordId> found;
  for (const std::string& name : list_directory(folder() / key.hex())) {
    if (const std::optional<RecordId> id = parse_record_name(key.hex() + "/" + name)) found.push_back(*id);
  }
  return found;
}

std::optional<Record> RecordFiles::load(const RecordId& id) const {
  const Path path = path_of(id);
  const std::optional<InputFile> file = InputFile::open(path);
  if (!file) return std::nullopt;
  store_->check_trust(path, *file);
  try {
    return read_record(*file, id);
  } catch (const SystemFault&) {
    throw;
  } catch (const Error& error) {
    fail(ErrorKind::kIo, "{} is damaged: {}", path, error.what());
  }
}

std::optional<Record> RecordFiles::load_if_whole(const RecordId& id) const try {
  return load(id);
} catch (const SystemFault&) {
  throw;
} catch (const Error&) {
  return std::nullopt;
}

Path RecordFiles::prepare(const RecordId& id) const {
  store_->prepare({id.key, {}});  // Which gives a private store's root its mode.
  Path path = path_of(id);
  make_directories(path.parent_path(), 0775);
  return path;
}

Record RecordFiles::settle(const Record& record) const {
  const Path path = prepare(record.id());
  // Unlike a rename, a link fails if the name is taken, on NFS too.
  const Path draft = temporary_for(path);
  publish_file(draft, encode_record(record));
  const bool is_first = link(draft.c_str(), path.c_str()) == 0;
  unlink(draft.c_str());
  if (is_first) return record;
  if (std::optional<Record> earlier = load_if_whole(record.id())) return std::move(*earlier);
  overwrite(record);  // What is there is damaged, or the file system has no links.
  return record;
}

void RecordFiles::overwrite(const Record& record) const { publish_file(prepare(record.id()), encode_record(record)); }

cache::Tally RecordFiles::remove_all() const {
  cache::Tally removed;
  for (const RecordId& id : ids()) {
    struct stat status{};
    if (lstat(path_of(id).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (unlink(path_of(id).c_str()) != 0 && errno != ENOENT) fail_errno("remove", path_of(id));
    ++removed.files;
    removed.bytes += static_cast<std::uint64_t>(status.st_size);
  }
  return removed;
}

}  // namespace kjit
