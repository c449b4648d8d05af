// The index: what it costs beside many entries, and sharing it with release 0.1.

#include "cache/index.hpp"
#include "cache/nearest.hpp"
#include "cache/stocked.hpp"

namespace kjit::testing {
namespace {

constexpr std::size_t kRecordBytes = 48;
constexpr std::uint64_t kMany = 100'000;

/// By this process, from any file.
std::uint64_t bytes_read_by(const std::function<void()>& work) {
  const auto so_far = [] { return std::stoull(read_file("/proc/self/io").substr(std::string_view("rchar:").size())); };
  const std::uint64_t before = so_far();
  work();
  return so_far() - before;
}

struct Indexed : Stocked {
  Path index() const { return config.cache_dir / "v1/kjit-index"; }

  /// As release 0.1 appends them: an id, a subject and a size. Their entries are not there.
  void append_old_records(std::uint64_t count, std::uint64_t size) const {
    std::string bytes = read_file(index());
    for (std::uint64_t number = 0; number < count; ++number) {
      const Digest key = Digest::of(std::to_string(number));
      bytes += to_wire(key, Digest(), key.low, size);
    }
    write_file(index(), bytes);
  }

  /// The sum that release 0.1 compares with its cap.
  std::uint64_t old_total() const {
    const std::string bytes = read_file(index());
    std::uint64_t total = 0;
    for (std::size_t end = kRecordBytes; end <= bytes.size(); end += kRecordBytes) {
      std::uint64_t size = 0;
      from_wire(bytes.substr(end - sizeof(size), sizeof(size)), size);
      total += size;
    }
    return total;
  }

  static bool explains(const Store& store, int number) {
    Description wanted = synthetic_entry(number).description;
    wanted.options.emplace_back("-DNEW");
    return differences_from_nearest({&store, 1}, wanted) == std::vector<std::string>{"option -DNEW added"};
  }
};

TEST_CASE_METHOD(Indexed, "beside 100,000 records a miss and a capped write read little, and misses are explained") {
  config.cache_max_size = std::uint64_t{1} << 40U;
  for (int number = 0; number < 20; ++number) put(number);
  append_old_records(kMany, 1000);
  put(20);
  const std::uint64_t little = kMany * kRecordBytes / 100;
  CHECK(bytes_read_by([&] { put(21); }) < little);
  for (int number = 0; number <= 21; ++number) {
    CHECK(bytes_read_by([&] { CHECK(explains(Store(config.cache_dir), number)); }) < little);
  }
  CHECK_FALSE(explains(Store(config.cache_dir), 22));
}

TEST_CASE_METHOD(Indexed, "a large index of format 1 is read once, and again when it changes") {
  put(0);
  write_file(index(), read_file(index()).substr(kRecordBytes));
  append_old_records(kMany, 1000);
  const Store store(config.cache_dir);
  CHECK(explains(store, 0));
  CHECK(bytes_read_by([&] { CHECK(explains(store, 0)); }) < kMany * kRecordBytes / 100);
  put(1);
  CHECK(explains(store, 1));
}

TEST_CASE_METHOD(Indexed, "both releases count each other's records, and neither counts the header") {
  put(0);
  append_old_records(GENERATE(1U, 5000U), 0);
  append_old_records(2000, 7);
  put(1);
  append_old_records(3, 11);
  const std::uint64_t total = 2 * entry_bytes + 14'000 + 33;
  CHECK(old_total() == total);
  CHECK(Store(config.cache_dir).index().bytes() == total);
}

TEST_CASE_METHOD(Indexed, "a header that is wrong or of a later format loses no record") {
  put(0);
  std::string bytes = read_file(index());
  REQUIRE(bytes.starts_with("kjitindx" + to_wire(2, 1, entry_bytes)));
  SECTION("a later format") { bytes.replace(8, 24, to_wire(3, 0, 0)); }
  SECTION("more records than there are") { bytes.replace(16, 8, to_wire(-1)); }
  write_file(index(), bytes);
  CHECK(Store(config.cache_dir).index().bytes() == entry_bytes);
  CHECK(explains(Store(config.cache_dir), 0));
}

TEST_CASE_METHOD(Indexed, "without a cap, an index that can't be written doesn't make every write scan") {
  fs::create_directories(index());
  const Path bait = write_file(path_of(999).string() + ".tmp-0", "");
  set_age(bait, std::chrono::hours(2));
  put(0);
  CHECK(fs::exists(bait));
}

}  // namespace
}  // namespace kjit::testing
