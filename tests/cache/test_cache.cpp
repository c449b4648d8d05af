#include <sys/stat.h>
#include <unistd.h>

#include "cache/entry.hpp"
#include "kjit/cache.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

TEST_CASE_METHOD(Fixture, "a second runtime loads from disk what the first compiled") {
  CHECK(dispatch().compiles == 1);
  const Stats second = dispatch();
  CHECK(second.compiles == 0);
  CHECK(second.disk_hits == 1);
  CHECK(cache_files().size() == 1);
  CHECK(log.count() == 0);
}

TEST_CASE_METHOD(Fixture, "a damaged entry is detected, rebuilt and replaced") {
  dispatch(2);
  const Path other = cache_files().at(0);
  const std::string others_bytes = read_file(other);
  fs::remove(other);
  dispatch();
  const Path entry = cache_files().at(0);
  const std::string whole = read_file(entry);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;

  const std::vector<std::pair<std::string, std::string>> damages{{"", "it is empty"},
                                                                 {whole.substr(0, whole.size() / 2), "cut short"},
                                                                 {flipped, "checksum is wrong"},
                                                                 {others_bytes, "another key's entry"},
                                                                 {std::string(whole.size(), '\0'), "not a kjit entry"},
                                                                 {whole + "x", "past its end"}};
  for (const auto& damage : damages) {
    INFO(damage.second);
    write_file(entry, damage.first);
    CHECK_THAT(cache::verify(config).at(0).damage, mentions(damage.second));
    CHECK(dispatch().compiles == 1);
    CHECK(log.count(damage.second) == 1);
    CHECK(dispatch().disk_hits == 1);
  }
}

TEST_CASE_METHOD(Fixture, "no flipped byte or cut in an entry goes unnoticed") {
  dispatch();
  const std::string whole = read_file(cache_files().at(0));
  const auto is_accepted = [](const std::string& bytes) {
    try {
      decode_entry(bytes);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  REQUIRE(is_accepted(whole));
  std::vector<std::size_t> unnoticed;
  for (std::size_t position = 0; position < whole.size(); ++position) {
    std::string flipped = whole;
    flipped[position] ^= 0x10;
    if (is_accepted(flipped) || is_accepted(whole.substr(0, position))) unnoticed.push_back(position);
  }
  CAPTURE(unnoticed);
  CHECK(unnoticed.empty());
}

TEST_CASE_METHOD(Fixture, "junk in the place of a cache's file neither hangs nor stops dispatch") {
  dispatch();
  const Path entry = cache_files().at(0);
  fs::remove(entry);
  SECTION("a pipe for the entry") { REQUIRE(mkfifo(entry.c_str(), 0600) == 0); }
  SECTION("a folder for the entry") { fs::create_directory(entry); }
  SECTION("a link to itself for the entry") { fs::create_symlink(entry, entry); }
  SECTION("a pipe for the lock") {
    REQUIRE(fs::remove(config.cache_dir / "v1/lock"));
    REQUIRE(mkfifo((config.cache_dir / "v1/lock").c_str(), 0600) == 0);
  }
  SECTION("a file for the cache") { config.cache_dir = write_file(dir / "file", "text"); }
  CHECK(dispatch().compiles == 1);
}

TEST_CASE_METHOD(Fixture, "on a full disk dispatch works, warns once and leaves no debris, and prewarm fails") {
  const std::string call = GENERATE("write", "fsync", "rename");
  const int error = GENERATE(ENOSPC, EDQUOT);
  CAPTURE(call, error);
  const std::string cause = std::generic_category().message(error);
  Runtime runtime(config);
  {
    const ScopedEnvironment scope(fault(call, error));
    runtime.kernel(fill(1)).launch({}, nullptr);
    runtime.kernel(fill(2)).launch({}, nullptr);
    CHECK(fake_cuda_launch_count() == 2);
    CHECK(log.count() == 1);
    CHECK(log.count(cause) == 1);
    const Prewarmed failed = runtime.prewarm(std::array{fill(1)}).at(0);
    CHECK(failed.status == PrewarmStatus::kFailed);
    CHECK_THAT(failed.error, mentions(cause));
    CHECK(cache_files().empty());
  }
  CHECK(runtime.prewarm(std::array{fill(1)}).at(0).error.empty());
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "the caller uses its own bytes when a rename is not yet visible") {
  const ScopedEnvironment scope(fault("rename", 0));
  CHECK(dispatch().compiles == 1);
  CHECK(cache_files().empty());
}

TEST_CASE_METHOD(Fixture, "a file system without locks still caches") {
  const ScopedEnvironment scope(fault("fcntl", ENOLCK));
  CHECK(dispatch().compiles == 1);
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "read-only layers serve hits and are never written") {
  dispatch();
  const Path baked = cache_files().at(0);
  const fs::file_time_type long_ago = fs::last_write_time(baked) - std::chrono::hours(24);
  fs::last_write_time(baked, long_ago);
  const std::vector<Path> before = files_under(config.cache_dir);
  config.cache_read_dirs = {dir / "absent", config.cache_dir};
  config.cache_dir = dir / "top";

  CHECK(dispatch().disk_hits == 1);
  CHECK(dispatch(2).compiles == 1);
  CHECK(files_under(config.cache_read_dirs[1]) == before);
  CHECK((fs::last_write_time(baked) == long_ago));

  write_file(baked, "damaged");
  CHECK(dispatch().compiles == 1);
  CHECK(dispatch().disk_hits == 1);
  CHECK(read_file(baked) == "damaged");
}

TEST_CASE_METHOD(Fixture, "the default cache follows XDG, and is private to its user") {
  config.cache_dir.clear();
  const ScopedEnvironment home({{"HOME", dir / "home"}, {"XDG_CACHE_HOME", "relative"}});
  CHECK(cache::directory(config) == dir / "home/.cache/kjit");
  dispatch();
  CHECK(fs::status(dir / "home/.cache/kjit").permissions() == fs::perms::owner_all);
  const ScopedEnvironment xdg(Environment{{"XDG_CACHE_HOME", dir / "xdg"}});
  CHECK(cache::directory(config) == dir / "xdg/kjit");
}

TEST_CASE_METHOD(Fixture, "with no home, kernels are kept in memory") {
  config.cache_dir.clear();
  const ScopedEnvironment homeless({{"HOME", std::nullopt}, {"XDG_CACHE_HOME", std::nullopt}});
  CHECK(dispatch().compiles == 1);
  CHECK(log.count("KJIT_CACHE_DIR") == 1);
  CHECK(cache::list(config).empty());
}

TEST_CASE_METHOD(Fixture, "nothing that anybody can write to is trusted") {
  dispatch();
  Path exposed = cache_files().at(0);
  for (int level = GENERATE(0, 1, 2, 3); level > 0; --level) exposed = exposed.parent_path();
  fs::permissions(exposed, fs::perms::others_write, fs::perm_options::add);
  CHECK_THAT(cache::verify(config).at(0).damage, mentions("is not trusted"));
  CHECK(dispatch().disk_hits == 0);
  CHECK(log.count(exposed.string() + " is not trusted") >= 1);
}

TEST_CASE_METHOD(Fixture, "another user's cache is trusted only when it is named") {
  const ScopedEnvironment xdg(Environment{{"XDG_CACHE_HOME", dir.path()}});
  config.cache_dir.clear();
  dispatch();
  // What root owns is trusted anyway.
  if (geteuid() == 0) REQUIRE(chown((dir / "kjit").c_str(), 65534, 0) == 0);
  const ScopedEnvironment stranger(fault("geteuid", 54321));
  CHECK(dispatch().disk_hits == 0);
  CHECK(log.count("belongs to user") >= 1);
  config.cache_dir = dir / "kjit";
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "a cache made under umask 0 is trusted all the same") {
  const mode_t before = umask(0);
  dispatch();
  umask(before);
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Fixture, "a listing describes entries, and clearing removes only what kjit wrote") {
  dispatch(7);
  const Path entry = cache_files().at(0);
  const std::uintmax_t size = fs::file_size(entry);
  const Path abandoned = write_file(entry.string() + ".tmp-0123", "12345");
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::hours(2));
  const std::vector<Path> foreign{write_file(config.cache_dir / "notes.txt", "mine"),
                                  write_file(entry.string() + ".backup", "mine")};

  const std::vector<cache::Item> items = cache::list(config);
  REQUIRE(items.size() == 1);
  CHECK(items[0].spec == "fill value=7");
  CHECK(items[0].target == "sm_90");
  CHECK(items[0].bytes == size);
  CHECK(items[0].damage.empty());

  const cache::Tally removed = cache::clear(config);
  CHECK(removed.files == 2);
  CHECK(removed.bytes == size + 5);
  CHECK(cache_files() == foreign);
}

}  // namespace
}  // namespace kjit::testing
