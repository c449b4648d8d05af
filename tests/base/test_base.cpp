#include <sys/stat.h>

#include <atomic>
#include <latch>
#include <set>
#include <thread>

#include "base/digest.hpp"
#include "base/files.hpp"
#include "base/insert_only_table.hpp"
#include "base/log.hpp"
#include "base/once.hpp"
#include "base/wire.hpp"
#include "support/fixture.hpp"

namespace kjit::testing {
namespace {

using namespace std::chrono_literals;

Config config_from(const Environment& variables) {
  Environment all = variables;
  all.merge(Sandbox().environment({{"KJIT_CACHE_DIR", std::nullopt}, {"KJIT_DRIVER_LIBRARY", std::nullopt}}));
  const ScopedEnvironment scope(all);
  return Config::from_environment();
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      work(index);
    });
  }
}

TEST_CASE("each variable fills its setting") {
  const Config config = config_from({{"KJIT_CACHE_DIR", "/cache"},
                                     {"KJIT_CACHE_READ_DIRS", "/a::/b c:"},
                                     {"KJIT_LOCK_TIMEOUT", "0.5"},
                                     {"KJIT_NO_COMPILE", "1"},
                                     {"KJIT_COMPILE_TIMEOUT", " 30s "},
                                     {"KJIT_COMPILE_MEMORY", "2G"},
                                     {"KJIT_JOBS", "3"},
                                     {"KJIT_IN_PROCESS", "TRUE"},
                                     {"KJIT_WORKER", "/worker"},
                                     {"KJIT_NVRTC_LIBRARY", "/nvrtc.so"},
                                     {"KJIT_DRIVER_LIBRARY", "/cuda.so"},
                                     {"KJIT_CUDA_PATH", "/cuda"},
                                     {"KJIT_KERNEL_PATH", "/k1:/k2"},
                                     {"KJIT_PDL", "0"},
                                     {"KJIT_CLUSTERS", "off"},
                                     {"KJIT_LOG", "Debug"}});
  CHECK(config.cache_dir == "/cache");
  CHECK(config.cache_read_dirs == std::vector<Path>{"/a", "/b c"});
  CHECK(config.lock_timeout == 500ms);
  CHECK(config.no_compile);
  CHECK(config.compile_timeout == 30s);
  CHECK(config.compile_memory == 2147483648);
  CHECK(config.jobs == 3);
  CHECK(config.in_process);
  CHECK(config.worker == "/worker");
  CHECK(config.nvrtc_library == "/nvrtc.so");
  CHECK(config.driver_library == "/cuda.so");
  CHECK(config.cuda_path == std::vector<Path>{"/cuda"});
  CHECK(config.kernel_path == std::vector<Path>{"/k1", "/k2"});
  CHECK_FALSE(config.pdl);
  CHECK_FALSE(config.clusters);
  CHECK(config.log_level == LogLevel::kDebug);
}

TEST_CASE("an empty variable leaves the default") {
  const Config config = config_from({{"KJIT_PDL", ""}, {"KJIT_NO_COMPILE", " "}, {"KJIT_LOG", ""}});
  CHECK(config.pdl);
  CHECK_FALSE(config.no_compile);
  CHECK_FALSE(config.in_process);
  CHECK(config.log_level == LogLevel::kWarn);
}

TEST_CASE("a ~ that no shell expanded means the home folder") {
  const Config config = config_from({{"HOME", "/home/server"},
                                     {"KJIT_CACHE_DIR", "~/kjit"},
                                     {"KJIT_RECORD", "$HOME/run.manifest"},
                                     {"KJIT_KERNEL_PATH", "/a/~:~"}});
  CHECK(config.cache_dir == "/home/server/kjit");
  CHECK(config.record == "/home/server/run.manifest");
  CHECK(config.kernel_path == std::vector<Path>{"/a/~", "/home/server"});
  CHECK_THAT(rejection([] { config_from({{"HOME", std::nullopt}, {"KJIT_WORKER", "~/worker"}}); }),
             mentions("KJIT_WORKER") && mentions("HOME"));
}

TEST_CASE("sizes take binary suffixes") {
  const auto bytes = [](const char* size) { return config_from({{"KJIT_COMPILE_MEMORY", size}}).compile_memory; };
  CHECK(bytes("1000") == 1000);
  CHECK(bytes("1.5k") == 1536);
  CHECK(bytes("512 MiB") == 536870912);
  CHECK(bytes("1TB") == 1099511627776);
}

TEST_CASE("a malformed setting is refused by name") {
  const std::vector<std::pair<std::string, std::string>> settings{{"KJIT_PDL", "maybe"},
                                                                  {"KJIT_LOG", "loud"},
                                                                  {"KJIT_COMPILE_TIMEOUT", "-1"},
                                                                  {"KJIT_COMPILE_TIMEOUT", "nan"},
                                                                  {"KJIT_COMPILE_TIMEOUT", "inf"},
                                                                  {"KJIT_LOCK_TIMEOUT", "5m"},
                                                                  {"KJIT_JOBS", "-1"},
                                                                  {"KJIT_JOBS", "1.5"},
                                                                  {"KJIT_COMPILE_MEMORY", "2X"},
                                                                  {"KJIT_COMPILE_MEMORY", "99999999999T"}};
  for (const auto& setting : settings) {
    CHECK_THAT(rejection([&] { config_from({setting}); }),
               mentions(setting.first + "=" + setting.second + ": expected"));
  }
}

TEST_CASE("a digest is XXH3-128") {
  // From xxHash's own sanity checks.
  CHECK(Digest::of("").hex() == "99aa06d3014798d86001c324468d497f");
}

TEST_CASE("fields are length-prefixed, so a byte can't slip from one to the next") {
  using namespace std::string_literals;
  CHECK(to_wire("ab"s, 258) == "\2\0\0\0\0\0\0\0ab\2\1\0\0\0\0\0\0"s);
  CHECK(to_wire("ab"s, "c"s) != to_wire("a"s, "bc"s));
}

TEST_CASE("hashing fields one by one gives the digest of their encoding") {
  // XXH3 changes its method at 16, 128 and 240 bytes, and buffers 256.
  for (const std::size_t size : {0, 1, 100, 230, 250, 5000}) {
    const std::vector<std::string> words{std::string(size, 'a'), "b"};
    CHECK(wire_digest(size, words) == Digest::of(to_wire(size, words)));
  }
  CHECK(wire_digest() == Digest::of(""));
}

TEST_CASE("a message that is short, long or boastful is refused") {
  const auto read = [](const std::string& bytes) {
    std::vector<std::string> words;
    from_wire(bytes, words);
    return words;
  };
  const std::vector<std::string> words{"one", "", "three"};
  const std::string whole = to_wire(words);
  CHECK(read(whole) == words);
  for (std::size_t size = 0; size < whole.size(); ++size) CHECK_THROWS_AS(read(whole.substr(0, size)), Error);
  CHECK_THROWS_AS(read(whole + "x"), Error);
  CHECK_THROWS_AS(read(to_wire(UINT64_MAX)), Error);
}

TEST_CASE("a pipe or a folder is not a file, and can't block a reader") {
  const TempDir dir;
  REQUIRE(mkfifo((dir / "pipe").c_str(), 0600) == 0);
  CHECK_FALSE(InputFile::open(dir / "pipe").has_value());
  CHECK_FALSE(InputFile::open(dir.path()).has_value());
}

TEST_CASE("a failed publish leaves the old file and nothing else") {
  const TempDir dir;
  publish_file(dir / "file", "old");
  const std::string call = GENERATE("write", "fsync", "rename");
  const ScopedEnvironment scope(fault(call, ENOSPC));
  CHECK_THAT(error_of(ErrorKind::kIo, [&] { publish_file(dir / "file", "new bytes"); }), mentions("No space left"));
  CHECK(read_file(dir / "file") == "old");
  CHECK(files_under(dir.path()).size() == 1);
}

TEST_CASE("racing threads get one value for each key of a table") {
  constexpr int kThreads = 8;
  constexpr std::int64_t kKeys = 300;
  InsertOnlyTable<std::atomic<int>, 4> table;
  on_threads(kThreads, [&](int) {
    for (std::int64_t key = 0; key < kKeys; ++key) ++table[{1, 2, {&key, 1}}];
  });
  std::multiset<int> counts;
  for (std::int64_t key = 0; key < kKeys; ++key) counts.insert(table[{1, 2, {&key, 1}}]);
  CHECK(counts.count(kThreads) == kKeys);
  CHECK(table.find({1, 2}) == nullptr);
}

TEST_CASE("a value is made once, and again only after a failure") {
  Once<int> once;
  CHECK_THROWS(once.get([]() -> int { throw std::runtime_error("not yet"); }));
  CHECK(once.peek() == nullptr);
  std::atomic<int> made{0};
  std::atomic<int> sum{0};
  on_threads(8, [&](int) {
    sum += once.get([&] {
      std::this_thread::sleep_for(10ms);
      return 6 + ++made;
    });
  });
  CHECK(made == 1);
  CHECK(sum == 8 * 7);
}

TEST_CASE("the host's sink gets each message from the level up, as it was written") {
  CapturedLog captured;
  const Log log(LogLevel::kInfo, captured.sink());
  log(LogLevel::kDebug, "hidden");
  log(LogLevel::kInfo, "{} and {}", "{braces}", 7);
  CHECK(captured.text() == "{braces} and 7\n");
  CHECK(captured.count("", LogLevel::kWarn) == 0);
}

}  // namespace
}  // namespace kjit::testing
