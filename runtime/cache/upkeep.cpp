// Listing, verifying and clearing a cache.

#include <unistd.h>

#include <cerrno>

#include "base/format.hpp"
#include "cache/store.hpp"
#include "kjit/cache.hpp"

namespace kjit::cache {
namespace {

std::vector<Store::File> files_of(const Config& config) {
  const std::optional<Store> store = Store::writable(config);
  return store ? store->files() : std::vector<Store::File>();
}

std::vector<Item> survey(const Config& config, Description (*read)(const InputFile&)) {
  constexpr std::int64_t kNanosecondsPerSecond = 1'000'000'000;
  std::vector<Item> items;
  for (const Store::File& file : files_of(config)) {
    if (file.is_temporary) continue;
    Item item{.path = file.path, .key = file.id.recipe.hex()};
    try {
      const std::optional<InputFile> input = InputFile::open(file.path);
      if (!input) continue;  // Removed since the listing.
      item.bytes = input->size();
      item.last_used = input->status().st_mtim.tv_sec * kNanosecondsPerSecond + input->status().st_mtim.tv_nsec;
      Description about = read(*input);
      if (about.id != file.id) throw Error(ErrorKind::kIo, "it holds another key's entry");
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
  return survey(config, [](const InputFile& file) { return read_entry(file).description; });
}

Removed clear(const Config& config) {
  Removed removed;
  for (const Store::File& file : files_of(config)) {
    struct stat status{};
    if (lstat(file.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (unlink(file.path.c_str()) == 0) {
      ++removed.files;
      removed.bytes += static_cast<std::uint64_t>(status.st_size);
    } else if (errno != ENOENT) {
      fail_errno("remove", file.path);
    }
  }
  return removed;
}

}  // namespace kjit::cache
