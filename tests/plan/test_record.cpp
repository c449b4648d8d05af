#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cache/key_lock.hpp"
#include "engine/recorder.hpp"
#include "kjit/kjit.hpp"
#include "plan/plans.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

struct Recording : Fixture {
  Recording() { config.record = dir / "logs/run.manifest"; }

  std::string manifest() const { return read_file(config.record); }

  /// As a process of its own would, without building.
  void record(std::span<const Spec> specs) const {
    const Log logger(config.log_level, config.log_sink);
    Recorder recorder(config, logger);
    for (const Spec& spec : specs) recorder.record(spec);
  }
  void record(const Spec& spec) const { record({&spec, 1}); }
};

Spec store(int row_bytes) { return ops::builtin("store_cache")(row_bytes); }

/// Uses all that a declaration can hold, and text that needs quoting.
Declaration awkward_declaration(const TempDir& dir, bool from_file) {
  const std::string source =
      "#include \"bias.h\"\r\nenum class Mode { set, half };\t// it's \"$HOME\" \\ caf\xC3\xA9 #\n"
      "template <int, Mode, class T> __global__ void mix(T* out) { out[BIAS + WIDTH + sizeof(NAME)] = {}; }";
  return {.name = "mix",
          .file = from_file ? write_file(dir / "my kernels/mix#1.cuh", source) : Path(),
          .source = from_file ? "" : source,
          .entries = {"mix<{width}, Mode::{mode}, {dtype}>", "mix<0, Mode::set, int>"},
          .params = {integer("width").multiple_of(8), choice("mode", {"set", "half"}).defaults_to("half"),
                     dtype("dtype").defaults_to(bf16), pdl()},
          .defines = {"WIDTH={width}", "NAME=\"a b\""},
          .include_dirs = {write_file(dir / "it's here/bias.h", "#define BIAS 1").parent_path()},
          .options = {"--use_fast_math"},
          .min_target = kSm80,
          .arch_specific = true};
}

}  // namespace

TEST_CASE_METHOD(Recording, "a run records what it used, and nothing that it was refused or only built") {
  Runtime runtime(config);
  CHECK_FALSE(runtime.can_use(store(6)));
  runtime.prewarm(std::array{fill(1)});
  CHECK_FALSE(fs::exists(config.record));
  CHECK(runtime.can_use(store(64), kSm80));
  runtime.kernel(store(128));
  CHECK(manifest() == "kjit-manifest 1\nstore_cache row_bytes=64\nstore_cache row_bytes=128\n");

  SECTION("and a second use leaves the file alone") {
    fs::remove(config.record);
    runtime.kernel(store(128));
    CHECK(runtime.can_use(store(128)));
    CHECK_FALSE(fs::exists(config.record));
  }
}

TEST_CASE_METHOD(Recording, "each built-in is recorded by its name alone") {
  for (const Template* kernel : ops::builtins()) record(kernel->expand(kernel->declaration().common.at(0)).front());
  CHECK_THAT(manifest(), !mentions("template") && !mentions("pdl"));
  CHECK(plan_manifest(config.record).specs().size() == ops::builtins().size());
}

TEST_CASE_METHOD(Recording, "a pdl that no target decided is recorded") {
  record(ops::builtin("store_cache")(8, 8, true));
  config.pdl = false;
  record(store(4));
  CHECK(manifest() == "kjit-manifest 1\nstore_cache row_bytes=8 pdl=true\nstore_cache row_bytes=4 pdl=false\n");
}

TEST_CASE_METHOD(Recording, "a template recorded on one arch is replayed to the keys that another needs") {
  const Template mix(awkward_declaration(dir, GENERATE(true, false)));
  use_gpus("80");
  Runtime(config).kernel(mix(16));
  const std::string recorded = manifest();

  config.cache_dir = dir / "image";
  const Plan plan = plan_manifest(config.record);
  Runtime(config).prewarm(plan.specs(), {.targets = {kSm90}});
  CHECK(Runtime(config).prewarm(plan.specs(), {.targets = {kSm90}}).size() == 1);

  use_gpus("90");
  config.no_compile = true;
  Runtime server(config);
  CHECK(answer(server.can_use(mix(16))) == "yes");
  server.preload(plan.specs());
  CHECK(manifest() == recorded);
}

#ifdef KJIT_HAS_CLI
TEST_CASE_METHOD(Recording, "the command in a miss's error puts a template in the cache") {
  const Template mix(awkward_declaration(dir, GENERATE(true, false)));
  config.no_compile = true;
  config.pdl = GENERATE(true, false);
  const std::string error = error_of(ErrorKind::kNotCached, [&] { Runtime(config).kernel(mix(16)); });
  const std::string command = error.substr(error.find("run: kjit ") + 5);
  output_of(run({.argv = {"sh", "-c", "\"$0\"/" + command, build_directory() / "bin"}, .environment = environment()}));
  CHECK(answer(Runtime(config).can_use(mix(16))) == "yes");
}
#endif

TEST_CASE_METHOD(Recording, "a source too long for a command line is sent to a manifest") {
  const Template big(plain_declaration(std::string(200000, ' ')));
  config.no_compile = true;
  CHECK_THAT(answer(Runtime(config).can_use(big())), mentions("kjit prewarm --manifest") && mentions("KJIT_RECORD"));
}

TEST_CASE_METHOD(Recording, "many processes record each line once and whole") {
  constexpr int kRanks = 12;
  constexpr int kValues = 60;
  config.lock_timeout = kPatience;
  std::vector<Spec> specs;
  for (int value = 1; value <= kValues; ++value) specs.insert(specs.end(), {store(4 * value), fill(value)});
  std::vector<pid_t> ranks;
  for (int rank = 0; rank < kRanks; ++rank) {
    if (rank % 2 == 0) std::ranges::rotate(specs, specs.begin() + 7);
    if (ranks.emplace_back(fork()) != 0) continue;
    record(specs);
    _exit(log.count());
  }
  for (const pid_t rank : ranks) {
    int status = -1;
    waitpid(rank, &status, 0);
    CHECK(status == 0);
  }
  Texts expected;
  for (const Spec& spec : specs) expected.insert(spec.text());
  CHECK(texts_of(plan_manifest(config.record)) == expected);
  CHECK(std::ranges::count(manifest(), '\n') == 2 + 2 * kValues);  // With the header and the template.
}

TEST_CASE_METHOD(Recording, "a person's edits survive a later recording") {
  const std::string edited = "# reviewed\r\n  store_cache  row_bytes=4 # for the draft model\r\ntopk_v2";
  write_file(config.record, edited);
  record(std::array{store(4), store(8)});
  CHECK(manifest() == edited + "\nstore_cache row_bytes=8\n");
}

TEST_CASE_METHOD(Recording, "a run follows what others append to its manifest, and what a person takes out") {
  const Log logger(config.log_level, config.log_sink);
  Recorder recorder(config, logger);
  for (const int row_bytes : {4, 8}) recorder.record(store(row_bytes));
  record(std::array{store(12), store(16)});
  for (const int row_bytes : {12, 20}) recorder.record(store(row_bytes));
  CHECK(std::ranges::count(manifest(), '\n') == 6);

  const std::string edited = "# " + std::string(manifest().size(), '-') + "\n";
  write_file(config.record, edited);
  recorder.record(store(16));
  CHECK(manifest() == edited + "store_cache row_bytes=16\n");
}

TEST_CASE_METHOD(Recording, "a first use reads only what the manifest has gained") {
  std::string lines;
  for (int index = 1; index <= 20000; ++index) lines += "store_cache row_bytes=" + std::to_string(4 * index) + "\n";
  write_file(config.record, lines);
  const auto bytes_read = [] { return std::stoull(read_file("/proc/thread-self/io").substr(sizeof("rchar:"))); };
  const Log logger(config.log_level, config.log_sink);
  Recorder recorder(config, logger);
  const auto start = bytes_read();
  for (int index = 19950; index <= 20050; ++index) recorder.record(store(4 * index));
  CHECK(bytes_read() - start < 2 * lines.size());
  CHECK(std::ranges::count(manifest(), '\n') == 20050);
}

TEST_CASE_METHOD(Recording, "a spec that a passing fault kept out of the manifest is recorded at its next use") {
  Runtime runtime(config);
  std::function<void()> use;
  SECTION("by can_use") {
    use = [&] { CHECK(runtime.can_use(store(64))); };
  }
  SECTION("by a launch") {
    use = [&] { runtime.kernel(store(64)); };
  }
  SECTION("by try_kernel") {
    use = [&] { CHECK(runtime.try_kernel(store(64))); };
  }
  {
    const ScopedEnvironment full(fault("write", ENOSPC));
    runtime.kernel(store(64));
  }
  CHECK(manifest().empty());
  use();
  CHECK(manifest() == "kjit-manifest 1\nstore_cache row_bytes=64\n");
}

TEST_CASE_METHOD(Recording, "a stopped rank that holds the manifest's lock only delays the others") {
  KeyLock held(write_file(config.record, ""), Digest());
  REQUIRE(held.acquire({}) == KeyLock::State::kHeld);
  config.lock_timeout = std::chrono::milliseconds(20);
  record(store(4));
  CHECK(manifest() == "kjit-manifest 1\nstore_cache row_bytes=4\n");
}

TEST_CASE_METHOD(Recording, "a write that is cut short is taken back") {
  record(store(4));
  const std::string before = manifest();
  const pid_t child = fork();
  if (child == 0) {
    const rlimit room{before.size() + 24, before.size() + 24};  // Up to "row_bytes=20".
    setrlimit(RLIMIT_FSIZE, &room);
    record(store(2048));
    _exit(log.count("no room") == 1 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(manifest() == before);
}

TEST_CASE_METHOD(Recording, "without the lock, a write that is cut short is blanked") {
  record(store(4));
  const std::string before = manifest();
  KeyLock held(config.record, Digest());
  REQUIRE(held.acquire({}) == KeyLock::State::kHeld);
  config.lock_timeout = {};
  const ScopedEnvironment full(fault("write", ENOSPC));
  record(store(2048));
  CHECK(manifest() == before + std::string(sizeof("store_cache row_bytes=2048") / 2, '\n'));
}

TEST_CASE_METHOD(Recording, "a manifest that can't be written warns once, harms nothing and stops nothing") {
  const std::string other = "{\n  \"head_dim\": 128\n}\n";
  write_file(dir / "config.json", other);
  write_file(dir / "newer", "kjit-manifest 2\n");
  REQUIRE(mkfifo((dir / "pipe").c_str(), 0600) == 0);
  config.record = dir / GENERATE("config.json", "config.json/under", "newer", "pipe", ".");
  Runtime runtime(config);
  runtime.kernel(fill(1));
  CHECK(runtime.can_use(fill(2)));
  CHECK(log.count("KJIT_RECORD") == 1);
  CHECK(read_file(dir / "config.json") == other);
  CHECK(read_file(dir / "newer") == "kjit-manifest 2\n");
}

}  // namespace kjit::testing
