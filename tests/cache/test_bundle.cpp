#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

struct Bundled : Stocked {
  /// Exports entries 0 to 2, and goes on with a cache that holds only entry 7.
  void export_three() {
    for (const int number : {0, 1, 2}) put(number);
    cache::export_bundle(config, bundle);
    config.cache_dir = dir / "other";
    put(7);
  }

  std::string export_error(ErrorKind kind, const cache::ExportOptions& options = {}) const {
    const auto before = snapshot(dir.path());
    std::string message = error_of(kind, [&] { cache::export_bundle(config, bundle, options); });
    CHECK(snapshot(dir.path()) == before);
    return message;
  }

  std::multiset<std::string> bundled() const {
    std::multiset<std::string> builds;
    for (const cache::Item& item : cache::verify({.cache_dir = bundle})) builds.insert(item.spec + " " + item.target);
    return builds;
  }

  const Path bundle = dir / "bundle";
};

TEST_CASE_METHOD(Bundled, "a bundle serves as a layer on a host with no NVRTC") {
  dispatch();
  CHECK(cache::export_bundle(config, bundle / "").files == 1);
  const auto before = snapshot(bundle);
  config.cache_dir = dir / "pod";
  config.cache_read_dirs = {bundle};
  config.nvrtc_library = dir / "libnvrtc.so.13";
  config.no_compile = true;
  CHECK(dispatch().disk_hits == 1);
  CHECK(log.count() == 0);
  CHECK(snapshot(bundle) == before);
  CHECK_FALSE(fs::exists(config.cache_dir));
}

TEST_CASE_METHOD(Bundled, "two hosts that built the same kernels export the same bytes") {
  dispatch(1);
  dispatch(2);
  write_file(cache_files().at(0).string() + ".tmp-0", "half");
  cache::export_bundle(config, bundle);
  config.cache_dir = dir / "another/host";
  dispatch(2);
  dispatch(1);
  cache::export_bundle(config, dir / "again");
  CHECK(files_under(bundle).size() == 4);
  CHECK((snapshot(bundle) == snapshot(dir / "again")));
}

TEST_CASE_METHOD(Bundled, "from NVRTC 12.9 a kernel with internal symbols builds to the same bytes too") {
  const Declaration hidden =
      plain_declaration("constexpr int kStep = 1; __global__ void kernel(int* out) { *out += kStep; }");
  const Inspection first = inspect(hidden);
  const CompilerVersion version = decode_entry(read_file(cache_files().at(0))).description.compiler;
  cache::clear(config);
  if (version >= CompilerVersion{12, 9}) CHECK((inspect(hidden).cubin == first.cubin));
}

TEST_CASE_METHOD(Bundled, "whatever the umask, everybody can read a bundle and only its owner can write it") {
  put(0);
  const mode_t before = umask(GENERATE(0U, 077U));
  cache::export_bundle(config, bundle);
  umask(before);
  CHECK(fs::status(bundle).permissions() == fs::perms{0755});
  for (const fs::directory_entry& item : fs::recursive_directory_iterator(bundle)) {
    CHECK(item.symlink_status().permissions() == (item.is_directory() ? fs::perms{0755} : fs::perms{0644}));
  }
}

TEST_CASE_METHOD(Bundled, "an export takes the chosen specs and targets, from every compiler") {
  Runtime(config).prewarm(std::array{fill(1), fill(2)}, {.targets = {kSm80, kSm90}});
  put(relabelled(2, {12, 1}));
  using Builds = std::multiset<std::string>;
  SECTION("a target") {
    cache::export_bundle(config, bundle, {.targets = {kSm80}});
    CHECK(bundled() == Builds{"fill value=1 sm_80", "fill value=2 sm_80"});
  }
  SECTION("a spec, for the local GPU") {
    cache::export_bundle(config, bundle, {.specs = {fill(2)}});
    CHECK(bundled() == Builds{"fill value=2 sm_90", "fill value=2 sm_90"});
  }
  SECTION("a spec that is missing") {
    CHECK_THAT(export_error(ErrorKind::kNotCached, {.specs = {fill(1), fill(3)}, .targets = {kSm80}}),
               mentions("kjit prewarm fill value=3 --arch sm_80"));
  }
  SECTION("a target that is missing") {
    CHECK_THAT(export_error(ErrorKind::kNotCached, {.targets = {Target{100}}}), mentions("no such entries"));
  }
}

TEST_CASE_METHOD(Bundled, "an empty folder is filled in place, as a mount point must be") {
  put(0);
  fs::create_directory(bundle);
  const Fd before(open(bundle.c_str(), O_RDONLY | O_DIRECTORY));
  cache::export_bundle(config, bundle);
  CHECK(faccessat(before.get(), "kjit-bundle", R_OK, 0) == 0);
  cache::export_bundle(config, dir / "new");
  CHECK((snapshot(bundle) == snapshot(dir / "new")));
  CHECK(list_directory(bundle).size() == 2);
}

TEST_CASE_METHOD(Bundled, "an export that fails leaves nothing behind") {
  for (const int number : {0, 1, 2}) put(number);
  if (GENERATE(false, true)) fs::create_directory(bundle);
  SECTION("a damaged entry") {
    fs::resize_file(path_of(1), entry_bytes - 1);
    CHECK_THAT(export_error(ErrorKind::kIo), mentions(path_of(1).string() + " is damaged"));
  }
  SECTION("a full disk") {
    const ScopedEnvironment scope(fault("fsync", ENOSPC));
    CHECK_THAT(export_error(ErrorKind::kIo), mentions("No space left"));
  }
  SECTION("a folder that is in use") {
    write_file(bundle / "notes", "mine");
    CHECK_THAT(export_error(ErrorKind::kIo), mentions("already exists"));
  }
}

TEST_CASE_METHOD(Bundled, "an import adds what is missing, heals what is damaged and keeps the rest") {
  export_three();
  put(0);
  write_file(put(1), "damaged");
  write_file(bundle / ".DS_Store", "a stray file");
  config.cache_read_dirs = {bundle};
  const cache::Imported imported = cache::import_bundle(config, bundle);
  CHECK(imported.added.files == 2);
  CHECK(imported.added.bytes == 2 * entry_bytes);
  CHECK(imported.present == 1);
  CHECK(cache_files().size() == 4);
  for (const int number : {0, 1, 2, 7}) CHECK(read_file(path_of(number)) == encode_entry(synthetic_entry(number)));
}

TEST_CASE_METHOD(Bundled, "a damaged or incomplete bundle is refused with nothing changed") {
  export_three();
  const Path list = bundle / "kjit-bundle";
  // The last to be read, so that an import which wrote as it went would have written the others.
  const Path entry = files_under(bundle / "v1").at(2);
  const auto replace_with_link = [&](const Path& path) {
    fs::rename(path, dir / "moved");
    fs::create_symlink(dir / "moved", path);
  };
  const std::string lines = read_file(list);
  const std::size_t line = lines.find(entry.filename().string());
  REQUIRE(line != std::string::npos);

  std::string cause = "is missing, or is not a plain file";
  SECTION("a missing entry") { fs::remove(entry); }
  SECTION("no list") { fs::remove(list); }
  SECTION("no bundle") { fs::remove_all(bundle); }
  SECTION("a link for an entry") { replace_with_link(entry); }
  SECTION("a link for its folder") { replace_with_link(entry.parent_path()); }
  SECTION("a link for v1") { replace_with_link(bundle / "v1"); }
  SECTION("a link for the list") { replace_with_link(list); }
  SECTION("a pipe for an entry") { REQUIRE((fs::remove(entry) && mkfifo(entry.c_str(), 0644) == 0)); }
  SECTION("a short entry") {
    fs::resize_file(entry, entry_bytes - 1);
    cause = entry.string() + " is damaged: it is cut short";
  }
  SECTION("another key's entry") {
    write_file(entry, encode_entry(synthetic_entry(9)));
    cause = "another key's entry";
  }
  SECTION("a line gone from the list") {
    write_file(list, lines.substr(0, line) + lines.substr(lines.find('\n', line) + 1));
    cause = "checksum is wrong";
  }
  SECTION("a path in the list") {
    write_file(list, lines.substr(0, line) + "../" + lines.substr(line));
    cause = "line 4 is not the name";
  }
  SECTION("a later format") {
    write_file(list, "kjit bundle 3\n");
    cause = "it has format 3";
  }
  SECTION("an entry that anybody can write") {
    fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
    cause = "is not trusted";
  }
  SECTION("more than the cap") {
    config.cache_max_size = 2 * entry_bytes;
    cause = "KJIT_CACHE_MAX_SIZE";
  }
  const auto before = snapshot(config.cache_dir);
  CHECK_THAT(error_of(ErrorKind::kIo, [&] { cache::import_bundle(config, bundle); }),
             mentions("nothing was imported") && mentions(cause));
  CHECK((snapshot(config.cache_dir) == before));
}

}  // namespace
}  // namespace kjit::testing
