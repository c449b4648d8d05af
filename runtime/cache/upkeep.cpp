// Listing, verifying, trimming and clearing a cache.

#include "cache/store.hpp"
#include "cache/sweep.hpp"
#include "kjit/cache.hpp"

namespace kjit::cache {
namespace {

std::vector<Store::File> files_of(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? store->files() : std::vector<Store::File>();
}

std::vector<Item> survey(const Config& config, Description (*read)(const InputFile&, const EntryId&)) {
  std::vector<Item> items;
  for (const Store::File& file : files_of(config)) {
    if (file.is_temporary) continue;
    Item item{.path = file.path, .key = file.id.recipe.hex()};
    try {
      const std::optional<InputFile> input = InputFile::open(file.path);
      if (!input) continue;  // Removed since the listing.
      item.bytes = input->size();
      item.last_used = modification_time(input->status()).count();
      Description about = read(*input, file.id);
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

std::vector<Item> list(const Config& config) { return survey(config, read_description); }

std::vector<Item> verify(const Config& config) {
  return survey(config, [](const InputFile& file, const EntryId& id) { return read_entry(file, id).description; });
}

Tally clear(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? remove_everything(*store) : Tally();
}

Tally gc(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? collect_garbage(*store, config.cache_max_size) : Tally();
}

}  // namespace kjit::cache
