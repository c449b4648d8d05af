// Exports that are stopped, killed, or run beside another.

#include <sys/wait.h>
#include <unistd.h>

#include "cache/checkup.hpp"
#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

struct Exporting : Stocked {
  Exporting() {
    for (const int number : {0, 1, 2}) put(number);
    cache::export_bundle(config, dir / "whole");
    fs::create_directory(bundle.parent_path());
  }

  /// Calls the action once an entry has been written, and stops the export if it says so.
  cache::Tally export_with(const std::function<bool()>& action) const {
    int asked = 0;
    return cache::export_bundle(config, bundle, {.interrupted = [&] { return ++asked == 2 && action(); }});
  }

  void check_whole() const {
    CHECK((snapshot(bundle) == snapshot(dir / "whole")));
    CHECK(list_directory(bundle.parent_path()) == std::vector<std::string>{"bundle"});
  }

  const Path bundle = dir / "volume/bundle";
};

TEST_CASE_METHOD(Exporting, "an interrupted export leaves nothing behind") {
  if (GENERATE(false, true)) fs::create_directory(bundle);
  const auto before = snapshot(bundle.parent_path());
  CHECK_THAT(error_of(ErrorKind::kIo, [&] { export_with([] { return true; }); }), mentions("interrupted"));
  CHECK(snapshot(bundle.parent_path()) == before);
}

TEST_CASE_METHOD(Exporting, "an export that was killed can be run again, and its remains go") {
  if (GENERATE(false, true)) fs::create_directory(bundle);
  const pid_t child = fork();
  if (child == 0) {
    export_with([]() -> bool { _exit(0); });
    _exit(1);
  }
  REQUIRE(waitpid(child, nullptr, 0) == child);
  REQUIRE(files_under(bundle.parent_path()).size() == 1);
  cache::export_bundle(config, bundle);
  check_whole();
}

TEST_CASE_METHOD(Exporting, "so can one that was killed between publishing its entries and their list") {
  fs::copy(dir / "whole", bundle, fs::copy_options::recursive);
  fs::create_directory(bundle / "kjit-bundle.tmp-0123456789abcdef");
  fs::rename(bundle / "kjit-bundle", bundle / "kjit-bundle.tmp-0123456789abcdef/kjit-bundle");
  cache::export_bundle(config, bundle);
  check_whole();
}

TEST_CASE_METHOD(Exporting, "an export leaves a living one alone") {
  fs::create_directory(bundle);
  export_with([&] {
    CHECK_THAT(error_of(ErrorKind::kIo, [&] { cache::export_bundle(config, bundle); }), mentions("another export"));
    return false;
  });
  check_whole();
}

TEST_CASE_METHOD(Exporting, "an export removes nothing that is not an export's") {
  const Path mine =
      write_file(bundle / GENERATE("v1/notes", "kjit-bundle.tmp-notes/a", "kjit-bundle.tmp-0123456789abcdef"), "mine");
  CHECK_THROWS_AS(cache::export_bundle(config, bundle), Error);
  CHECK(read_file(mine) == "mine");
}

TEST_CASE_METHOD(Exporting, "a new volume's lost+found doesn't stand in the way") {
  fs::create_directories(bundle / "lost+found");
  cache::export_bundle(config, bundle);
  CHECK(fs::remove(bundle / "lost+found"));
  check_whole();
}

TEST_CASE_METHOD(Exporting, "an export fails if any arch that it names has no entry") {
  const cache::ExportOptions options{.targets = {kSm80, kSm90, Target{100}}};
  CHECK_THAT(error_of(ErrorKind::kNotCached, [&] { cache::export_bundle(config, bundle, options); }),
             mentions("for sm_80 or sm_100"));
  CHECK(fs::is_empty(bundle.parent_path()));
}

TEST_CASE_METHOD(Exporting, "the doctor notices a bundle that was copied only in part") {
  config.cache_read_dirs = {dir / "whole"};
  CHECK(check_cache(DiskCache(config, Log(config.log_level, config.log_sink))).findings.size() == 2);
  fs::remove(files_under(dir / "whole/v1").at(0));
  const Finding last = check_cache(DiskCache(config, Log(config.log_level, config.log_sink))).findings.back();
  CHECK(last.health == Health::kWarning);
  CHECK_THAT(last.detail, mentions("1 of the entries on its list are missing"));
}

}  // namespace
}  // namespace kjit::testing
