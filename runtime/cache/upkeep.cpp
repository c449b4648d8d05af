// Listing, verifying, trimming and clearing a cache.

#include <algorithm>

#include "cache/record_files.hpp"
#include "cache/store.hpp"
#include "cache/sweep.hpp"
#include "kjit/cache.hpp"

namespace kjit::cache {
namespace {

enum class Depth : std::uint8_t { kDescription, kAsDispatch };

std::vector<Item> survey(const Config& config, Depth depth) {
  const std::optional<Store> store = Store::writable(config);
  if (!store) return {};
  std::vector<Item> items;
  for (const Store::File& file : store->files()) {
    if (file.is_temporary) continue;
    Item item{.path = file.path, .key = file.id.recipe.hex()};
    try {
      const std::optional<InputFile> input = InputFile::open(file.path);
      if (!input) continue;  // Removed since the listing.
      item.bytes = input->size();
      item.last_used = modification_time(input->status()).count();
      if (depth == Depth::kAsDispatch) store->check_trust(file.path, *input);
      Description about =
          depth == Depth::kAsDispatch ? read_entry(*input, file.id).description : read_description(*input, file.id);
      item.spec = std::move(about.spec);
      item.target = std::move(about.target);
      item.compiler = about.compiler.name();
    } catch (const Error& error) {
      item.damage = error.what();
    }
    items.push_back(std::move(item));
  }
  return items;
}

}  // namespace

std::filesystem::path directory(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? store->root() : Path();
}

std::vector<Item> list(const Config& config) { return survey(config, Depth::kDescription); }

std::vector<Item> verify(const Config& config) { return survey(config, Depth::kAsDispatch); }

std::vector<Winner> winners(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  if (!store) return {};
  const RecordFiles files(*store);
  std::vector<Winner> found;
  std::vector<Record> latest;
  for (const RecordId& id : files.ids()) {
    try {
      const std::optional<InputFile> input = InputFile::open(files.path_of(id));
      if (!input) continue;
      store->check_trust(files.path_of(id), *input);
      keep_latest(latest, read_record(*input, id));
    } catch (const Error& error) {
      found.push_back({.path = files.path_of(id), .key = id.key.hex(), .damage = error.what()});
    }
  }
  std::ranges::sort(latest, {}, [](const Record& record) {
    return std::tie(record.contest.key, record.contest.gpu, record.contest.bucket);
  });
  for (const Record& record : latest) {
    found.push_back({files.path_of(record.id()), record.contest.key.hex(), record.contest.gpu, record.sizes,
                     record.spec, static_cast<double>(record.nanoseconds) / 1000});
  }
  return found;
}

Tally clear(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  if (!store) return {};
  const Tally records = RecordFiles(*store).remove_all();
  const Tally entries = remove_everything(*store);
  return {records.files + entries.files, records.bytes + entries.bytes};
}

Tally gc(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? collect_garbage(*store, config.cache_max_size) : Tally();
}

}  // namespace kjit::cache
