// Hosts that serve from what another host built, and what the doctor tells them.

#include "cache/stocked.hpp"
#include "support/nvrtc_copy.hpp"

namespace kjit::testing {
namespace {

struct Pod : Stocked {
  void remove_nvrtc() {
    config.nvrtc_library = dir / "libnvrtc.so.13";
    config.no_compile = true;
  }

  /// The findings of this health, a line each.
  std::string complaints(Health health) const {
    std::string lines;
    for (const Finding& finding : Runtime(config).diagnose()) {
      CHECK((finding.health == Health::kOk) == finding.fix.empty());
      if (finding.health == health) lines += finding.subject + ": " + finding.detail + " | " + finding.fix + "\n";
    }
    return lines;
  }
};

TEST_CASE_METHOD(Pod, "a host that doesn't compile takes the newest compiler's entry that its driver loads") {
  for (const CompilerVersion version : {CompilerVersion{10, 1}, {11, 2}, {11, 8}, {40, 0}}) put(relabelled(1, version));
  dispatch();
  SECTION("with no NVRTC") { config.nvrtc_library = dir / "libnvrtc.so.13"; }
  SECTION("with an NVRTC that is newer than its driver") { config.no_compile = true; }
  use_gpus("90", "11040");
  CHECK(Runtime(config).inspect(fill(1)).compiler == "NVRTC 11.8");
  CHECK(dispatch().disk_hits == 1);
}

TEST_CASE_METHOD(Pod, "a prewarm for the local GPUs fails on an entry that their driver can't load") {
  put(relabelled(1, {13, 0}));
  remove_nvrtc();
  use_gpus("90", "12080");
  const std::array specs{fill(1)};
  const Prewarmed local = Runtime(config).prewarm(specs).at(0);
  CHECK(local.status == PrewarmStatus::kFailed);
  CHECK_THAT(local.error, mentions("NVRTC 13.0") && mentions("CUDA 12.8"));
  CHECK(Runtime(config).prewarm(specs, {.targets = {Target{90}}}).at(0).status == PrewarmStatus::kCached);
}

TEST_CASE_METHOD(Pod, "the doctor passes a host with no NVRTC only if its cache suits its GPU and driver") {
  put(relabelled(1, {13, 0}));
  remove_nvrtc();
  use_gpus("90", "13000");
  CHECK(complaints(Health::kError).empty());
  use_gpus("99", "13000");
  CHECK(complaints(Health::kError).empty());
  use_gpus("100", "13000");
  CHECK_THAT(complaints(Health::kError), mentions("nothing is cached for sm_100") && mentions("prewarm --arch sm_100"));
  use_gpus("90", "12080");
  CHECK_THAT(complaints(Health::kError), mentions("NVRTC 13.0") && mentions("CUDA 12.8") && mentions("NVRTC 12.x"));
}

TEST_CASE_METHOD(Pod, "the doctor names each fault of the toolchain, and its fix") {
  SECTION("no NVRTC") {
    config.nvrtc_library = dir / "libnvrtc.so.13";
    CHECK_THAT(complaints(Health::kError), mentions(config.nvrtc_library) && mentions("| install NVRTC"));
  }
  SECTION("no builtins") {
    config.nvrtc_library = copy_nvrtc_alone(config, dir / "alone");
    CHECK_THAT(complaints(Health::kError), mentions("libnvrtc-builtins.so") && mentions("| install a whole NVRTC"));
  }
  SECTION("a GPU newer than NVRTC") {
    use_gpus("99");
    CHECK_THAT(complaints(Health::kWarning), mentions("sm_99") && mentions("| install a newer NVRTC"));
    use_gpus("250");
    CHECK_THAT(complaints(Health::kError), mentions("sm_250") && mentions("| install a newer NVRTC"));
  }
  SECTION("NVRTC newer than the driver") {
    use_gpus("90", "11080");
    CHECK_THAT(complaints(Health::kError), mentions("CUDA 11.8") && mentions("| update the driver"));
  }
  SECTION("a worker that doesn't answer") {
    config.worker = "/bin/false";
    CHECK_THAT(complaints(Health::kError), mentions("/bin/false") && mentions("| use the worker"));
  }
}

TEST_CASE_METHOD(Pod, "the doctor names each fault of the cache, and its fix") {
  put(0);
  put(1);
  std::optional<ScopedEnvironment> scope;
  std::string expected;
  SECTION("a full disk") {
    scope.emplace(fault("fsync", EDQUOT));
    expected = "quota exceeded; new kernels are kept in memory only | point KJIT_CACHE_DIR";
  }
  SECTION("no locks") {
    scope.emplace(fault("fcntl", ENOLCK));
    expected = "can't be locked";
  }
  SECTION("a damaged entry") {
    write_file(path_of(1), "");
    expected = path_of(1).string() + " is damaged: it is empty";
  }
  SECTION("past the cap") {
    config.cache_max_size = entry_bytes;
    expected = "| run: kjit cache gc";
  }
  SECTION("open to everybody") {
    fs::permissions(config.cache_dir, fs::perms::all);
    expected = "chmod o-w";
  }
  SECTION("a layer that is not there") {
    config.cache_read_dirs = {dir / "absent"};
    expected = "absent holds no entries | correct KJIT_CACHE_READ_DIRS";
  }
  CHECK_THAT(complaints(Health::kWarning), mentions(expected));
  CHECK(cache_files().size() == 2);
}

}  // namespace
}  // namespace kjit::testing
