#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

using std::chrono::minutes;

struct Capped : Stocked {
  /// Entries 0 to count - 1, of which 0 was used longest ago.
  void put_in_order(int count) const {
    for (int number = 0; number < count; ++number) set_age(put(number), minutes(count - number));
  }
};

TEST_CASE_METHOD(Capped, "a write past the cap evicts the least recently used, down to nine tenths") {
  config.cache_max_size = 10 * entry_bytes;
  put_in_order(10);
  CHECK(present(10).size() == 10);
  REQUIRE(Store(config.cache_dir).load(synthetic_entry(0).description.id, true));
  put(10);
  CHECK(present(11) == std::set{0, 3, 4, 5, 6, 7, 8, 9, 10});
}

TEST_CASE_METHOD(Capped, "a dispatch counts as a use, and looking after the cache does not") {
  dispatch();
  const Path entry = cache_files().at(0);
  set_age(entry, minutes(100));
  const fs::file_time_type before = fs::last_write_time(entry);
  cache::verify(config);
  cache::gc(config);
  cache::export_bundle(config, dir / "bundle");
  Runtime(config).diagnose();
  CHECK((fs::last_write_time(entry) == before));
  dispatch();
  CHECK((fs::last_write_time(entry) > before + minutes(99)));
}

TEST_CASE_METHOD(Capped, "the cap holds after every write, and few writes scan the cache") {
  config.cache_max_size = 100 * entry_bytes;
  int scans = 0;
  for (int number = 0; number < 200; ++number) {
    // Only a scan can find this.
    const Path bait = write_file(path_of(999).string() + ".tmp-0", "");
    set_age(bait, minutes(120));
    put(number);
    scans += fs::remove(bait) ? 0 : 1;
    REQUIRE(cache_files().size() <= 100);
  }
  // One that makes the index, one at the 101st entry, and then one for every 11.
  CHECK(scans == 11);
}

TEST_CASE_METHOD(Capped, "the cap holds whatever became of the index") {
  put_in_order(20);
  const Path index = config.cache_dir / "v1/kjit-index";
  REQUIRE(fs::is_regular_file(index));
  SECTION("written without a cap") {}
  SECTION("deleted") { fs::remove(index); }
  SECTION("mangled") { write_file(index, std::string(1000, '\xff')); }
  SECTION("torn") { fs::resize_file(index, fs::file_size(index) - 7); }
  SECTION("a link") {
    fs::remove(index);
    fs::create_symlink(write_file(dir / "notes", "mine"), index);
  }
  config.cache_max_size = 10 * entry_bytes;
  put(20);
  CHECK(present(21) == std::set{12, 13, 14, 15, 16, 17, 18, 19, 20});
  if (fs::is_symlink(index)) CHECK(read_file(dir / "notes") == "mine");
}

TEST_CASE_METHOD(Capped, "a kernel larger than the cap is dispatched all the same") {
  config.cache_max_size = 100;
  CHECK(dispatch().compiles == 1);
  CHECK(cache_files().empty());
}

TEST_CASE_METHOD(Capped, "gc trims to the cap, and with none removes no entry") {
  put_in_order(5);
  CHECK(cache::gc(config).files == 0);
  config.cache_max_size = 3 * entry_bytes;
  const cache::Tally removed = cache::gc(config);
  CHECK(removed.files == 2);
  CHECK(removed.bytes == 2 * entry_bytes);
  CHECK(present(5) == std::set{2, 3, 4});
}

TEST_CASE_METHOD(Capped, "gc and clear remove an abandoned temporary, and not one that is being written") {
  const std::string entry = put(0);
  const Path abandoned = write_file(entry + ".tmp-0123456789abcdef", "half");
  const Path live = write_file(entry + ".tmp-fedcba9876543210", "half");
  set_age(abandoned, minutes(61));
  set_age(live, minutes(59));
  SECTION("gc") {
    cache::gc(config);
    CHECK(cache_files() == std::vector<Path>{entry, live});
  }
  SECTION("clear") {
    cache::clear(config);
    CHECK(cache_files() == std::vector<Path>{live});
  }
}

TEST_CASE_METHOD(Capped, "gc and clear delete only what kjit wrote") {
  const Path entry = put(0);
  const Path outside = write_file(dir / "outside" / path_of(1).filename(), "mine");
  const std::vector<Path> foreign{outside,
                                  write_file(config.cache_dir / entry.filename(), "mine"),
                                  write_file(config.cache_dir / "v2/00/next.kjit", "mine"),
                                  write_file(entry.parent_path() / "notes.kjit", "mine"),
                                  write_file(entry.string() + ".tmp-notes", "mine"),
                                  write_file(path_of(2) / "inside", "mine")};
  for (const Path& file : foreign) set_age(file, minutes(1000));
  fs::create_directory_symlink(outside.parent_path(), path_of(1).parent_path());
  fs::create_directories(path_of(3).parent_path());
  fs::create_symlink(outside, path_of(3));

  config.cache_max_size = 1;
  CHECK((GENERATE(true, false) ? cache::gc(config) : cache::clear(config)).files == 1);
  CHECK_FALSE(fs::exists(entry));
  CHECK(fs::is_symlink(path_of(3)));
  for (const Path& file : foreign) CHECK(read_file(file) == "mine");
}

TEST_CASE_METHOD(Capped, "gc and clear write nothing in a folder that is no cache") {
  write_file(config.cache_dir / "v1/notes", "mine");
  const auto before = snapshot(config.cache_dir);
  cache::gc(config);
  cache::clear(config);
  CHECK(snapshot(config.cache_dir) == before);
}

TEST_CASE_METHOD(Capped, "a prewarm that the cap defeats fails, and names a cap that would do") {
  const std::array specs{fill(1), fill(2), fill(3)};
  dispatch();
  config.cache_max_size = fs::file_size(cache_files().at(0)) * 5 / 2;
  std::vector<Prewarmed> results = Runtime(config).prewarm(specs, {.jobs = 1});
  CHECK(results.at(0).status == PrewarmStatus::kFailed);
  CHECK(results.at(1).status == PrewarmStatus::kCompiled);
  CHECK(results.at(2).status == PrewarmStatus::kCompiled);
  const std::string error = results.at(0).error;
  REQUIRE_THAT(error, mentions("KJIT_CACHE_MAX_SIZE") && mentions("raise it to "));

  config.cache_max_size = std::stoul(error.substr(error.find("raise it to ") + 12)) * 1024;
  put_in_order(20);
  for (const Prewarmed& result : Runtime(config).prewarm(specs)) CHECK(result.error.empty());
  CHECK(log.count() == 0);

  config.cache_max_size = 1000;
  for (const Prewarmed& result : Runtime(config).prewarm(specs)) CHECK(result.status == PrewarmStatus::kCached);
  CHECK(log.count("KJIT_CACHE_MAX_SIZE=1000") == 1);
}

TEST_CASE_METHOD(Capped, "entries dated in the future go before those whose last use is known") {
  put_in_order(10);
  for (const int number : {4, 8}) set_age(path_of(number), minutes(-60));
  config.cache_max_size = 10 * entry_bytes;
  put(10);
  CHECK(present(11) == std::set{0, 1, 2, 3, 5, 6, 7, 9, 10});
}

TEST_CASE_METHOD(Capped, "a date a few seconds ahead doesn't outrank a later write") {
  fs::last_write_time(put(0), fs::file_time_type::clock::now() + std::chrono::seconds(30));
  const fs::file_time_type then = fs::last_write_time(put(1));
  REQUIRE(eventually([&] { return fs::last_write_time(put(1)) > then; }));
  config.cache_max_size = entry_bytes;
  cache::gc(config);
  CHECK(present(2) == std::set{1});
}

}  // namespace
}  // namespace kjit::testing
